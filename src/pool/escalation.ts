// The live pool's side of the hierarchy: what a group tells the others, and where a job goes when its group has no room.
import { Timelines } from "../schedule/admission.js";
import { Hierarchy } from "../schedule/hierarchy/escalation.js";
import { type RoomSummary, roominess, summarize } from "../schedule/hierarchy/summary.js";
import { candidatesOn } from "../schedule/preemption.js";
import {
  ALL_SEATS,
  addTo,
  gpuMemoryAt,
  gpuSeatsAt,
  MEMORY,
  type Room,
  SLOTS,
  takesWholeMachine,
} from "../schedule/room.js";
import type { Machine, QueueJob, QueueSnapshot } from "../schedule/snapshot.js";
import type { GroupSummary } from "./records.js";

/** How many groups make up the next scope, and so on upwards. */
const FANOUT = 4;
/** Above every priority, so that room which costs lower priorities counts for more. */
const TOP_RANK = 1e6 + 1;

export type Search = keyof GroupSummary;

/** Slots, memory, whole machines, GPUs to share, GPUs to have alone, and the most memory on one GPU. */
function offerOf(machine: Machine, room: Room): number[] {
  const seats = machine.gpus.map((_, gpu) => room[gpuSeatsAt(gpu)]!);
  const sharable = [...seats.keys()].filter((gpu) => seats[gpu]! > 0);
  return [
    room[SLOTS]!,
    room[MEMORY]!,
    Number(room[SLOTS] === machine.slots),
    sharable.length,
    seats.filter((free) => free === ALL_SEATS).length,
    Math.max(0, ...sharable.map((gpu) => room[gpuMemoryAt(gpu)]!)),
  ];
}

function needOf({ needs, priority }: QueueJob, search: Search): RoomSummary {
  const { memoryBytes, gpus, exclusive, gpuMemoryBytes } = needs;
  const need = [1, memoryBytes, Number(takesWholeMachine(needs)), gpus, exclusive ? gpus : 0, gpuMemoryBytes];
  return search === "clearable" ? [...need, TOP_RANK - (priority - 1)] : need;
}

export function summarizeGroup(snapshot: QueueSnapshot, nowSeconds: number): GroupSummary {
  const timelines = new Timelines(snapshot, nowSeconds).timelines.filter(({ machine }) => !machine.draining);
  const clearable = timelines.flatMap((timeline) => {
    const room = [...timeline.settled];
    const offersByPriority = new Map<number, number[]>();
    for (const { job, frees } of candidatesOn(timeline)) {
      addTo(room, frees);
      offersByPriority.set(job.priority, [...offerOf(timeline.machine, room), TOP_RANK - job.priority]);
    }
    return [...offersByPriority.values()];
  });
  return {
    free: summarize(timelines.map(({ machine, settled }) => offerOf(machine, settled)).filter(([slots]) => slots! > 0)),
    clearable: summarize(clearable),
    capacity: summarize(timelines.map(({ machine, capacity }) => offerOf(machine, capacity))),
  };
}

/** Finds groups for the jobs that one lead cannot place, nearest first, and sends none more than it has room for. */
export class Escalator {
  private readonly hierarchies: Record<Search, Hierarchy>;

  /** Leave out the summaries of groups that have no live machine. `sent` counts the jobs that each has been given. */
  constructor(
    private readonly home: number,
    private readonly summaries: ReadonlyArray<GroupSummary | undefined>,
    private readonly sent: Map<number, number> = new Map(),
  ) {
    const over = (search: Search): Hierarchy =>
      new Hierarchy(
        summaries.map((summary) => summary?.[search]),
        FANOUT,
      );
    this.hierarchies = { free: over("free"), clearable: over("clearable"), capacity: over("capacity") };
  }

  /** A summary may promise too much, so a job that has been passed on `hops` times skips as many candidates. */
  groupFor(
    job: QueueJob,
    search: Search,
    hops: number,
    isEligible: (group: number) => boolean = (): boolean => true,
  ): number | null {
    const need = needOf(job, search);
    const machines = job.needs.nodes ?? 1;
    const hasRoom = (group: number): boolean =>
      search === "capacity" ||
      (this.sent.get(group) ?? 0) + machines <= roominess(this.summaries[group]![search], need);
    const candidates = [...this.hierarchies[search].search(this.home, need)]
      .map(({ group }) => group)
      .filter((group) => group !== this.home && hasRoom(group) && isEligible(group));
    const group = candidates[hops % candidates.length];
    if (group === undefined) return null;
    this.sent.set(group, (this.sent.get(group) ?? 0) + machines);
    return group;
  }
}
