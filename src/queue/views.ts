import { type Caller, mayControl } from "../accounts/identity.js";
import type { OutsideAccounts } from "../accounts/outside.js";
import type { Users } from "../accounts/users.js";
import type { ControlReport, JobReport } from "../control/report.js";
import type { Executor } from "../executor/executor.js";
import {
  codeOfReason,
  describeGpuLack,
  describeIdleness,
  describeJobWait,
  describeReason,
  expectedStartMsOf,
  type GpuLack,
  type Wait,
} from "../jobs/reasons.js";
import {
  endedAtMsOf,
  isLogin,
  isPlaced,
  isQueued,
  isSuspended,
  type JobRecord,
  latestRunOf,
  type PlacedRecord,
  type Run,
  stateOf,
} from "../jobs/record.js";
import type { GpuSwap } from "../model/gpu.js";
import type { Explanation, Job, JobRun } from "../model/job.js";
import type { JobRow } from "../model/overview.js";
import { accountOfProject } from "../model/project.js";
import { CPU } from "../model/resources.js";
import { leastBy } from "../model/statistics.js";
import { wellFormed } from "../model/text.js";
import { formatDuration, formatPercent, isoTimeOrNull } from "../model/units.js";
import type { JobTable } from "./job-table.js";
import { outputPath } from "./launch.js";
import { describeOutsideShare, describeOutsideWait, describeUnsubmitted } from "./outside-words.js";
import { resourceName, type SharedCoreLimit, shareOf } from "./share-words.js";
import type { Terms } from "./terms.js";
import { describeRule, inTheWayOf, siteLimitsOf } from "./wait-details.js";

/** A job that uses this much of its own core limit is taken to be held by that. */
const NEARLY = 0.9;

export interface ViewParts {
  node: string;
  jobs: JobTable;
  executor: Executor;
  users: Users;
  terms: Terms;
  outside: OutsideAccounts;
  waitOf(job: JobRecord): Wait | null;
  swapOf(job: PlacedRecord): GpuSwap | undefined;
  /** How long the job's run is likely to take in all, where the history tells. */
  expectedSeconds(job: JobRecord): number | null;
}

function runsOf(job: JobRecord): JobRun[] {
  const viewOf = (run: Run, end: Pick<JobRun, "state" | "cause" | "exitCode" | "endedAt">): JobRun => ({
    node: run.node,
    nodeList: run.nodeList ?? [run.node],
    ...end,
    startedAt: isoTimeOrNull(run.startedAtMs)!,
    runSeconds: run.runSeconds,
    pauses: run.pauses.map(({ fromMs, untilMs }) => ({ from: isoTimeOrNull(fromMs)!, until: isoTimeOrNull(untilMs) })),
    usage: run.usage,
    steps: run.steps ?? [],
  });
  const past = job.pastRuns.map((run) => {
    const { state, reason, exitCode, endedAtMs } = run;
    return viewOf(run, { state, cause: reason && codeOfReason(reason), exitCode, endedAt: isoTimeOrNull(endedAtMs) });
  });
  if (!isPlaced(job)) return past;
  const state = job.phase.kind === "paused" ? "paused" : "running";
  return [...past, viewOf(job.phase.run, { state, cause: null, exitCode: null, endedAt: null })];
}

/** Jobs as a caller may see them. */
export class Views {
  private reports: { of: ControlReport | undefined; byId: Map<string, JobReport> } | null = null;

  constructor(private readonly parts: ViewParts) {}

  /** Each view is made when it is read, so that a long list can be sent a little at a time. */
  *list(jobs: readonly JobRecord[], caller: Caller | null): Iterable<Job> {
    for (const job of jobs) yield this.job(job, caller);
  }

