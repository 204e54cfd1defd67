import type { JobEvent } from "../jobs/events.js";
import type { Reason } from "../jobs/reasons.js";
import { type Gang, isPlaced, isRestartable, type JobRecord, type PartEnd } from "../jobs/record.js";
import { Chore } from "./chore.js";
import type { Membership } from "./membership.js";
import type { Ownership } from "./ownership.js";
import type { RoleParts } from "./parts.js";
import type { SharedJob } from "./records.js";

const REVIEW_EVERY_MS = 1000;

function eventAfter(job: JobRecord, machine: string, { fate, reason }: PartEnd): JobEvent {
  if (reason?.kind === "preempted") return { kind: "preempt", preemption: reason.preemption };
  const afterLoss = isRestartable(job) ? "requeued" : "failed";
  const failure: Reason = { kind: "part-failed", machine, cause: reason, isSilent: false };
  // A machine that lets its part go has cancelled only that, and nobody has cancelled the job.
  const isLoss = fate === "lost" || reason?.kind === "given-up";
  return { kind: "end", fate: isLoss ? afterLoss : fate, reason: failure };
}

/**
 * Watches over the other machines of the jobs whose first machine is this one. When one of them fails, this machine
 * alone ends the run, and so the job ends or is requeued just once.
 */
export class GangWatch {
  readonly chore: Chore;
  /** The jobs that have a gang and are this machine's. */
  readonly ids: Set<string> = new Set();
  private readonly absentSinceMs: Map<string, number> = new Map();

  constructor(
    private readonly parts: Pick<RoleParts, "jobs" | "runner" | "clock" | "log">,
    private readonly membership: Membership,
    private readonly ownership: Ownership,
    private readonly lostAfterSeconds: number,
  ) {
    this.chore = new Chore(async () => this.review(), parts);
    for (const job of parts.jobs.active.values()) this.track(job);
    parts.jobs.on("changed", (changes) => {
      for (const { after } of changes) this.track(after);
    });
    membership.state.on("change", () => this.ids.size > 0 && this.chore.request());
    membership.on("left", () => {
      this.absentSinceMs.clear();
      this.review();
    });
  }

  /** Without etcd nothing is known of the other machines, so a job that has not begun goes back to the pool. */
  review(): void {
    const { jobs, runner } = this.parts;
    const { state, session } = this.membership;
    for (const name of this.absentSinceMs.keys()) if (state.alive.has(name)) this.absentSinceMs.delete(name);
    for (const id of [...this.ids]) {
      const job = jobs.active.get(id) as SharedJob;
      const event = session && this.setbackOf(job, job.pool.gang!);
      if (!isPlaced(job)) {
        if (!session || event) this.ownership.handBack([job], null);
      } else if (session && job.phase.kind !== "ending") {
        runner.apply([id], event ?? { kind: "stall", machine: this.suspendedPartOf(job, job.pool.gang!) });
      }
    }
    if (this.ids.size > 0) this.chore.request(REVIEW_EVERY_MS);
  }

  private track(job: JobRecord): void {
    const isLed =
      Boolean(job.pool?.gang) && !job.part && this.parts.jobs.active.has(job.id) && this.parts.jobs.isHere(job);
    if (!isLed) return void this.ids.delete(job.id);
    this.ids.add(job.id);
    this.chore.request(REVIEW_EVERY_MS);
  }

  private setbackOf(job: SharedJob, { machines }: Gang): JobEvent | null {
    const { state } = this.membership;
    const nowMs = this.parts.clock.uptimeMs();
    for (const [rank, { name: machine }] of [...machines.entries()].slice(1)) {
      const end = state.partOf(job, rank)?.end;
      if (end) return eventAfter(job, machine, end);
      if (state.alive.has(machine)) continue;
      this.absentSinceMs.set(machine, this.absentSinceMs.get(machine) ?? nowMs);
      if (isPlaced(job) && nowMs - this.absentSinceMs.get(machine)! < this.lostAfterSeconds * 1000) continue;
      const reason: Reason = { kind: "part-failed", machine, cause: null, isSilent: true };
      return { kind: "end", fate: isRestartable(job) ? "requeued" : "failed", reason };
    }
    return null;
  }

  private suspendedPartOf(job: SharedJob, { machines }: Gang): string | null {
    return machines.find((_, rank) => this.membership.state.partOf(job, rank)?.ready?.isSuspended)?.name ?? null;
  }
}
