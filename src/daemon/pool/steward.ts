import type { Step } from "../../cluster/etcd.js";
import type { Membership } from "../../cluster/membership.js";
import { PATHS, type SharedJob } from "../../cluster/records.js";
import { isActive } from "../../model/job.js";
import { DAY_SECONDS, MINUTE_SECONDS } from "../../model/units.js";
import type { Services } from "../services.js";
import { Chore } from "./chore.js";

const ROUND_MS = 1000;
/** Every daemon copies an ended job into its own history, so etcd keeps it only for those that are away. */
const KEEP_ENDED_SECONDS = { allUp: 10 * MINUTE_SECONDS, someDown: DAY_SECONDS };

/** While this machine is the pool's longest-standing: deals with absent machines' jobs, and keeps etcd small. */
export class Steward {
  readonly chore: Chore;
  private absentSinceMs: Map<string, number> = new Map();
  private readonly erased: Set<string> = new Set();

  constructor(
    private readonly services: Services,
    private readonly membership: Membership,
    private readonly lostAfterSeconds: number,
  ) {
    this.chore = new Chore(() => this.round(), services.log);
    this.chore.request();
  }

  private async round(): Promise<void> {
    const { membership } = this;
    const { name } = this.services.machine;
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
      (job) => isActive(job) && job.pool.owner !== null && !job.pool.lapsed,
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

  /** A lapsed lease does not prove a job dead, so only one that declared itself restartable may run again. */
  private lapsed(job: SharedJob): SharedJob {
    const machine = this.membership.state.machineOfHome(job.pool.owner)?.machine.name ?? job.node;
    const common = { ...job, run: null, pid: null, pool: { ...job.pool, lapsed: true } };
    const wasToEnd = (job.run?.ending?.outcome ?? "requeue") !== "requeue";
    if (job.settings.preempt === "requeue" && !job.submission.attached && !wasToEnd) {
      const restarts = job.restarts + Number(job.run !== null);
      return {
        ...common,
        state: "queued",
        reason: `Requeued, as ${machine} stopped answering.`,
        restarts,
        gpuUuids: [],
      };
    }
    const reason = `Its machine ${machine} stopped answering. It may still run there, and is brought up to date if that returns.`;
    return { ...common, state: "lost", reason, endedAtMs: Date.now() };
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
        endedAtMs = Math.max(endedAtMs, job.pool.lapsed ? Infinity : (job.endedAtMs ?? Infinity));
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
