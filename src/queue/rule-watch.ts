import type { Users } from "../accounts/users.js";
import type { Executor, ExecutorReport } from "../executor/executor.js";
import { isSuspended, type PlacedRecord } from "../jobs/record.js";
import type { JobUsage } from "../model/job.js";
import { IdleWatch } from "./idle-watch.js";
import type { JobTable } from "./job-table.js";
import type { Runner } from "./runner.js";
import { offencesAmong, UNNOTED_BYTES } from "./use-limits.js";

export const IDLE_ACTIONS = ["warn", "swap", "end"] as const;

export interface IdleRule {
  /** Null calls no job idle. */
  idleAfterSeconds: number | null;
  idleAction: (typeof IDLE_ACTIONS)[number];
  /** Whether an idle or suspended job's GPU memory may be moved to the host. */
  gpuSwap: boolean;
}

/** Undeclared memory is recorded only when it has moved by both of these, as each change is stored and planned for. */
const MEMORY_STEP_BYTES = UNNOTED_BYTES;
const MEMORY_STEP_FRACTION = 0.1;

function hasMoved(notedBytes: number | undefined, bytes: number): boolean {
  return Math.abs(bytes - (notedBytes ?? 0)) > Math.max(MEMORY_STEP_BYTES, MEMORY_STEP_FRACTION * (notedBytes ?? 0));
}

/** Holds running jobs to the operator's rules, by what they are measured to do. */
export class RuleWatch {
  private readonly idle: IdleWatch = new IdleWatch();

  constructor(
    private readonly parts: { config: IdleRule; executor: Executor; jobs: JobTable; runner: Runner; users: Users },
  ) {
    parts.executor.on("report", (report) => this.onReport(report));
    parts.executor.on("ended", (id) => this.idle.forget(id));
  }

  private onReport(report: ExecutorReport): void {
    const { config, jobs, runner, users } = this.parts;
    const placed = [...jobs.placed.values()];
    const measured = placed.filter(
      ({ id, phase, submission }) => phase.run.pid !== null && report.usage.has(id) && submission.kind !== "login",
    );
    for (const job of measured) this.noteMemory(job, report.usage.get(job.id)!);
    if (config.idleAfterSeconds !== null || measured.some(({ phase }) => phase.run.idleSinceMs))
      this.watchIdle(measured, report);
    for (const { id, reason } of offencesAmong(placed, report.usage, users)) {
      // Memory is ended at once, as the kernel would, since a grace is time enough to take all of it.
      const graceSeconds = reason.kind === "account-memory-limit" ? 0 : undefined;
      runner.apply([id], { kind: "end", fate: "failed", reason, graceSeconds });
    }
  }

  private noteMemory({ id, settings, phase }: PlacedRecord, { memoryBytes, gpuMemoryBytes }: JobUsage): void {
    const { runner } = this.parts;
    if (settings.memoryBytes === null && hasMoved(phase.run.undeclaredMemoryBytes, memoryBytes))
      runner.apply([id], { kind: "holds-memory", bytes: memoryBytes });
    if (settings.gpuMemoryBytes === null && hasMoved(phase.run.undeclaredGpuMemoryBytes, gpuMemoryBytes))
      runner.apply([id], { kind: "holds-gpu-memory", bytes: gpuMemoryBytes });
  }

  private watchIdle(jobs: readonly PlacedRecord[], { control, usage, elapsedSeconds }: ExecutorReport): void {
    const { runner, config } = this.parts;
    const reports = new Map(control.jobs.map((job) => [job.id, job]));
    for (const job of jobs) {
      const { id, phase } = job;
      // A suspended job is not idle by its owner's doing.
      if (isSuspended(job) || phase.kind === "ending") {
        this.idle.forget(id);
        continue;
      }
      const quietSeconds = this.idle.observe(id, usage.get(id)!, reports.get(id), elapsedSeconds);
      if (quietSeconds === 0 && elapsedSeconds > 0 && phase.run.idleSinceMs) runner.apply([id], { kind: "busy" });
      if (quietSeconds === null || quietSeconds < (config.idleAfterSeconds ?? Infinity)) continue;
      if (!phase.run.idleSinceMs) runner.apply([id], { kind: "idle", quietSeconds });
      if (config.idleAction === "end")
        runner.apply([id], { kind: "end", fate: "cancelled", reason: { kind: "idle", quietSeconds } });
    }
  }
}
