import { closeSync, fstatSync, mkdirSync, openSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { packagePath } from "../../host/install.js";
import { messageOf, NoDaemonError, RefusedError } from "../../model/errors.js";
import type { DryRun, Job, JobRequest } from "../../model/job.js";
import { printable } from "../../model/text.js";
import { type Client, NotConnectedError } from "../client.js";
import { withLocalTimes } from "../format.js";
import { printResult } from "../output.js";

const START_TIMEOUT_MS = 60_000;
/** A daemon that exits at once may have lost a race with another, which then needs this long to listen. */
const RIVAL_TIMEOUT_MS = 15_000;
const POLL_MS = 25;
const MAX_DAEMON_LOG_BYTES = 10_000_000;

/** The process stands still until the daemon has answered. */
export function submitJobs(client: Client, jobs: JobRequest[]): Promise<Job[]> {
  return withDaemon(client, async () => client.postAndBlock<Job[]>("/jobs", { jobs }));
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

/** Starts a personal daemon if there is none, unless the home belongs to a shared one. */
async function withDaemon<T>(client: Client, call: () => Promise<T>): Promise<T> {
  let daemon: StartingDaemon | null = null;
  for (;;) {
    try {
      return await call();
    } catch (error) {
      if (!(error instanceof NotConnectedError) || client.home.isShared) throw error;
      daemon ??= await startDaemon(client);
      if (performance.now() > daemon.giveUpAtMs)
        throw new NoDaemonError(`The daemon did not start. ${daemon.output()}`);
      await sleep(POLL_MS);
    }
  }
}

interface StartingDaemon {
  giveUpAtMs: number;
  output(): string;
}

async function startDaemon({ home }: Client): Promise<StartingDaemon> {
  const { spawn } = await import("node:child_process");
  const log = openLog(home.path, home.daemonLog);
  const fromOffset = fstatSync(log).size;
  const daemon: StartingDaemon = {
    giveUpAtMs: performance.now() + START_TIMEOUT_MS,
    output: () =>
      readFileSync(home.daemonLog)
        .subarray(fromOffset)
        .toString()
        .replace(/^fairwarp: /gm, "")
        .trim(),
  };
  spawn(process.execPath, [packagePath("bin/fairwarp.js"), "serve", "--port", "0"], {
    cwd: "/",
    detached: true,
    env: { ...process.env, FAIRWARP_HOME: home.path },
    stdio: ["ignore", log, log],
  })
    .on("exit", () => {
      daemon.giveUpAtMs = performance.now() + (/already running/.test(daemon.output()) ? RIVAL_TIMEOUT_MS : 0);
    })
    .unref();
  closeSync(log);
  return daemon;
}

function openLog(folder: string, path: string): number {
  try {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    const log = openSync(path, "a", 0o600);
    if (fstatSync(log).size < MAX_DAEMON_LOG_BYTES) return log;
    closeSync(log);
    return openSync(path, "w");
  } catch (error) {
    throw new RefusedError(`Cannot start a daemon: ${messageOf(error)}. Set FAIRWARP_HOME to a folder of your own.`);
  }
}
