import { readdirSync } from "node:fs";
import { join } from "node:path";
import type { Logger } from "pino";
import type { Home } from "../host/home.js";
import type { JobHost, RunOutcome } from "../host/job-host.js";
import { messageOf } from "../model/errors.js";
import type { JobState, JobUsage } from "../model/job.js";
import { formatDuration } from "../model/units.js";
import type { JobStore } from "../store/jobs.js";
import type { Ending, JobRecord, Run } from "../store/records.js";
import type { Attachment } from "./attachments.js";
import type { Config } from "./config.js";
import type { JobTable } from "./job-table.js";
import { hookRequest, prepareLaunch } from "./launch.js";
import type { Ledger } from "./ledger.js";
import { isShortage, markCancelled, outcomeOf, START_FAILURE } from "./outcome.js";
import { SpentFolders } from "./spent-folders.js";

/** The shell's status for a command that was found but could not be run. */
const CANNOT_START = 126;
/** A job needs a moment to set up its handler, or the warning would kill it. */
const EARLIEST_WARNING_SECONDS = 0.5;
/** After a start has met a shortage, the next waits this long. */
const SHORTAGE_WAIT_MS = 1000;

/** Unlike `performance.now`, it means the same to the next daemon. */
function uptimeMs(): number {
  return Number(process.hrtime.bigint() / 1000n) / 1000;
}

export type RunningJob = JobRecord & { run: Run };

export interface RunnerParts {
  config: Config;
  home: Home;
  host: JobHost;
  jobs: JobTable;
  store: JobStore;
  ledger: Ledger;
  log: Logger;
}

/** Moves jobs between states. It is the only part of the daemon that starts, stops or signals them. */
export class Runner {
  /** The jobs that have processes, paused ones included. */
  readonly placed: Map<string, RunningJob> = new Map();
  readonly attachments: Map<string, Attachment> = new Map();
  /** Why the last start had to be put off, if it had. */
  obstacle: string | null = null;
  private nextStartAtUptimeMs: number = 0;
  /** Until a run's end is in the store, its folder holds the only copy of the exit status. */
  private readonly spentFolders: SpentFolders;

  constructor(private readonly parts: RunnerParts) {
    this.spentFolders = new SpentFolders(parts.log);
  }

  /** Returns false if nothing can be started just now. */
  start(job: JobRecord, gpuUuids: string[]): boolean {
    const { config, home, host, jobs, store } = this.parts;
    if (uptimeMs() < this.nextStartAtUptimeMs) return false;
    const queued = { ...job };
    const nowMs = Date.now();
    const run: Run = {
      cpuSeconds: 0,
      gpuSeconds: 0,
      accountedAtMs: nowMs,
      accountedAtUptimeMs: uptimeMs(),
      warned: false,
      interruptedBy: null,
      pausedByUser: false,
      suspended: false,
      resumedAtMs: nowMs,
      ending: null,
    };
    const running = Object.assign(job, {
      state: "running",
      reason: null,
      exitCode: null,
      node: config.node,
      startedAtMs: nowMs,
      runSeconds: 0,
      gpuUuids,
      run,
    });
    job.attempts++;
    // Recorded before it is started: a crash in between then finds a run that never began, and not a job to run twice.
    if (!jobs.flush([job])) {
      Object.assign(job, queued);
      this.obstacle = "No job can start until the database can be written. The disk may be full.";
      return false;
    }

    this.obstacle = null;
    this.placed.set(job.id, running);
    try {
      const launch = prepareLaunch(job, store.launchOf(job.submission)!, home, config);
      const streams = host.start(launch, hookRequest(job, home, config));
      if (streams) this.attachments.get(job.id)?.joinRun(streams);
      jobs.emit("changed", job);
    } catch (error) {
      if (isShortage(messageOf(error))) {
        this.putOff(running, messageOf(error));
        return false;
      }
      job.exitCode = CANNOT_START;
      this.settle(job, "failed", `${START_FAILURE}: ${messageOf(error)}`, Date.now());
    }
    return true;
  }

  onStarted(id: string, pid: number): void {
    const job = this.placed.get(id);
    if (!job) return;
    job.pid = pid;
    this.parts.jobs.emit("changed", job);
  }

  onEnded(id: string, outcome: RunOutcome): void {
    const job = this.placed.get(id);
    if (!job) return;
    const { unstarted, failure, exitCode } = outcome.exit;
    if (unstarted && isShortage(failure)) this.putOff(job, failure!);
    else if (unstarted && exitCode === null) this.withdraw(job);
    else this.conclude(job, outcome);
  }

