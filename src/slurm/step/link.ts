// Stands among a step's tasks for all those on other machines: it gets their signals and their input, writes their
// output, and ends as they do.
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { connect, type TLSSocket } from "node:tls";
import { messageOf } from "../../model/errors.js";
import { PRE_SHARED_KEY_TLS } from "../../model/tls.js";
import { printDiagnostic, writeAll } from "../output.js";
import { SPAN_VARIABLES } from "../variables.js";
import type { StepOrder } from "./share.js";
import { MAX_LINE_BYTES } from "./streams.js";
import { type FromAgent, KEEP_ALIVE_MS, receive, send } from "./wire.js";

const FORWARDED_SIGNALS = ["SIGUSR1", "SIGUSR2", "SIGALRM", "SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM"] as const;
/** The job starts as soon as its agents have been executed, which may be before they listen. */
const CONNECT_PATIENCE_MS = 60_000;
const CONNECT_RETRY_MS = 100;
/** A machine that does not confirm a TERM is not waited for. */
const CONFIRM_PATIENCE_MS = 5000;
/** When a machine fails, the pool ends or requeues the job. A step that failed first would make it merely fail. */
const VERDICT_PATIENCE_MS = 60_000;
const NEWLINE = 0x0a;

async function reach(node: string, terminated: AbortSignal): Promise<TLSSocket> {
  const [host, port] = JSON.parse(process.env[SPAN_VARIABLES.agents]!)[node];
  const psk = Buffer.from(process.env[SPAN_VARIABLES.key]!, "hex");
  const proof = { pskCallback: () => ({ psk, identity: "fairwarp" }), checkServerIdentity: () => undefined };
  const signal = AbortSignal.any([terminated, AbortSignal.timeout(CONNECT_PATIENCE_MS)]);
  for (const giveUpAtMs = performance.now() + CONNECT_PATIENCE_MS; ; await sleep(CONNECT_RETRY_MS)) {
    const socket = connect({ host, port, ...PRE_SHARED_KEY_TLS, ...proof });
    try {
      await once(socket, "secureConnect", { signal });
      return socket.setKeepAlive(true, KEEP_ALIVE_MS).on("error", () => {});
    } catch (error) {
      socket.on("error", () => {}).destroy();
      if (terminated.aborted || performance.now() > giveUpAtMs) throw error;
    }
  }
}

/** Resolves with the exit status of that machine's tasks, or null if it is lost. */
async function follow(socket: TLSSocket, wholeLines: boolean, terminated: AbortSignal): Promise<number | null> {
  const held = { 1: Buffer.alloc(0), 2: Buffer.alloc(0) };
  let exitCode: number | null = null;
  let giveUp: NodeJS.Timeout | undefined;
  terminated.addEventListener("abort", () => {
    giveUp = setTimeout(() => socket.destroy(), CONFIRM_PATIENCE_MS);
  });
  receive<FromAgent>(socket, (message) => {
    if (message.kind === "signalled") return clearTimeout(giveUp);
    if (message.kind === "exit") {
      exitCode = message.exitCode;
      return void socket.destroy();
    }
    const { descriptor, base64 } = message;
    const bytes = Buffer.concat([held[descriptor], Buffer.from(base64, "base64")]);
    const lineEnd = bytes.lastIndexOf(NEWLINE) + 1;
    const end = wholeLines && bytes.length - lineEnd < MAX_LINE_BYTES ? lineEnd : bytes.length;
    held[descriptor] = bytes.subarray(end);
    // As on a pipe whose reader has gone, the tasks should not write on for ever.
    if (!writeAll(descriptor, bytes.subarray(0, end))) send(socket, { kind: "signal", signal: "SIGTERM" });
  });
  await new Promise((resolve) => socket.on("close", resolve));
  for (const descriptor of [1, 2] as const) writeAll(descriptor, held[descriptor]);
  return exitCode;
}

async function forwardInput(sockets: readonly TLSSocket[]): Promise<void> {
  const sendAll = (base64: string | null): Promise<unknown> =>
    Promise.all(
      sockets.map(
        (socket) => new Promise((sent) => socket.write(`${JSON.stringify({ kind: "input", base64 })}\n`, sent)),
      ),
    );
  for await (const bytes of process.stdin) await sendAll((bytes as Buffer).toString("base64"));
  await sendAll(null);
}

/** Returns the highest exit status on any of the machines. */
export async function runLink({ layout, asked }: StepOrder): Promise<number> {
  process.title = "srun-link";
  const nodes = layout!.nodes.filter((node) => node !== process.env.SLURMD_NODENAME);
  const termination = new AbortController();
  let sockets: TLSSocket[] = [];
  const signalAll = (signal: NodeJS.Signals): void => {
    if (signal === "SIGTERM" && termination.signal.aborted) return;
    if (signal === "SIGTERM" || (signal === "SIGINT" && sockets.length === 0)) termination.abort();
    for (const socket of sockets) send(socket, { kind: "signal", signal });
  };
  for (const signal of FORWARDED_SIGNALS) process.on(signal, () => signalAll(signal));

  const awaitVerdict = async (node: string, cause: string): Promise<number> => {
    printDiagnostic(`srun: error: Node failure on ${node}\nfairwarp: ${cause}`);
    await sleep(VERDICT_PATIENCE_MS, null, { signal: termination.signal }).catch(() => {});
    return 1;
  };
  const reached = await Promise.allSettled(nodes.map((node) => reach(node, termination.signal)));
  const failed = reached.findIndex(({ status }) => status === "rejected");
  if (termination.signal.aborted) return 143;
  if (failed >= 0) {
    const cause = messageOf((reached[failed] as PromiseRejectedResult).reason);
    printDiagnostic(`srun: error: Unable to reach ${nodes[failed]}\nfairwarp: Is a firewall in the way? ${cause}`);
    return 1;
  }

  sockets = reached.map((result) => (result as PromiseFulfilledResult<TLSSocket>).value);
  for (const socket of sockets) send(socket, { kind: "start", environment: process.env, cwd: process.cwd() });
  forwardInput(sockets).catch(() => {});
  const ends = sockets.map(async (socket, at) => {
    const exitCode =
      (await follow(socket, !asked.unbuffered, termination.signal)) ??
      (await awaitVerdict(nodes[at]!, "The connection to its tasks was lost."));
    if (exitCode !== 0 && (asked.killOnBadExit ?? true)) signalAll("SIGTERM");
    return exitCode;
  });
  return Math.max(...(await Promise.all(ends)));
}