  job(job: JobRecord, caller: Caller | null): Job {
    const { executor, jobs } = this.parts;
    const { submission, settings, phase } = job;
    const run = isQueued(job) ? undefined : latestRunOf(job);
    const node = run?.node ?? this.parts.node;
    const isOwn = mayControl(caller, submission);
    const wait = this.waitOf(job);
    const report = stateOf(job) === "running" ? this.reportOn(job.id) : undefined;
    const latest = jobs.placed.has(job.id) ? executor.latest : null;
    const now = latest?.usage.get(job.id);
    const detail = latest?.gpuDetails.get(job.id);
    const gpu = latest ? (detail && isPlaced(job) ? { ...detail, swap: this.parts.swapOf(job) } : null) : job.gpu;
    const { name, output, error, image, notifyAddress, ...openSettings } = settings;
    return {
      id: job.id,
      name: wellFormed(name),
      user: submission.user,
      node: run?.node ?? null,
      state: stateOf(job),
      reason: this.reasonOf(job, wait, isOwn),
      cause:
        job.reason && !(wait && isQueued(job))
          ? codeOfReason(job.reason)
          : ((wait ?? this.gpuLackOf(job))?.kind ?? null),
      exitCode: phase.kind === "ended" ? phase.exitCode : null,
      command: isOwn ? submission.command : null,
      cwd: isOwn ? submission.cwd : null,
      output: isOwn ? outputPath(job, output, node) : null,
      error: isOwn ? outputPath(job, error, node) : null,
      image: isOwn ? image : null,
      pid: run?.pid ?? null,
      number: job.number,
      kind: submission.kind,
      arrayId: submission.array ? submission.id : null,
      arrayIndex: job.arrayIndex,
      dependency: submission.dependency,
      cancelledBy: job.reason?.kind === "cancelled" ? job.reason.by : null,
      restarts: job.restarts,
      preemptions: job.preemptions,
      ...this.timesOf(job, wait),
      runSeconds: latestRunOf(job)?.runSeconds ?? 0,
      runs: runsOf(job),
      ...openSettings,
      notifyAddress: isOwn ? notifyAddress : null,
      gpuUuids: run?.gpuUuids ?? [],
      rate: report?.rate ?? null,
      rateUnit: report?.unitKind ?? null,
      usage: now ? { ...job.usage, memoryBytes: now.memoryBytes, gpuMemoryBytes: now.gpuMemoryBytes } : job.usage,
      share: report
        ? shareOf(
            report,
            { ...settings, paceSetter: this.parts.terms.paceSetterOf(job), sharedCores: this.sharedCoreLimitOf(job) },
            executor.policy.name,
          )
        : null,
      gpu: gpu?.meter === "unused" && gpu.memoryLayer === null ? null : gpu,
    };
  }

  /** What the monitor lists for every viewer each second, without the cost of a whole job. */
  row(job: JobRecord): JobRow {
    const { id, number, phase, submission } = job;
    const { name, project, targetRate, timeLimitSeconds } = job.settings;
    const wait = this.waitOf(job);
    return {
      id,
      number,
      kind: submission.kind,
      name,
      user: submission.user,
      state: stateOf(job),
      reason: this.reasonOf(job, wait, false),
      exitCode: phase.kind === "ended" ? phase.exitCode : null,
      project,
      targetRate,
      timeLimitSeconds,
      ...this.timesOf(job, wait),
      runs: runsOf(job).map(({ node, startedAt, endedAt, pauses }) => ({ node, startedAt, endedAt, pauses })),
      timeLimitAt:
        isPlaced(job) && phase.kind !== "paused" && timeLimitSeconds !== null
          ? isoTimeOrNull(job.phase.run.accountedAtMs + 1000 * (timeLimitSeconds - job.phase.run.runSeconds))
          : null,
    };
  }

  explain(job: JobRecord, caller: Caller | null): Explanation {
    const explanation = this.explainState(job, caller);
    const wait = this.waitOf(job);
    const idleSinceMs = isPlaced(job) ? job.phase.run.idleSinceMs : undefined;
    const details = [
      ...(wait ? inTheWayOf(job, wait, this.parts) : []),
      ...(idleSinceMs ? [describeIdleness((Date.now() - idleSinceMs) / 1000)] : []),
      ...(this.sharedCoreLimitOf(job)
        ? [describeRule(this.parts.users, this.sharedCoreLimitOf(job)!.account, "maxCpus", "--max-cpus")]
        : []),
      ...explanation.details,
      ...siteLimitsOf(job),
    ];
    return { ...explanation, details };
  }

