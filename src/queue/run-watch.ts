import { readdirSync } from "node:fs";
import { join } from "node:path";
import type { Reservations } from "../accounts/reservations.js";
import type { ExecutorReport } from "../executor/executor.js";
import type { RunOutcome } from "../host/job-host.js";
import { isLogin, type PlacedRecord } from "../jobs/record.js";
import { hookRequest } from "./launch.js";
import type { Runner, RunnerParts } from "./runner.js";
import { usesSlurm } from "./slurm-launch.js";
import { readMissedSteps } from "./step-reports.js";

export type RunWatchParts = Omit<RunnerParts, "store"> & { runner: Runner; reservations: Reservations };

const CHECK_HOME_EVERY_MS = 1000;

/** Turns what the executor reports into jobs' events. */
export class RunWatch {
  private homeCheckedAtMs: number = performance.now();

  constructor(private readonly parts: RunWatchParts) {
    const { executor, runner, obstacles } = parts;
    executor.on("started", (id, pid) => {
      obstacles.onSuccess();
      runner.apply([id], { kind: "executed", pid });
    });
    executor.on("ended", (id, outcome) => this.onEnded(id, outcome));
    executor.on("overGpuMemory", (id, usedBytes, fatal) =>
      runner.apply([id], { kind: "over-gpu-memory", usedBytes, fatal }),
    );
    executor.on("report", (report) => this.onReport(report));
  }

  /** Takes over the runs of an earlier daemon. It can be cut short and repeated without harm. */
  async recover(): Promise<void> {
    const { home, jobs, spentFolders } = this.parts;
    await Promise.all(jobs.admitted.map((job) => this.takeOver(job)));

    const inUse = new Set([...jobs.placed.values()].map(({ id, phase }) => home.runDirectory(id, phase.run.attempt)));
    for (const folder of readdirSync(home.runs).map((name) => join(home.runs, name))) {
      if (!inUse.has(folder)) spentFolders.add(folder);
    }
    // A power cut can undo the record of a start, and leave the folder that the job's next run would make.
    if (jobs.isWritable) await spentFolders.sweep();
  }

  private async takeOver(job: PlacedRecord): Promise<void> {
    const { config, home, executor, runner, terms } = this.parts;
    const found = await executor.recover(hookRequest(job, home, config), terms.open(job));
    if (found.state === "ended") this.onEnded(job.id, found);
    else if (found.state === "unstarted") runner.apply([job.id], { kind: "never-began" });
    else {
      runner.apply([job.id], { kind: "taken-over", pid: found.pid });
      this.recordMissedSteps(job);
    }
  }

  private recordMissedSteps(job: PlacedRecord): void {
    if (!usesSlurm(job)) return;
    const { id, phase } = job;
    const steps = readMissedSteps(this.parts.home.runDirectory(id, phase.run.attempt));
    if (steps.length > 0) this.parts.runner.apply([id], { kind: "steps-missed", steps });
  }

  private onEnded(id: string, { exit, usage, gpu }: RunOutcome): void {
    const { runner, obstacles } = this.parts;
    if (exit.unstarted) {
      const isUnexplained = exit.exitCode === null || exit.failure === null;
      runner.putOff(id, isUnexplained ? "a job's supervisor died before it could start the job." : exit.failure!);
      return;
    }
    const job = this.parts.jobs.placed.get(id);
    // A program that was not found has no pid either, and it shows as well that the machine is sound.
    if (job?.phase.run.pid === null) obstacles.onSuccess();
    if (job) this.recordMissedSteps(job);
    runner.apply([id], { kind: "exited", exit, usage, gpu: gpu.meter === "unused" ? null : gpu });
  }

  private onReport({ usage, gpuDetails, elapsedSeconds }: ExecutorReport): void {
    const { jobs, runner, ledger, reservations, spentFolders, obstacles } = this.parts;
    // Until a run's end is in the store, its folder holds the only copy of the exit status.
    if (jobs.flushChanges()) void spentFolders.sweep();
    for (const job of jobs.placed.values()) {
      const { id, phase } = job;
      // Until the program has been executed, the report may still hold the totals of the job's run before.
      const totals = phase.run.pid === null && !isLogin(job) ? undefined : usage.get(id);
      runner.note(id, { kind: "measured", usage: totals ?? phase.run.usage });
      if (totals && gpuDetails.get(id)?.waitingFor) runner.apply([id], { kind: "waited-for-gpu" });
    }
    reservations.charge(ledger, elapsedSeconds, Date.now());
    if (performance.now() - this.homeCheckedAtMs < CHECK_HOME_EVERY_MS) return;
    this.homeCheckedAtMs = performance.now();
    obstacles.checkHome();
  }
}
