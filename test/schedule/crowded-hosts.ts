import type { Random } from "../../src/model/random.js";
import { sumOf } from "../../src/model/statistics.js";
import { GIB } from "../../src/model/units.js";
import { Timelines } from "../../src/schedule/admission.js";
import { candidatesOn } from "../../src/schedule/preemption.js";
import { fits } from "../../src/schedule/room.js";
import { DEFAULT_QUEUE_SETTINGS } from "../../src/schedule/settings.js";
import type { QueueSnapshot } from "../../src/schedule/snapshot.js";
import { isMetBy, type PossibleVictim, type Shortfall, shortfallOf } from "../../src/schedule/victims/shortfall.js";
import { HAIZEA_SPEEDS } from "../../src/sim/queue/scenario.js";
import { gpu, job, machine, NOW, placed, snapshot } from "./builders.js";

/** A nearly full host of mixed jobs, and one waiting job of priority 2 that wants 20% to 60% of it. */
export function crowdedHost(random: Random, jobCount: number, priorities = [0, 1]): QueueSnapshot {
  const uuids = ["a", "b", "c", "d"].slice(0, random.pick([0, 2, 4]));
  const running = Array.from({ length: jobCount }, (_, at) => {
    const gpuUuids = uuids.length > 0 && random.chance(0.6) ? [random.pick(uuids)] : [];
    return placed(`j${at}`, {
      priority: random.pick(priorities),
      preempt: random.pick(["suspend", "suspend", "requeue", "cancel"] as const),
      graceSeconds: random.pick([10, 30, 120]),
      startedAtSeconds: NOW - Math.round(random.logBetween(60, 4 * 3600)),
      gpuUuids,
      needs: {
        cores: Math.floor(random.logBetween(1, 17)),
        memoryBytes: Math.floor(random.logBetween(1, 33)) * GIB,
        gpus: gpuUuids.length,
        gpuMemoryBytes: gpuUuids.length * (1 + random.below(10)) * GIB,
      },
    });
  });
  const cores = sumOf(running, ({ needs }) => needs.cores) + random.below(3);
  const gib = sumOf(running, ({ needs }) => needs.memoryBytes / GIB) + random.below(8);
  const heldOn = (uuid: string): number =>
    sumOf(running, (one) => (one.gpuUuids.includes(uuid) ? one.needs.gpuMemoryBytes : 0));
  const gpus = uuids.map((uuid) => gpu(uuid, { memoryBytes: Math.max(24 * GIB, heldOn(uuid)) }));
  const wantedGpus = random.below(gpus.length / 2 + 1);
  const needs = {
    cores: Math.ceil(cores * random.between(0.2, 0.6)),
    memoryBytes: Math.ceil(gib * random.between(0.2, 0.6)) * GIB,
    gpus: wantedGpus,
    gpuMemoryBytes: wantedGpus > 0 ? (8 + random.below(17)) * GIB : 0,
  };
  return snapshot({
    machines: [machine({ slots: cores, cores, memoryBytes: gib * GIB, gpus })],
    placed: running,
    waiting: [job("urgent", { priority: 2, needs })],
    settings: { ...DEFAULT_QUEUE_SETTINGS, swap: random.chance(0.5) ? HAIZEA_SPEEDS : null },
  });
}

export interface VictimProblem {
  shortfall: Shortfall;
  candidates: PossibleVictim[];
}

/** Draws hosts until the waiting job needs victims, and can have them. */
export function victimProblem(random: Random, jobCount: number): VictimProblem {
  for (;;) {
    const world = crowdedHost(random, jobCount);
    const bids = new Timelines(world, NOW).possibleBids(world.waiting[0]!);
    if (!Array.isArray(bids)) continue;
    const { timeline, request } = bids[0]!;
    const problem = { shortfall: shortfallOf(request.ask, timeline.settled), candidates: candidatesOn(timeline) };
    if (!fits(request.ask, timeline.settled) && isMetBy(problem.shortfall, problem.candidates)) return problem;
  }
}