  /** The limit on all its user's or its project's jobs, where that and not its own is what holds the job back. */
  private sharedCoreLimitOf({ id, settings, submission }: JobRecord): SharedCoreLimit | null {
    const report = this.reportOn(id);
    if (report?.limit.kind !== "max-cpus") return null;
    const usedCores = (report.measured[CPU] ?? 0) * this.parts.executor.facts.cores;
    if (usedCores >= NEARLY * (settings.maxCpus ?? Infinity)) return null;
    const accounts = [submission.user, ...(settings.project === null ? [] : [accountOfProject(settings.project)])];
    const limits = accounts.map((account) => ({
      account,
      cores: this.parts.users.settingsOf(account).maxCpus ?? Infinity,
    }));
    const tightest = leastBy(limits, ({ cores }) => cores);
    return Number.isFinite(tightest.cores) ? tightest : null;
  }

  private explainState(job: JobRecord, caller: Caller | null): Explanation {
    const view = this.job(job, caller);
    const { id, state, share, reason, exitCode } = view;
    const wait = this.waitOf(job);
    const isEnding = job.phase.kind === "ending";
    if (wait)
      return {
        id,
        state,
        kind: wait.kind,
        reason: reason!,
        details: [...describeOutsideWait(wait, view, this.parts), ...this.waitDetails(view)],
      };
    const lack = this.gpuLackOf(job);
    if (lack) return { id, state, kind: lack.kind, reason: reason!, details: share ? this.shareDetails(view) : [] };
    if (share && !isEnding) {
      return {
        id,
        state,
        kind: this.reportOn(id)!.limit.kind,
        reason: share.explanation,
        details: [...this.shareDetails(view), ...describeUnsubmitted(view, this.parts.outside)],
      };
    }
    const plain = exitCode === null ? `It is ${state}.` : `It exited with ${exitCode}.`;
    const details = latestRunOf(job)?.gpuWithheld ? [describeGpuLack({ kind: "no-gpu" })] : [];
    return { id, state, kind: isEnding ? "ending" : state, reason: reason ?? plain, details };
  }

  private gpuLackOf(job: JobRecord): GpuLack | null {
    const { id, phase } = job;
    if (!isPlaced(job) || phase.kind !== "running") return null;
    const swap = this.parts.swapOf(job);
    if (swap && swap.state !== "resident") return { kind: "gpu-swapped", swap, wait: this.parts.waitOf(job) };
    const waitingFor = this.parts.executor.latest?.gpuDetails.get(id)?.waitingFor;
    if (waitingFor) return { kind: "gpu-taken", ...waitingFor };
    return phase.run.gpuWithheld ? { kind: "no-gpu" } : null;
  }

  private reportOn(id: string): JobReport | undefined {
    const control = this.parts.executor.latest?.control;
    if (!this.reports || this.reports.of !== control) {
      this.reports = { of: control, byId: new Map(control?.jobs.map((job) => [job.id, job])) };
    }
    return this.reports.byId.get(id);
  }

  /** A start that is being tried while the machine has a fault will most likely fail too, so it still counts as a wait. */
  private waitOf(job: JobRecord): Wait | null {
    if (isQueued(job) || isSuspended(job)) return this.parts.waitOf(job);
    const wait = isPlaced(job) && job.phase.run.pid === null && !isLogin(job) ? this.parts.waitOf(job) : null;
    return wait?.kind === "machine-fault" ? wait : null;
  }

