import type { Learner } from "./learner.js";
import { type Guest, HostView } from "./machine.js";
import { OUTLOOK_HISTORY_LENGTH } from "./outlook.js";
import { FixedLimits, Packer, USUAL_SPREADS } from "./packer.js";
import { type Move, Planner } from "./planner.js";

export interface LiveJob {
  id: string;
  /** The cores that it wanted in each period, newest first. Only the first 25 are read. */
  wantedCores: readonly number[];
  memoryBytes: number;
  /** Only a restartable job is ever moved. Enter load from outside Fairwarp as a job that is not. */
  restartable: boolean;
  /** Any further condition, such as GPUs, a required node or a drain. */
  mayRunOn?(machineName: string): boolean;
}

export interface LiveMachine {
  name: string;
  cores: number;
  memoryBytes: number;
  jobs: readonly LiveJob[];
}

export interface JobMove {
  jobId: string;
  from: string;
  to: string;
}

export interface RebalancingPlan {
  /** The machines that hold more than they should, whether or not anything can be moved off them. */
  stressed: string[];
  /** The moves that relieve them. */
  moves: JobMove[];
  /** The machines that could be switched off after those moves, each with any further moves that this needs. */
  powerDown: { machine: string; moves: JobMove[] }[];
}

interface JobGuest extends Guest {
  id: string;
}

/** With no power curves known, a machine is taken to draw in proportion to its cores, and half as much when idle. */
const RELATIVE_WATTS_A_CORE = [0.5, 1];

function guestOf(job: LiveJob, machines: readonly LiveMachine[]): JobGuest {
  const history = new Float64Array(OUTLOOK_HISTORY_LENGTH);
  // A young job is taken to have always been as it first was, or its start would look like a swing in the load.
  history.fill(job.wantedCores.at(-1) ?? 0).set(job.wantedCores.slice(0, history.length));
  return {
    id: job.id,
    demand: history[0]!,
    coreNeed: 0,
    memory: Math.max(1, job.memoryBytes),
    history,
    movable: job.restartable,
    allowedOn: ({ id }) => job.mayRunOn?.(machines[id]!.name) ?? true,
  };
}

/** The simulator's planner, for live machines. It keeps nothing between calls but what a learner has learnt. */
export class Rebalancer {
  private readonly packer: Packer;

  /** With no learner it judges by the heuristic, since training has not been shown to help in simulation. */
  constructor(readonly learner: Learner | null = null) {
    this.packer = new Packer(learner ?? new FixedLimits(USUAL_SPREADS));
  }

  /** Learns from the newest period, so call it once in each. */
  learn(machines: readonly LiveMachine[]): void {
    for (const view of this.viewsOf(machines)) if (view.isAwake) this.packer.observe(view);
  }

  plan(machines: readonly LiveMachine[]): RebalancingPlan {
    const views = this.viewsOf(machines);
    const nameOf = ({ id }: HostView): string => machines[id]!.name;
    const jobMoveOf = ({ guest, from, to }: Move<JobGuest>): JobMove => {
      return { jobId: guest.id, from: nameOf(from), to: nameOf(to) };
    };
    const planner = new Planner(views, this.packer);
    planner.relieve(views);
    const stressed = views.filter((view) => view.closed).map(nameOf);
    const moves = planner.moves.splice(0).map(jobMoveOf);
    planner.empty(views);
    const powerDown = views
      .filter((view) => !view.isAwake)
      .map((view) => ({
        machine: nameOf(view),
        moves: planner.moves.filter(({ from }) => from === view).map(jobMoveOf),
      }));
    return { stressed, moves, powerDown };
  }

  private viewsOf(machines: readonly LiveMachine[]): HostView<JobGuest>[] {
    return machines.map(({ cores, memoryBytes, jobs }, id) => {
      const watts = RELATIVE_WATTS_A_CORE.map((perCore) => perCore * cores);
      const kind = { capacity: cores, coreCapacity: 1, memory: memoryBytes, watts };
      const view = new HostView<JobGuest>(id, kind, OUTLOOK_HISTORY_LENGTH);
      for (const job of jobs) view.add(guestOf(job, machines));
      return view;
    });
  }
}
