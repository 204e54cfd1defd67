import type { JobHost } from "../host/job-host.js";
import type { Explanation, Job } from "../model/job.js";
import type { JobRow } from "../model/overview.js";
import { formatDuration, formatPercent, isoTimeOrNull } from "../model/units.js";
import type { JobRecord } from "../store/records.js";
import { type Caller, mayControl } from "./identity.js";
import { outputPath } from "./launch.js";
import { START_FAILURE } from "./outcome.js";
import type { Wait } from "./proposal.js";
import type { Runner } from "./runner.js";
import { resourceName, shareOf } from "./share-words.js";
import type { Sharing } from "./sharing.js";
import type { Users } from "./users.js";

export interface ViewParts {
  node: string;
  host: JobHost;
  runner: Runner;
  waitOf(id: string): Wait | null;
  sharing: Sharing;
  users: Users;
  /** How long the job's run is likely to take in all, where the history tells. */
  expectedSeconds(job: JobRecord): number | null;
}

/** Jobs as a caller may see them. */
export class Views {
  constructor(private readonly parts: ViewParts) {}

  job(job: JobRecord, caller: Caller | null): Job {
    const { host, runner, sharing } = this.parts;
    const node = job.node ?? this.parts.node;
    const { submission, settings } = job;
    const isOwn = mayControl(caller, submission);
    const report = job.state === "running" ? sharing.reportOn(job.id) : undefined;
    const runsHere = runner.placed.has(job.id);
    const now = runsHere ? host.usageOf(job.id) : undefined;
    const gpu = runsHere ? host.hooks.detail(job.id) : job.gpu;
    const { name, output, error, ...openSettings } = settings;
    return {
      id: job.id,
      name,
      user: submission.user,
      node: job.state === "queued" ? null : job.node,
      state: job.state,
      reason: this.reasonOf(job, isOwn),
      exitCode: job.exitCode,
      command: isOwn ? submission.command : null,
      cwd: isOwn ? submission.cwd : null,
      output: isOwn ? outputPath(job, output, node) : null,
      error: isOwn ? outputPath(job, error, node) : null,
      pid: job.pid,
      number: job.number,
      arrayId: submission.array ? submission.id : null,
      arrayIndex: job.arrayIndex,
      dependency: submission.dependency,
      restarts: job.restarts,
      preemptions: job.preemptions,
      ...this.timesOf(job),
      runSeconds: job.runSeconds,
      ...openSettings,
      gpuUuids: job.gpuUuids,
      rate: report?.rate ?? null,
      rateUnit: report?.unitKind ?? null,
      usage: now ? { ...job.usage, memoryBytes: now.memoryBytes, gpuMemoryBytes: now.gpuMemoryBytes } : job.usage,
      share: report ? shareOf(report, settings, sharing.policy.name) : null,
      gpu: gpu?.meter === "unused" && gpu.memoryLayer === null ? null : gpu,
    };
  }

  /** What the monitor lists for every viewer each second, without the cost of a whole job. */
  row(job: JobRecord): JobRow {
    const { id, number, state, exitCode, submission } = job;
    const { name, targetRate, timeLimitSeconds } = job.settings;
    const { user } = submission;
    return {
      id,
      number,
      name,
      user,
      state,
      reason: this.reasonOf(job, false),
      exitCode,
      targetRate,
      timeLimitSeconds,
      ...this.timesOf(job),
    };
  }

  explain(job: JobRecord, caller: Caller | null): Explanation {
    const view = this.job(job, caller);
    const { id, state, share, reason, exitCode } = view;
    const wait = state === "queued" || state === "paused" ? this.parts.waitOf(id) : null;
    if (wait) return { id, state, kind: wait.kind, reason: reason!, details: this.waitDetails(view) };
    if (share && !job.run?.ending) {
      return {
        id,
        state,
        kind: this.parts.sharing.reportOn(id)!.limit.kind,
        reason: share.explanation,
        details: this.shareDetails(view),
      };
    }
    const plain = exitCode === null ? `It is ${state}.` : `It exited with ${exitCode}.`;
    return { id, state, kind: job.run?.ending ? "ending" : state, reason: reason ?? plain, details: [] };
  }

  private timesOf(
    job: JobRecord,
  ): Pick<Job, "submittedAt" | "startedAt" | "endedAt" | "expectedStartAt" | "expectedEndAt"> {
    return {
      submittedAt: isoTimeOrNull(job.submission.submittedAtMs)!,
      startedAt: isoTimeOrNull(job.startedAtMs),
      endedAt: isoTimeOrNull(job.endedAtMs),
      expectedStartAt: job.state === "queued" ? (this.parts.waitOf(job.id)?.expectedStartAt ?? null) : null,
      expectedEndAt: job.state === "running" ? this.expectedEndOf(job) : null,
    };
  }

  private reasonOf(job: JobRecord, isOwn: boolean): string | null {
    // The reason for a failed start quotes the command or a path.
    const own = !isOwn && job.reason?.startsWith(START_FAILURE) ? `${START_FAILURE}.` : job.reason;
    const waits = job.state === "queued" || job.run?.suspended;
    const reasons = [own, waits ? (this.parts.waitOf(job.id)?.reason ?? this.parts.runner.obstacle) : null];
    return reasons.filter(Boolean).join(" ") || null;
  }

  private expectedEndOf(job: JobRecord): string | null {
    const seconds = this.parts.expectedSeconds(job);
    if (seconds === null || seconds < job.runSeconds) return null;
    return isoTimeOrNull(
      Date.now() + 1000 * (Math.min(seconds, job.settings.timeLimitSeconds ?? seconds) - job.runSeconds),
    );
  }

  private waitDetails({ user, priority, expectedStartAt }: Job): string[] {
    const { users } = this.parts;
    const recentUse = formatDuration(users.recentUseSeconds(user, Date.now()));
    return [
      `The queue is ordered by priority (this job: ${priority}), then by each user's recent use over their weight ` +
        `(${user}: ${recentUse} of the whole machine, weight ${users.settingsOf(user).weight}), then by age.`,
      ...(expectedStartAt ? [`It is expected to start by ${expectedStartAt}.`] : []),
    ];
  }

  private shareDetails({ user, weight, share, rate, rateUnit, targetRate, gpu }: Job): string[] {
    const { runner, sharing, users } = this.parts;
    const { wanted, allocated, measured } = share!;
    const running = [...runner.placed.values()].filter((job) => job.state === "running");
    const userCount = new Set(running.map((job) => job.submission.user)).size;
    const ownCount = running.filter((job) => job.submission.user === user).length;
    const standing = userCount === 1 ? "is the only user running" : `is one of ${userCount} users running`;
    const resources = Object.keys({ ...wanted, ...measured }).map((resource) => {
      const outside = sharing.latest?.resources[resource]?.outside ?? 0;
      const figures = [
        `wants ${formatPercent(wanted[resource] ?? 0)}`,
        ...(resource in allocated ? [`is allocated ${formatPercent(allocated[resource]!)}`] : []),
        `gets ${formatPercent(measured[resource] ?? 0)}`,
      ];
      return `Of ${resourceName(resource)} it ${figures.join(", ")}.${outside >= 0.05 ? ` Programs outside Fairwarp take ${formatPercent(outside)}.` : ""}`;
    });
    return [
      ...resources,
      `Under ${sharing.policy.name}, ${user} (weight ${users.settingsOf(user).weight}) ${standing}, ` +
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
