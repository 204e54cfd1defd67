// The first process of a job's part on one of its other machines. It starts the tasks that steps send it as its own
// descendants, so they are inside the job's share there, and go when the part does.
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { constants } from "node:os";
import { join } from "node:path";
import { createServer, type TLSSocket } from "node:tls";
import { PRE_SHARED_KEY_TLS } from "../../model/tls.js";
import { SPAN_VARIABLES } from "../variables.js";
import { KEEP_ALIVE_MS, receive, send, type ToAgent } from "./wire.js";

/** These describe the machine or the run on it, so a task gets them from the agent and not from its srun. */
const OWN_VARIABLES =
  /^(FAIRWARP_(?!STEP_|THREAD_)|CUDA_(VISIBLE_DEVICES|INJECTION)|VK_|SLURMD_NODENAME$|SLURM_(TMPDIR|(JOB|STEP)_GPUS)$)/;

function environmentFrom(sent: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  const { env } = process;
  const handedOn = Object.entries(sent)
    .filter(([name]) => !OWN_VARIABLES.test(name))
    .map(([name, value]) => [name, value === sent.FAIRWARP_SCRATCH ? env.FAIRWARP_SCRATCH : value]);
  const own = Object.entries(env).filter(([name]) => OWN_VARIABLES.test(name) || name === "LD_PRELOAD");
  const path = `${sent.PATH ?? env.PATH}:${join(env.FAIRWARP_HOME!, "slurm")}`;
  return { ...Object.fromEntries([...handedOn, ...own]), PATH: path, [SPAN_VARIABLES.role]: "share" };
}

function startShare(socket: TLSSocket, environment: NodeJS.ProcessEnv, cwd: string): ChildProcess {
  const share = spawn(process.execPath, [process.argv[1]!, "srun"], { cwd, env: environmentFrom(environment) });
  const output = (descriptor: 1 | 2, bytes: Buffer): boolean =>
    send(socket, { kind: "output", descriptor, base64: bytes.toString("base64") });
  for (const [stream, descriptor] of [
    [share.stdout, 1],
    [share.stderr, 2],
  ] as const) {
    stream.on("data", (bytes: Buffer) => output(descriptor, bytes) || socket.destroyed || stream.pause());
    for (const event of ["drain", "close"]) socket.on(event, () => stream.resume());
  }
  // A task need not read its input.
  share.stdin.on("error", () => {});
  share.on("error", ({ message }) => {
    output(2, Buffer.from(`srun: error: ${process.env.SLURMD_NODENAME}: cannot start in ${cwd}: ${message}\n`));
  });
  share.on("close", (code, signal) => {
    send(socket, { kind: "exit", exitCode: signal ? 128 + constants.signals[signal] : Math.abs(code!) });
    socket.end();
  });
  return share;
}

export async function serveAsAgent(): Promise<number> {
  process.title = "srun-agent";
  const shares = new Set<ChildProcess>();
  const key = Buffer.from(process.env[SPAN_VARIABLES.key]!, "hex");
  const server = createServer({ ...PRE_SHARED_KEY_TLS, pskCallback: () => key }, (socket) => {
    let share: ChildProcess | undefined;
    socket.setKeepAlive(true, KEEP_ALIVE_MS).on("error", () => {});
    socket.on("close", () => share?.kill("SIGTERM"));
    const lines = receive<ToAgent>(socket, (message) => {
      if (message.kind === "start") {
        const started = startShare(socket, message.environment, message.cwd);
        shares.add(started.on("close", () => shares.delete(started)));
        share = started;
      } else if (message.kind === "signal") {
        share?.kill(message.signal);
        send(socket, { kind: "signalled" });
      } else if (message.base64 === null) share?.stdin?.end();
      else share?.stdin?.write(Buffer.from(message.base64, "base64"));
    });
    socket.on("close", () => lines.close());
  });
  const [host, port] = JSON.parse(process.env[SPAN_VARIABLES.agents]!)[process.env.SLURMD_NODENAME!];
  await once(server.listen(port, host), "listening");

  // Node would take USR1 as the order to open its debugger.
  const waiting = process.on("SIGUSR1", () => {});
  await once(waiting, "SIGTERM");
  server.close();
  await Promise.all([...shares].map((share) => once(share, "close")));
  return 0;
}
