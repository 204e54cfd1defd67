// What passes between a step's link, on the job's first machine, and the job's agent on another: lines of JSON, over TLS
// with a key that only the job's own processes have. No daemon is involved, so a step outlives their restarts.
import type { Socket } from "node:net";
import { createInterface, type Interface } from "node:readline";

export type ToAgent =
  | { kind: "start"; environment: NodeJS.ProcessEnv; cwd: string }
  | { kind: "signal"; signal: NodeJS.Signals }
  /** Null is the end of the input. */
  | { kind: "input"; base64: string | null };

export type FromAgent =
  { kind: "output"; descriptor: 1 | 2; base64: string } | { kind: "signalled" } | { kind: "exit"; exitCode: number };

/** The kernel's probes are answered for a paused job too, as a heartbeat of our own would not be. */
export const KEEP_ALIVE_MS: number = 30_000;

export function send(socket: Socket, message: ToAgent | FromAgent): boolean {
  return socket.write(`${JSON.stringify(message)}\n`);
}

export function receive<Message>(socket: Socket, handle: (message: Message) => void): Interface {
  const lines = createInterface(socket).on("error", () => {});
  // A connection that breaks leaves half a line.
  return lines.on("line", (line) => socket.readableEnded || handle(JSON.parse(line)));
}
