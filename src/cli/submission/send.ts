import { setTimeout as sleep } from "node:timers/promises";
import { NoDaemonError } from "../../model/errors.js";
import type { DryRun, Job, JobRequest } from "../../model/job.js";
import { printable } from "../../model/text.js";
import { type Client, NotConnectedError } from "../client.js";
import { withLocalTimes } from "../format.js";
import { printResult } from "../output.js";
import { endDaemonIfHampered, type StartingDaemon, startDaemon } from "./on-demand.js";

const POLL_MS = 25;

/** The process stands still until the daemon has answered. */
export function submitJobs(client: Client, jobs: JobRequest[]): Promise<Job[]> {
  return withDaemon(client, async () => client.callAndBlock<Job[]>("POST", "/jobs", { jobs }));
}

export async function printDryRun(client: Client, jobs: JobRequest[], options: { json?: boolean }): Promise<void> {
  const outcomes = await withDaemon(client, () => client.call<DryRun[]>("POST", "/jobs/dry-run", { jobs }));
  printResult(options, outcomes, () => [...outcomes.map(describeOutcome), "Nothing was submitted."].join("\n"));
}

function describeOutcome({ name, arrayIndex, startsNow, node, gpuUuids, preempts, reason }: DryRun): string {
  const job = printable(arrayIndex === null ? name : `${name}[${arrayIndex}]`);
  if (preempts.length > 0) return `${job} would start after preempting ${preempts.join(", ")}.`;
  if (!startsNow) return `${job} would not start yet. ${withLocalTimes(reason ?? "")}`;
  return `${job} would start now on ${node}${gpuUuids.length > 0 ? `, with ${gpuUuids.join(", ")}` : ""}.`;
}

/** For a call that makes a job, which needs a daemon that can give the job all that its submitter has. */
export async function withDaemon<T>(client: Client, call: () => Promise<T>): Promise<T> {
  await endDaemonIfHampered(client.home);
  return startingDaemonIfNone(client, call);
}

/** Starts a personal daemon if there is none, unless the home belongs to a shared one. */
export async function startingDaemonIfNone<T>(client: Client, call: () => Promise<T>): Promise<T> {
  let daemon: StartingDaemon | null = null;
  for (;;) {
    try {
      return await call();
    } catch (error) {
      if (!(error instanceof NotConnectedError) || client.home.isShared) throw error;
      daemon ??= await startDaemon(client.home);
      if (performance.now() > daemon.giveUpAtMs)
        throw new NoDaemonError(`The daemon did not start. ${daemon.output()}`);
      await sleep(POLL_MS);
    }
  }
}
