import { hasEnded, type JobRecord } from "../jobs/record.js";
import { DAY_SECONDS } from "../model/units.js";
import type { Announcer } from "./announcer.js";
import { Chore } from "./chore.js";
import type { Following } from "./following.js";
import type { Lookup } from "./lookup.js";
import type { Membership, Session } from "./membership.js";
import type { Ownership } from "./ownership.js";
import type { RoleParts } from "./parts.js";
import { afterEvent, PATHS, type SharedJob } from "./records.js";
import type { Submissions } from "./submissions.js";
import type { Witness } from "./witness.js";

const MARK_EVERY_MS = 5000;
/** Many machines join at once after a power cut, and one write then does for all. */
const REMEMBER_AFTER_MS = 500;
/** Allows for the machines' clocks, and for writes that were under way at a mark. */
const MARK_MARGIN_MS = 30_000;
const MOST_ENDED_WRITTEN_BACK = 50_000;
const UNTIL_PUBLISHED_MS = 200;

interface SettlingRoles {
  membership: Membership;
  witness: Witness;
  following: Following;
  lookup: Lookup;
  ownership: Ownership;
  submissions: Submissions;
  announcer: Announcer;
}

function isFiled(job: JobRecord): job is SharedJob {
  return job.pool !== null && job.pool.filedUnder !== null;
}

/** What is left to do after each join, beyond what comparing job by job does: it concerns the jobs that etcd lacks. */
export class SettlingIn {
  readonly chores: Chore[];
  private readonly settling: Chore;
  private readonly marking: Chore;

  constructor(
    private readonly parts: Pick<RoleParts, "jobs" | "dispatcher" | "clock" | "log">,
    private readonly roles: SettlingRoles,
  ) {
    const { membership, witness } = roles;
    this.settling = new Chore(() => this.settleIn(), parts);
    this.marking = new Chore(async () => {
      if (membership.session && !this.owesReport) await witness.mark(membership.session.etcd);
    }, parts);
    const remembering = new Chore(async () => witness.remember(membership.state), parts);
    this.chores = [this.settling, this.marking, remembering];
    membership.on("joined", () => this.settling.request());
    membership.state.on("change", ({ kinds }) => {
      if (kinds.has("machines") || kinds.has("users")) remembering.request(REMEMBER_AFTER_MS);
      if (kinds.has("epoch")) this.settling.request();
      if (kinds.has("jobs")) this.marking.request(MARK_EVERY_MS);
    });
  }

  private get owesReport(): boolean {
    return this.roles.membership.state.epoch > this.roles.witness.epoch;
  }

  private async settleIn(): Promise<void> {
    const { jobs, dispatcher } = this.parts;
    const { membership, following, lookup, submissions, announcer } = this.roles;
    const { session, state } = membership;
    if (!session) return;
    await following.include([]);
    if (this.owesReport && !(await this.writeBack(session))) return this.settling.request(UNTIL_PUBLISHED_MS);

    // Jobs that ended, and left etcd, while this machine was away.
    const missing = (): JobRecord[] => [...jobs.active.values()].filter(({ id, part }) => !part && !state.jobs.has(id));
    const asked = new Set(missing().flatMap(({ pool, submission }) => (pool ? submission.id : [])));
    if (asked.size > 0) await lookup.recall([...asked]);
    if (membership.session !== session) return;
    const vanished = missing().filter(
      (job) =>
        asked.has(job.submission.id) && !jobs.isHere(job) && (!isFiled(job) || state.isFollowed(PATHS.batch(job.pool))),
    );
    jobs.overwrite(vanished.map((job) => afterEvent(job, { kind: "vanished" })));
    // The jobs that this machine had before it joined stay its own until it hands them back.
    await submissions.file(
      missing().filter((job) => jobs.isHere(job) && job.submission.kind === "job"),
      true,
    );
    await submissions.passOwnNumbers();
    await announcer.shareUsers();
    dispatcher.request();
  }

  /** Gives a restored or wiped etcd all that this machine knows. Returns whether that is done. */
  private async writeBack(session: Session): Promise<boolean> {
    const { jobs, clock } = this.parts;
    const { membership, witness, following, ownership, submissions, announcer } = this.roles;
    const { state } = membership;
    const { epoch } = state;
    const sinceMs = (await witness.markedAtMs(session.etcd)) - MARK_MARGIN_MS;
    const filter = { sinceMs: Math.max(sinceMs, clock.wallMs() - DAY_SECONDS * 1000), limit: MOST_ENDED_WRITTEN_BACK };
    const known = [...jobs.active.values(), ...jobs.history(filter).filter(hasEnded)].filter(isFiled);
    await following.include(known.map(({ pool }) => pool));

    // An older job that etcd lacks had ended, and had been cleared away, before the backup was taken.
    const isNew = (job: JobRecord): boolean => job.submission.submittedAtMs >= sinceMs || jobs.isHere(job);
    await submissions.file(
      known.filter((job) => !state.jobs.has(job.id) && isNew(job)),
      false,
    );
    await submissions.restoreLaunches(known.filter((job) => !hasEnded(job)));
    await submissions.restoreNumbers();
    if (membership.session !== session || known.some(({ id }) => ownership.isUnpublished(id))) return false;
    await witness.mark(session.etcd, epoch);
    announcer.chore.request();
    return true;
  }
}
