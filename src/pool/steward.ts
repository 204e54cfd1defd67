import { endedAtMsOf, hasEnded, latestRunOf } from "../jobs/record.js";
import { DAY_SECONDS, MINUTE_SECONDS } from "../model/units.js";
import { Chore } from "./chore.js";
import type { EtcdStep } from "./etcd.js";
import { commitJobs } from "./job-writes.js";
import type { Membership } from "./membership.js";
import type { RoleParts } from "./parts.js";
import { afterEvent, isSettled, PATHS, type SharedJob } from "./records.js";

const ROUND_MS = 1000;
/** A group's daemons copy an ended job into their own histories, so etcd keeps it only for those that are away. */
const KEEP_ENDED_SECONDS = { allUp: 10 * MINUTE_SECONDS, someDown: DAY_SECONDS };

/** While this machine leads its group: deals with the jobs of absent machines, and keeps the group's part of etcd small. */
export class Steward {
  readonly chore: Chore;
  private absentSinceMs: Map<string, number> = new Map();
  private erased: Set<string> = new Set();

  constructor(
    private readonly parts: Pick<RoleParts, "machine" | "clock" | "log">,
    private readonly membership: Membership,
    private readonly lostAfterSeconds: number,
  ) {
    this.chore = new Chore(() => this.round(), parts);
    this.chore.request();
    membership.on("joined", () => {
      this.absentSinceMs.clear();
      this.erased.clear();
    });
  }

  private async round(): Promise<void> {
    const { membership } = this;
    const { name } = this.parts.machine;
    this.chore.request(ROUND_MS);
    const self = membership.asLead(name);
    if (!self) return this.absentSinceMs.clear();
    // After a restore, neither the roster nor the jobs in etcd are whole until every machine has written back.
    const isWhole = membership.state.unreported.length === 0;
    const changed = [...this.orphans().map((job) => this.lapsed(job)), ...(isWhole ? this.forsaken() : [])];
    await commitJobs(membership, changed, () => [membership.standingOf(name)]);
    if (isWhole && membership.asLead(name)) await this.tidy(self.group);
  }

  /** The unfinished jobs of homes that have been without a lease for long enough. */
  private orphans(): SharedJob[] {
    const { state } = this.membership;
    const isAbsent = (home: string): boolean => !state.alive.has(state.machineOfHome(home)?.machine.name ?? "");
    const unattended = [...state.jobs.values()].filter(
      (job) => job.pool.owner !== null && !hasEnded(job) && !job.pool.lapsed && isAbsent(job.pool.owner),
    );
    const nowMs = this.parts.clock.uptimeMs();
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

  /** The jobs that were presumed lost on a machine that has since been forgotten, now settled for good. */
  private forsaken(): SharedJob[] {
    const { state } = this.membership;
    return [...state.jobs.values()]
      .filter((job) => job.pool.lapsed && hasEnded(job) && !state.machineOfHome(job.pool.owner))
      .map((job) => afterEvent(job, { kind: "owner-forgotten" }));
  }

  private async tidy(ownGroup: number): Promise<void> {
    const { state } = this.membership;
    const keepSeconds = state.alive.size < state.machines.size ? KEEP_ENDED_SECONDS.someDown : KEEP_ENDED_SECONDS.allUp;
    const steps: EtcdStep[] = [];
    const finished = new Set<string>();
    for (const [path, { batch, filedUnder, jobIds }] of state.batches) {
      if (state.groupInChargeOf(filedUnder!) !== ownGroup) continue;
      if (!jobIds.every((id) => isSettled(state.jobs.get(id)!))) continue;
      finished.add(batch);
      const endedAtMs = jobIds.reduce((latest, id) => Math.max(latest, endedAtMsOf(state.jobs.get(id)!)!), 0);
      const erase = { remove: PATHS.launches(batch) };
      if (!this.erased.has(batch)) steps.push({ guards: [], writes: [erase] });
      else if (this.parts.clock.wallMs() - endedAtMs > keepSeconds * 1000)
        steps.push({ guards: [], writes: [erase, { removeAll: path }] });
    }
    for (const [invitation, filing] of state.guests) {
      const path = PATHS.batch(filing);
      if (state.isFollowed(path) && !state.batches.has(path))
        steps.push({ guards: [{ path, revision: 0 }], writes: [{ remove: invitation }] });
    }
    await this.membership.commit(steps);
    this.erased = finished;
  }
}
