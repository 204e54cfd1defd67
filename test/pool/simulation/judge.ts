import { type JobRecord, stateOf } from "../../../src/jobs/record.js";
import type { Job } from "../../../src/model/job.js";
import { isSettled, PATHS } from "../../../src/pool/records.js";
import type { Faults } from "./faults.js";
import type { TrueRun } from "./host.js";
import type { Member } from "./member.js";
import { OPERATOR, type SimulatedPool } from "./simulated-pool.js";

/** Holds what a simulated pool says, and what it did, against what it promised. */
export class Judge {
  readonly problems: string[] = [];
  /** The jobs whose ids were given to their submitter. */
  readonly accepted: Map<string, JobRecord> = new Map();
  /** The ids of the submissions that someone tried to cancel. */
  readonly cancelled: Set<string> = new Set();

  constructor(
    private readonly pool: SimulatedPool,
    private readonly faults: Faults,
  ) {
    pool.checkStart = (run): void => this.checkStart(run);
  }

  get isQuiet(): boolean {
    const isIdle = ({ serving, host }: Member): boolean =>
      Boolean(serving?.pool?.membership.session) &&
      serving!.pool!.membership.state.unreported.length === 0 &&
      host.live.size + serving!.jobs.active.size === 0 &&
      [...serving!.pool!.membership.state.jobs.values()].every(isSettled);
    return this.faults.unmended === 0 && this.members.every(isIdle);
  }

  async judge(): Promise<void> {
    const { pool, problems, members } = this;
    if (!this.isQuiet) problems.push("the pool never came to rest");
    const listed = await pool.time.finish(members[0]!.services!.lab.list({ all: true }, OPERATOR));
    const jobs = new Map([...listed].map((job) => [job.id, job]));
    for (const id of this.accepted.keys()) if (!jobs.has(id)) problems.push(`${id} was forgotten`);
    for (const job of jobs.values()) {
      if (!this.isExplained(job)) problems.push(`${job.id} is ${job.state} for no good reason: ${job.reason}`);
      for (const { name, services } of members) {
        const copy = services!.jobs.get(job.id);
        if (copy && stateOf(copy) !== job.state)
          problems.push(`${job.id} is ${job.state}, and ${stateOf(copy)} on ${name}`);
      }
    }
    for (const { path } of pool.store.readAll(PATHS.launches(""), 0).entries) problems.push(`${path} is left in etcd`);
    for (const line of members.flatMap(({ warnings }) => warnings)) {
      if (/TypeError|RangeError|SqliteError|duplicate key|did not write|"level":[56]0/.test(line)) problems.push(line);
    }
  }

  private get members(): Member[] {
    return [...this.pool.members.values()].filter((member) => !this.faults.removed.has(member));
  }

  private checkStart(run: TrueRun): void {
    const { pool, problems } = this;
    const { id, machine } = run;
    if (run.folder === "twice at once") return void problems.push(`${id} was started on ${machine} while it ran there`);
    if (run.isPart) return;
    const { settings, submission } = pool.member(machine).services!.jobs.get(id)!;
    if (settings.preempt !== "requeue" && pool.runsOf(id).length > 1) problems.push(`${id} ran twice`);
    if (settings.nodes > 1) this.checkGang(run, settings.nodes);
    const target = submission.dependency?.split(":")[1];
    const needed = [...this.accepted.values()].filter((job) => job.submission.id === target);
    if (needed.some((job) => !pool.runsOf(job.id).some(({ exitCode }) => exitCode === 0))) {
      problems.push(`${id} started before ${target} had completed`);
    }
  }

  /** A machine can fail at any instant, so a part that was there and has been killed by a fault counts as there. */
  private checkGang(run: TrueRun, nodes: number): void {
    const key = run.variable("FAIRWARP_AGENT_KEY");
    const parts = this.pool.runs.filter((other) => other.isPart && other.variable("FAIRWARP_AGENT_KEY") === key);
    const present = parts.filter(({ exitCode }) => exitCode === null).map(({ machine }) => machine);
    const machines = new Set([run.machine, ...present]);
    if (machines.size < nodes) this.problems.push(`${run.id} started on ${machines.size} of its ${nodes} machines`);
  }

  /** Whether the job's end follows from what happened to it. */
  private isExplained({ id, arrayId, state, cause, exitCode, preempt }: Job): boolean {
    const runs = this.pool.runsOf(id);
    const isRemoval = cause === "machine-forgotten" && this.faults.removed.size > 0;
    // A submitter that died before it gave out the id has kept no copy of the command for a restored etcd.
    if (cause === "start-failed") return !this.accepted.has(id) && runs.length === 0;
    if (cause === "part-failed") return state === "failed" && preempt !== "requeue" && runs.length === 1;
    if (state === "completed" || state === "failed") return runs.some((run) => run.exitCode === exitCode);
    if (state === "lost") return isRemoval || runs.some((run) => run.exitCode === null);
    return state === "cancelled" && (isRemoval || cause === "dependency-failed" || this.cancelled.has(arrayId ?? id));
  }
}
