import type { Filing, JobRecord } from "../jobs/record.js";
import { Chore } from "./chore.js";
import type { Membership } from "./membership.js";
import type { RoleParts } from "./parts.js";
import { isSettled, PATHS } from "./records.js";

const REVIEW_EVERY_MS = 5000;
/** A batch that was asked for is followed at least this long, whatever it turns out to hold. */
const LEAST_STAY_MS = 30_000;
/** How far back a restarted daemon looks for jobs that have ended here and may not have in the pool. */
const MOST_UNSETTLED = 1000;

/**
 * Decides what this daemon follows beyond its own group: the batches that have jobs for the group, those of which its
 * table has an unfinished copy, and the groups that its own is in charge of while they are down.
 */
export class Following {
  readonly chore: Chore;
  /** By path, with the time until which each is kept in any case. */
  private readonly named: Map<string, { filing: Filing; untilMs: number }> = new Map();
  private downSinceMs: Map<number, number> = new Map();
  private lastUpdate: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly parts: Pick<RoleParts, "jobs" | "clock" | "log">,
    private readonly membership: Membership,
    private readonly lostAfterSeconds: number,
  ) {
    const { jobs } = parts;
    this.chore = new Chore(() => this.update(), parts);
    membership.on("joined", () => {
      this.downSinceMs.clear();
      this.keepFresh([
        ...jobs.active.values(),
        ...jobs.history({ states: ["lost", "cancelled"], limit: MOST_UNSETTLED }),
      ]);
      this.chore.request();
    });
    jobs.on("changed", (changes) => this.keepFresh(changes.map(({ after }) => after)));
    membership.state.on("change", ({ kinds }) => {
      if (kinds.has("guests") || kinds.has("alive")) this.chore.request();
    });
  }

  /** Resolves when `state` shows these batches, as far as etcd has them. */
  async include(filings: Iterable<Filing>): Promise<void> {
    for (const filing of filings) this.name(filing);
    await this.update();
  }

  private keepFresh(jobs: readonly JobRecord[]): void {
    for (const job of jobs) {
      const isOpen = !isSettled(job) || (job.reason?.kind === "cancelled" && job.reason.unconfirmed);
      if (!isOpen || !job.pool || this.named.has(PATHS.batch(job.pool))) continue;
      if (this.name(job.pool)) this.chore.request();
    }
  }

  private name({ batch, filedUnder }: Filing): boolean {
    if (filedUnder === null || filedUnder === this.membership.session?.group) return false;
    const filing = { batch, filedUnder };
    this.named.set(PATHS.batch(filing), { filing, untilMs: this.parts.clock.uptimeMs() + LEAST_STAY_MS });
    return true;
  }

  private update(): Promise<void> {
    const follow = async (): Promise<void> => {
      if (!this.membership.session) return;
      this.chore.request(REVIEW_EVERY_MS);
      await this.membership.follow(this.wantedPaths(this.membership.session.group));
    };
    const updated = this.lastUpdate.then(follow, follow);
    this.lastUpdate = updated;
    return updated;
  }

  private wantedPaths(ownGroup: number): Set<string> {
    const { state } = this.membership;
    const nowMs = this.parts.clock.uptimeMs();
    for (const [path, { untilMs }] of this.named) {
      const isOver = (): boolean =>
        (state.batches.get(path)?.jobIds ?? []).every((id) => isSettled(state.jobs.get(id)!));
      if (nowMs > untilMs && state.isFollowed(path) && isOver()) this.named.delete(path);
    }
    const groups = [ownGroup, ...this.groupsInOurCharge(ownGroup, nowMs)];
    const batches = [...state.guests.values(), ...[...this.named.values()].map(({ filing }) => filing)];
    return new Set([
      ...groups.map((group) => PATHS.group(group)),
      ...batches.filter(({ filedUnder }) => !groups.includes(filedUnder!)).map((filing) => PATHS.batch(filing)),
    ]);
  }

  /** Not at once, or the first group to come up after a power cut would read all the others' jobs. */
  private groupsInOurCharge(ownGroup: number, nowMs: number): number[] {
    const { state } = this.membership;
    const down = [...state.groups].filter((group) => !state.liveGroups.includes(group));
    this.downSinceMs = new Map(down.map((group) => [group, this.downSinceMs.get(group) ?? nowMs]));
    return down.filter((group) => {
      const leftMs = this.downSinceMs.get(group)! + this.lostAfterSeconds * 1000 - nowMs;
      if (leftMs > 0) this.chore.request(leftMs);
      return leftMs <= 0 && state.groupInChargeOf(group) === ownGroup;
    });
  }
}