  private timesOf(
    job: JobRecord,
    wait: Wait | null,
  ): Pick<Job, "submittedAt" | "startedAt" | "endedAt" | "expectedStartAt" | "expectedEndAt" | "idleSince"> {
    return {
      submittedAt: isoTimeOrNull(job.submission.submittedAtMs)!,
      startedAt: isoTimeOrNull(latestRunOf(job)?.startedAtMs),
      endedAt: isoTimeOrNull(endedAtMsOf(job)),
      idleSince: isPlaced(job) ? isoTimeOrNull(job.phase.run.idleSinceMs) : null,
      expectedStartAt: wait && isQueued(job) ? isoTimeOrNull(expectedStartMsOf(wait)) : null,
      expectedEndAt: stateOf(job) === "running" ? this.expectedEndOf(job) : null,
    };
  }

  private reasonOf(job: JobRecord, wait: Wait | null, isOwn: boolean): string | null {
    const lack = this.gpuLackOf(job);
    const sentences = [
      job.reason && describeReason(job.reason, isOwn),
      wait && describeJobWait(wait),
      lack && describeGpuLack(lack),
    ];
    return sentences.filter(Boolean).join(" ") || null;
  }

  private expectedEndOf(job: JobRecord): string | null {
    const seconds = this.parts.expectedSeconds(job);
    const { runSeconds } = latestRunOf(job)!;
    if (seconds === null || seconds < runSeconds) return null;
    return isoTimeOrNull(
      Date.now() + 1000 * (Math.min(seconds, job.settings.timeLimitSeconds ?? seconds) - runSeconds),
    );
  }

  private waitDetails({ user, priority, gpus, expectedStartAt }: Job): string[] {
    const { users, executor } = this.parts;
    const unshared = (gpus ? (executor.latest?.gpus ?? []) : []).filter(({ exclusiveMode }) => exclusiveMode);
    const recentUse = formatDuration(users.recentUseSeconds(user, Date.now()));
    return [
      ...unshared.map(({ index }) => `GPU ${index} is in exclusive compute mode, so any job takes all of its memory.`),
      `The queue is ordered by priority (this job: ${priority}), then by each user's recent use over their weight ` +
        `(${user}: ${recentUse} of the whole machine, weight ${users.settingsOf(user).weight}), then by age.`,
      ...(expectedStartAt ? [`It is expected to start by ${expectedStartAt}.`] : []),
    ];
  }

  private shareDetails({ user, weight, share, rate, rateUnit, targetRate, gpu }: Job): string[] {
    const { jobs, executor, users } = this.parts;
    const { wanted, allocated, measured } = share!;
    const running = [...jobs.placed.values()].filter((job) => stateOf(job) === "running");
    const userCount = new Set(running.map((job) => job.submission.user)).size;
    const ownCount = running.filter((job) => job.submission.user === user).length;
    const standing = userCount === 1 ? "is the only user running" : `is one of ${userCount} users running`;
    const resources = Object.keys({ ...wanted, ...measured }).map((resource) => {
      const outside = executor.latest?.control.resources[resource]?.outside ?? 0;
      const figures = [
        `wants ${formatPercent(wanted[resource] ?? 0)}`,
        ...(resource in allocated ? [`is allocated ${formatPercent(allocated[resource]!)}`] : []),
        `gets ${formatPercent(measured[resource] ?? 0)}`,
      ];
      return `Of ${resourceName(resource)} it ${figures.join(", ")}.${describeOutsideShare(resource, outside, this.parts.outside.programs)}`;
    });
    return [
      ...resources,
      `Under ${executor.policy.name}, ${user} (weight ${users.settingsOf(user).weight}) ${standing}, ` +
        `and this job (weight ${weight}) ${ownCount === 1 ? "is their only one" : `is one of their ${ownCount}`}.`,
      ...(rate === null
        ? []
        : [
            `Its rate is ${rate.toFixed(1)} a second (${rateUnit})${targetRate ? `, against a target of ${targetRate}` : ""}.`,
          ]),
      ...(gpu?.meterReason ? [`Its GPU time is ${gpu.meter}: ${gpu.meterReason}`] : []),
    ];
  }
}
