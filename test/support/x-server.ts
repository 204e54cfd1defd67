import { spawn } from "node:child_process";
import { once } from "node:events";

export interface XServer {
  /** For programs that are to draw on it, with Mesa's software renderers. */
  environment: Record<string, string>;
  stop(): Promise<void>;
}

export async function startXServer(): Promise<XServer> {
  const server = spawn("Xvfb", ["-displayfd", "1", "-nolisten", "tcp", "-noreset", "-screen", "0", "640x480x24"], {
    stdio: ["ignore", "pipe", "ignore"],
  });
  const [number] = await once(server.stdout, "data");
  return {
    environment: { DISPLAY: `:${String(number).trim()}`, LIBGL_ALWAYS_SOFTWARE: "1" },
    async stop() {
      server.kill();
      await once(server, "close");
    },
  };
}