  /** Charges what each job has used since the last call, and holds it to its time limit. */
  advance(): void {
    const { host, jobs } = this.parts;
    if (!jobs.isWritable) jobs.flush();
    if (jobs.isWritable) this.spentFolders.sweep();
    for (const job of this.placed.values()) {
      const usage = host.usageOf(job.id);
      if (usage) this.account(job, usage, uptimeMs());
      this.holdToTimeLimit(job);
    }
  }

  /** Tells a running job to go: TERM, or its own warning signal before a requeue, and KILL after the grace. */
  end(job: RunningJob, ending: Ending, graceSeconds: number = job.settings.graceSeconds): void {
    // A requeue can still become final, but not the other way round.
    if (!job.run.ending || job.run.ending.outcome === "requeue") job.run.ending = ending;
    Object.assign(job, { state: "running", reason: job.run.ending.reason });
    Object.assign(job.run, { pausedByUser: false, suspended: false });
    this.parts.jobs.save(job);
    const warns = ending.outcome === "requeue" && job.settings.signal !== null;
    this.parts.host.processes.terminate(job.id, warns ? "SIGCONT" : "SIGTERM", graceSeconds);
    if (warns) this.warn(job);
  }

  cancel(targets: readonly JobRecord[], reason: string, force: boolean = false): void {
    const waiting = targets.filter((job) => job.state === "queued");
    for (const job of waiting) markCancelled(job, reason);
    this.saveQueued(waiting);
    for (const { id } of targets) {
      const job = this.placed.get(id);
      if (job) this.end(job, { outcome: "cancelled", reason }, force ? 0 : undefined);
    }
  }

  /** Records changes to jobs that were queued, and lets go of the clients of those that no longer are. */
  saveQueued(changed: readonly JobRecord[]): void {
    for (const job of changed) if (job.state !== "queued") this.detach(job);
    this.parts.jobs.save(changed);
  }

  /** Passes on a signal from the terminal of `run`. */
  interrupt(job: RunningJob, signal: NodeJS.Signals): void {
    job.run.interruptedBy = signal;
    this.parts.host.processes.signal(job.id, signal, "group");
  }

  /** A job's processes are stopped while its user, the planner or both want them to be. */
  setPaused(job: RunningJob, change: Partial<Pick<Run, "pausedByUser" | "suspended">>, reason: string | null): void {
    const { pausedByUser, suspended } = Object.assign(job.run, change);
    const paused = pausedByUser || suspended;
    if (!paused) job.run.resumedAtMs = Date.now();
    Object.assign(job, { state: paused ? "paused" : "running", reason });
    this.parts.jobs.save(job);
    this.parts.host.processes.setPaused(job.id, paused);
  }

  /** Takes over the runs of an earlier daemon. It can be cut short and repeated without harm. */
  recover(): void {
    const { home, jobs } = this.parts;
    for (const job of jobs.unfinished().filter((known) => jobs.isHere(known))) {
      if (job.run) this.adopt(job as RunningJob);
      if (job.state === "queued" && job.submission.attached)
        this.cancel([job], "The daemon restarted, and its `run` client was lost.");
    }
    const inUse = new Set([...this.placed.values()].map((job) => home.runDirectory(job)));
    for (const folder of readdirSync(home.runs).map((name) => join(home.runs, name))) {
      if (!inUse.has(folder)) this.spentFolders.add(folder);
    }
    // A power cut can undo the record of a start, and leave the folder that the job's next run would make.
    for (const job of jobs.unfinished()) {
      while (this.spentFolders.has(home.runDirectory({ id: job.id, attempts: job.attempts + 1 }))) job.attempts++;
    }
  }

  close(): void {
    if (this.parts.jobs.isWritable) this.spentFolders.sweepAllNow();
  }

  private adopt(job: RunningJob): void {
    const { config, home, host } = this.parts;
    const adoption = host.adopt(hookRequest(job, home, config));
    this.placed.set(job.id, job);
    if (adoption.state === "ended") {
      this.onEnded(job.id, adoption);
    } else if (adoption.state === "unstarted") {
      this.withdraw(job);
    } else {
      job.pid = adoption.pid;
      this.account(job, null, uptimeMs());
      if (job.state === "paused") host.processes.setPaused(job.id, true);
      // The earlier daemon may have died between recording the end and sending the signal.
      if (job.run.ending) host.processes.terminate(job.id, "SIGCONT", job.settings.graceSeconds);
    }
  }

