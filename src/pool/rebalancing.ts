import { queueJobOf } from "../jobs/for-planner.js";
import { latestRunOf, stateOf } from "../jobs/record.js";
import type { Job } from "../model/job.js";
import { CPU } from "../model/resources.js";
import { sumOf } from "../model/statistics.js";
import { neverFits } from "../schedule/admission.js";
import { Learner, mergeTables } from "../schedule/consolidation/learner.js";
import { OUTLOOK_HISTORY_LENGTH } from "../schedule/consolidation/outlook.js";
import {
  type JobMove,
  type LiveJob,
  type LiveMachine,
  Rebalancer,
  type RebalancingPlan,
} from "../schedule/consolidation/rebalancer.js";
import { formatLearnedTable, learnedTableSchema } from "../sim/consolidation/model-file.js";
import { Chore } from "./chore.js";
import type { Membership } from "./membership.js";
import type { RoleParts } from "./parts.js";
import type { Peers } from "./peers.js";
import { type GroupAdvice, type MachineRecord, PATHS } from "./records.js";
import type { RemoteJobs } from "./remote-jobs.js";
import type { PoolSettings } from "./settings.js";
import { poolSnapshotOf, takenJobsOf } from "./snapshot.js";

/** A move costs a job its work since the last checkpoint, so it must first have run for this many periods. */
const PERIODS_BEFORE_A_MOVE = 5;
const PERIODS_BETWEEN_SAVES = 10;

/** While this machine leads its group: runs the simulator's planner on the group's live machines. */
export class Rebalancing {
  readonly chore: Chore;
  private rebalancer: Rebalancer | null = null;
  private wantedCores: Map<string, number[]> = new Map();
  private periods: number = 0;

  constructor(
    private readonly parts: Pick<RoleParts, "config" | "machine" | "jobs" | "users" | "reservations" | "clock" | "log">,
    private readonly pool: { membership: Membership; peers: Peers; remote: RemoteJobs },
    private readonly settings: PoolSettings,
  ) {
    this.chore = new Chore(() => this.period(), parts);
    this.chore.request(settings.rebalanceEverySeconds * 1000);
  }

  private async period(): Promise<void> {
    const { membership, peers } = this.pool;
    const { state } = membership;
    const { rebalance, rebalanceEverySeconds } = this.settings;
    this.chore.request(rebalanceEverySeconds * 1000);
    const self = membership.asLead(this.parts.machine.name);
    if (!self) return;
    if (rebalance === "off") return this.advise(self, {});

    this.rebalancer ??= await this.resume();
    const machines = await this.observe(state.liveMachines(self.group).filter(({ machine }) => !machine.draining));
    this.rebalancer.learn(machines);
    const plan = this.rebalancer.plan(machines);
    await this.advise(self, adviceOf(plan, rebalance === "move"));
    for (const { jobId: id, from, to } of rebalance === "move" ? plan.moves : []) {
      await peers.survey(state.machines.get(from)!, "move", id, to);
    }
    const { learner } = this.rebalancer;
    if (!learner || ++this.periods % PERIODS_BETWEEN_SAVES > 0) return;
    const writes = [{ path: PATHS.learned(self.group), value: formatLearnedTable(learner.table()) }];
    await membership.commit([{ guards: [membership.standingOf(self.machine.name)], writes }]);
  }

  /** A new lead's learner starts from what all the groups have learnt. */
  private async resume(): Promise<Rebalancer> {
    if (this.settings.rebalancePolicy === "heuristic") return new Rebalancer();
    const { etcd } = await this.pool.membership.connected();
    const { entries } = await etcd.readAll(PATHS.learned(""));
    const tables = entries.map(({ value }) => learnedTableSchema.parse(JSON.parse(String(value))));
    return new Rebalancer(new Learner(tables.length > 0 ? mergeTables(tables) : undefined));
  }

  private async observe(members: readonly MachineRecord[]): Promise<LiveMachine[]> {
    const { remote, peers } = this.pool;
    const running = [...this.parts.jobs.active.values()].filter(
      (job) => stateOf(job) === "running" && members.some(({ machine }) => machine.name === latestRunOf(job)!.node),
    );
    const views = [...(await remote.describe(running, null))];
    const statuses = await Promise.all(members.map((member) => peers.survey(member, "status")));

    const earlier = this.wantedCores;
    this.wantedCores = new Map();
    const historyWith = (key: string, cores: number): number[] => {
      this.wantedCores.set(key, [cores, ...(earlier.get(key) ?? [])].slice(0, OUTLOOK_HISTORY_LENGTH));
      return this.wantedCores.get(key)!;
    };
    return statuses
      .flatMap((status) => status ?? [])
      .map(({ name, cores, memoryBytes, cpuUtilization }) => {
        const here = views.filter(({ node }) => node === name);
        const outside = Math.max(0, cpuUtilization - sumOf(here, ({ share }) => share?.measured[CPU] ?? 0));
        const jobs = here.map((job) => this.liveJobOf(job, historyWith(job.id, cores * (job.share?.wanted[CPU] ?? 0))));
        const others = {
          id: name,
          wantedCores: historyWith(name, cores * outside),
          memoryBytes: 0,
          restartable: false,
        };
        return { name, cores, memoryBytes, jobs: outside * cores < 0.5 ? jobs : [...jobs, others] };
      });
  }

  private liveJobOf({ id, preempt, runSeconds, memoryBytes, usage, gpuUuids }: Job, wantedCores: number[]): LiveJob {
    const { state } = this.pool.membership;
    const job = state.jobs.get(id);
    const isSettled = runSeconds >= PERIODS_BEFORE_A_MOVE * this.settings.rebalanceEverySeconds;
    return {
      id,
      wantedCores,
      memoryBytes: Math.max(memoryBytes ?? 0, usage.memoryBytes),
      restartable:
        job !== undefined && preempt === "requeue" && !job.submission.attached && job.settings.nodes === 1 && isSettled,
      mayRunOn: (name) => {
        const target = state.machines.get(name)!;
        const snapshot = poolSnapshotOf(this.parts, state, [target], takenJobsOf(state));
        const hasSlot = snapshot.placed.filter(({ machine }) => machine === name).length < target.machine.slots;
        const hasGpus = usage.gpuSeconds === 0 || target.machine.gpus.length >= gpuUuids.length;
        return hasSlot && hasGpus && !neverFits(queueJobOf(job!), snapshot, Date.now() / 1000);
      },
    };
  }

  private async advise({ group, machine }: MachineRecord, advice: GroupAdvice): Promise<void> {
    const { membership } = this.pool;
    const value = JSON.stringify(advice);
    if (value === JSON.stringify(membership.state.advice.get(PATHS.advice(group)) ?? {})) return;
    await membership.commit([
      { guards: [membership.standingOf(machine.name)], writes: [{ path: PATHS.advice(group), value }] },
    ]);
  }
}

function adviceOf({ stressed, moves, powerDown }: RebalancingPlan, isMoving: boolean): GroupAdvice {
  const listed = (some: readonly JobMove[]): string => some.map(({ jobId, to }) => `${jobId} to ${to}`).join(", ");
  return Object.fromEntries([
    ...stressed.map((name) => {
      const own = moves.filter(({ from }) => from === name);
      return [
        name,
        own.length === 0
          ? "Stressed, and no job can be moved."
          : `Stressed: ${isMoving ? "moving" : "move"} ${listed(own)}.`,
      ];
    }),
    ...powerDown.map(({ machine, moves: needed }) => [
      machine,
      `Could be powered down${needed.length > 0 ? ` after moving ${listed(needed)}` : ""}.`,
    ]),
  ]);
}
