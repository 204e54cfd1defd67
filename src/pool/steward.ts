import { endedAtMsOf, hasEnded, latestRunOf } from "../jobs/record.js";
import { DAY_SECONDS, MINUTE_SECONDS } from "../model/units.js";
import { Chore } from "./chore.js";
import type { Step } from "./etcd.js";
import type { Membership } from "./membership.js";
import type { PoolParts } from "./parts.js";
import { afterEvent, PATHS, type SharedJob } from "./records.js";

const ROUND_MS = 1000;
/** Every daemon copies an ended job into its own history, so etcd keeps it only for those that are away. */
const KEEP_ENDED_SECONDS = { allUp: 10 * MINUTE_SECONDS, someDown: DAY_SECONDS };

/** While this machine is the pool's longest-standing: deals with absent machines' jobs, and keeps etcd small. */
export class Steward {
  readonly chore: Chore;
  private absentSinceMs: Map<string, number> = new Map();
  private readonly erased: Set<string> = new Set();

  constructor(
    private readonly parts: Pick<PoolParts, "machine" | "log">,
    private readonly membership: Membership,
    private readonly lostAfterSeconds: number,
  ) {
    this.chore = new Chore(() => this.round(), parts.log);
    this.chore.request();
  }

  private async round(): Promise<void> {
    const { membership } = this;
    const { name } = this.parts.machine;
    this.chore.request(ROUND_MS);
    if (!membership.session || membership.state.leadOf()?.machine.name !== name) return this.absentSinceMs.clear();
    const standing = membership.standingOf(name);
    await membership.commit(this.orphans().map((job) => membership.jobStep(this.lapsed(job), standing)));
    await this.tidy();
  }

  /** The unfinished jobs of homes that have been without a lease for long enough. */
  private orphans(): SharedJob[] {
    const { state } = this.membership;
    const present = new Set(state.liveMachines().map(({ home }) => home));
    const owned = [...state.jobs.values()].filter(
      (job) => !hasEnded(job) && job.pool.owner !== null && !job.pool.lapsed,
    );
    const unattended = owned.filter(({ pool }) => !present.has(pool.owner!));
    const nowMs = performance.now();
    this.absentSinceMs = new Map(
      unattended.map(({ pool }) => [pool.owner!, this.absentSinceMs.get(pool.owner!) ?? nowMs]),
    );
    return unattended.filter(
      ({ pool }) => nowMs - this.absentSinceMs.get(pool.owner!)! >= this.lostAfterSeconds * 1000,
    );
  }

  private lapsed(job: SharedJob): SharedJob {
    const machine = this.membership.state.machineOfHome(job.pool.owner)?.machine.name ?? latestRunOf(job)?.node;
    return afterEvent(job, { kind: "owner-silent", machine: machine ?? "its machine" });
  }

  private async tidy(): Promise<void> {
    const { state } = this.membership;
    const keepSeconds = state.alive.size < state.machines.size ? KEEP_ENDED_SECONDS.someDown : KEEP_ENDED_SECONDS.allUp;
    const steps: Step[] = [];
    const finished: string[] = [];
    for (const [batch, ids] of state.jobIdsByBatch) {
      let endedAtMs = 0;
      for (const id of ids) {
        const job = state.jobs.get(id)!;
        endedAtMs = Math.max(endedAtMs, job.pool.lapsed ? Infinity : (endedAtMsOf(job) ?? Infinity));
      }
      if (endedAtMs === Infinity) continue;
      finished.push(batch);
      if (!this.erased.has(batch)) steps.push({ guards: [], writes: [{ remove: PATHS.launches(batch) }] });
      else if (Date.now() - endedAtMs > keepSeconds * 1000)
        steps.push({ guards: [], writes: [{ removeAll: PATHS.batch(batch) }] });
    }
    await this.membership.commit(steps);
    this.erased.clear();
    for (const batch of finished) this.erased.add(batch);
  }
}