  private conclude(job: RunningJob, { exit, usage, gpu }: RunOutcome): void {
    this.account(job, usage, uptimeMs() - Math.max(0, Date.now() - exit.endedAtMs));
    const { state, reason, usesRetry } = outcomeOf(job, job.run, exit);
    job.gpu = gpu.meter === "unused" ? null : gpu;
    job.exitCode = state === "queued" ? null : exit.exitCode;
    if (state === "queued") job.restarts++;
    if (usesRetry) job.retriesUsed++;
    this.settle(job, state, reason, exit.endedAtMs);
  }

  private putOff(job: RunningJob, failure: string): void {
    this.parts.log.error({ jobId: job.id, failure }, "cannot start a job, which stays queued");
    this.obstacle = "The machine is short of disk space, descriptors or processes. The daemon's log says which.";
    this.nextStartAtUptimeMs = uptimeMs() + SHORTAGE_WAIT_MS;
    this.withdraw(job);
  }

  /** Takes back a run that never began. */
  private withdraw(job: RunningJob): void {
    const { ending, pausedByUser } = job.run;
    Object.assign(job, { startedAtMs: null, held: pausedByUser });
    const cancelled = ending?.outcome === "cancelled";
    this.settle(job, cancelled ? "cancelled" : "queued", cancelled ? ending.reason : null, Date.now());
  }

  private settle(job: JobRecord, state: JobState, reason: string | null, atMs: number): void {
    const requeued = state === "queued";
    this.placed.delete(job.id);
    // The clock may have been set back meanwhile.
    Object.assign(job, { state, reason, run: null, endedAtMs: requeued ? null : Math.max(atMs, job.startedAtMs ?? 0) });
    if (requeued) Object.assign(job, { pid: null, gpuUuids: [] });
    else this.detach(job);
    this.spentFolders.add(this.parts.home.runDirectory(job));
    this.parts.jobs.save(job);
  }

  private account(job: RunningJob, usage: JobUsage | null, untilUptimeMs: number): void {
    const { run, settings } = job;
    const cpuSeconds = Math.max(0, (usage?.cpuSeconds ?? 0) - run.cpuSeconds);
    const gpuSeconds = Math.max(0, (usage?.gpuSeconds ?? 0) - run.gpuSeconds);
    const runSeconds = job.state === "running" ? Math.max(0, untilUptimeMs - run.accountedAtUptimeMs) / 1000 : 0;
    run.cpuSeconds += cpuSeconds;
    run.gpuSeconds += gpuSeconds;
    run.accountedAtMs = Date.now();
    run.accountedAtUptimeMs = untilUptimeMs;
    job.runSeconds += runSeconds;
    job.usage.cpuSeconds += cpuSeconds;
    job.usage.gpuSeconds += gpuSeconds;
    job.usage.memoryBytes = Math.max(job.usage.memoryBytes, usage?.memoryBytes ?? 0);
    job.usage.gpuMemoryBytes = Math.max(job.usage.gpuMemoryBytes, usage?.gpuMemoryBytes ?? 0);

    // A reservation is charged as a whole, so the jobs inside it are not charged for it again.
    const askedSeconds = settings.reservation === null ? runSeconds : 0;
    const { cores } = this.parts.host.processes;
    const askedCores = settings.exclusive && !settings.gpus ? cores : Math.min(cores, settings.maxCpus ?? 0);
    this.parts.ledger.charge(job.submission.user, {
      cpuSeconds,
      gpuSeconds,
      reservedCpuSeconds: askedCores * askedSeconds,
      reservedGpuSeconds: (settings.gpus ?? 0) * askedSeconds,
    });
  }

  private holdToTimeLimit(job: RunningJob): void {
    const { timeLimitSeconds, signal } = job.settings;
    if (timeLimitSeconds === null || job.run.ending || job.state !== "running") return;
    if (job.runSeconds >= timeLimitSeconds) {
      this.end(job, {
        outcome: "timeout",
        reason: `It reached its time limit of ${formatDuration(timeLimitSeconds)}.`,
      });
    } else if (
      signal &&
      !job.run.warned &&
      job.runSeconds >= Math.max(timeLimitSeconds - signal.beforeSeconds, EARLIEST_WARNING_SECONDS)
    ) {
      job.run.warned = true;
      this.parts.jobs.save(job);
      this.warn(job);
    }
  }

  private warn({ id, settings: { signal }, submission }: RunningJob): void {
    const scope = submission.batchScript && !signal!.toShell ? "descendants" : "leader";
    this.parts.host.processes.signal(id, `SIG${signal!.name}` as NodeJS.Signals, scope);
  }

  private detach(job: JobRecord): void {
    this.attachments.get(job.id)?.finish();
    this.attachments.delete(job.id);
  }
}
