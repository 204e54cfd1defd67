import { setTimeout as sleep } from "node:timers/promises";
import { NoDaemonError } from "../model/errors.js";
import { type Job, jobPath } from "../model/job.js";
import { printable } from "../model/text.js";
import { type Client, NotConnectedError } from "./client.js";
import { withLocalTimes } from "./format.js";
import { printError } from "./output.js";

const RESTART_PATIENCE_MS = 30_000;
const RETRY_MS = 100;
const FIRST_LOOK_MS = 1000;
const LOOK_EVERY_MS = 3000;
const BROKEN_PIPE_STATUS = 141;

/** Waits for jobs or whole arrays to end, also across a restart of the daemon. */
export async function waitForEnd(client: Client, ...ids: string[]): Promise<Job[]> {
  let giveUpAtMs = 0;
  for (;;) {
    try {
      if (ids.length > 1) return await client.call<Job[]>("POST", "/jobs/wait", { ids });
      return await client.get<Job[]>(jobPath(ids[0]!, "wait"));
    } catch (error) {
      if (!(error instanceof NoDaemonError)) throw error;
      if (!(error instanceof NotConnectedError)) giveUpAtMs = performance.now() + RESTART_PATIENCE_MS;
      if (performance.now() > giveUpAtMs) throw error;
      await sleep(RETRY_MS);
    }
  }
}

/** Says why, each time that a foreground job is queued or paused, until the returned function is called. */
export function explainWaits(client: Client, id: string, say: (message: string) => void = printError): () => void {
  let timer: NodeJS.Timeout | null = setTimeout(look, FIRST_LOOK_MS);
  let explained: Job["state"] | null = null;
  async function look(): Promise<void> {
    // If the daemon has gone, waiting reports it.
    const job = await client.get<Job>(jobPath(id)).catch(() => null);
    if (!timer) return;
    timer = setTimeout(look, LOOK_EVERY_MS);
    if (job?.state === "running") explained = null;
    if (!job?.reason || job.state === explained || (job.state !== "queued" && job.state !== "paused")) return;
    explained = job.state;
    say(`job ${id} is ${job.state}: ${printable(withLocalTimes(job.reason))}`);
  }
  return () => {
    clearTimeout(timer!);
    timer = null;
  };
}

/** A closed pipe ends us at once, which must not pass for the success of a job that has yet to end. */
export function failIfCutShort(): void {
  process.exitCode = BROKEN_PIPE_STATUS;
}

/** Takes the jobs' highest status as our own, and passes on any reason that a status alone would hide. */
export function exitAs(jobs: readonly Job[]): void {
  for (const job of jobs.filter(({ reason }) => reason !== null).slice(0, 10)) {
    printError(`job ${job.id} (${printable(job.name)}) ${job.state}: ${printable(job.reason!)}`);
  }
  process.exitCode = jobs.reduce(
    (highest, job) => Math.max(highest, job.exitCode ?? Number(job.state !== "completed")),
    0,
  );
}
