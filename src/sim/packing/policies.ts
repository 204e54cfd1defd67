// Placement rules. `fairwarp` is the planner's own; best fit and FGD follow Weng et al., USENIX ATC 2023.

import { leastBy } from "../../model/statistics.js";
import { mixOf, placementRule, type Spot } from "../../schedule/placement.js";
import {
  type Ask,
  addTo,
  askOf,
  CORES,
  demandOf,
  fitsGpu,
  fittingGpus,
  gpuMemoryAt,
  type Room,
} from "../../schedule/room.js";
import type { Machine, Needs } from "../../schedule/snapshot.js";
import { WHOLE_GPU } from "./cluster.js";

export const PACKING_POLICIES = ["fairwarp", "fgd", "best-fit", "first-fit", "random"] as const;
export type PackingPolicy = (typeof PACKING_POLICIES)[number];

/** Where on one node a pod that fits would go, and at what cost. The node with the lowest cost gets it. */
export type NodeRule = (ask: Ask, room: Room) => Spot;

const FGD_COVERAGE = 0.95;
const BEST_FIT_CPU_MILLI = 128_000;
const BEST_FIT_GPU_MILLI = 8 * WHOLE_GPU;

function idleGpuMilli(machine: Machine, room: Room): number {
  let idle = 0;
  for (let gpu = 0; gpu < machine.gpus.length; gpu++) idle += room[gpuMemoryAt(gpu)]!;
  return idle;
}

export function tightestGpus(ask: Ask, room: Room): number[] {
  return fittingGpus(ask, room)
    .sort((first, second) => room[gpuMemoryAt(first)]! - room[gpuMemoryAt(second)]!)
    .slice(0, ask.gpus);
}

function bestFit(machine: Machine): NodeRule {
  return (ask, room) => ({
    gpus: tightestGpus(ask, room),
    // The pod takes the same from every node, so the node with least before has least after.
    cost: room[CORES]! / BEST_FIT_CPU_MILLI + idleGpuMilli(machine, room) / BEST_FIT_GPU_MILLI,
  });
}

/**
 * The authors' simulator scores a node in whole points, on a logistic curve. That matters: near ties all go to the
 * first node, which keeps others whole.
 */
function fgdPoints(growthMilli: number): number {
  return Math.floor(100 / (1 + Math.exp(growthMilli / WHOLE_GPU)) + 1e-9);
}

/** Fragmentation gradient descent: the pod goes where the idle GPU that typical pods could not use grows least. */
function fgd(pods: readonly Needs[]): (machine: Machine) => NodeRule {
  let covered = 0;
  const withoutMemory = pods.map((needs) => ({ ...needs, memoryBytes: 0 }));
  const typical = mixOf(withoutMemory).filter(({ frequency }) => {
    if (covered >= FGD_COVERAGE) return false;
    covered += frequency;
    return true;
  });
  return (machine) => {
    const shapes = typical.map(({ needs, frequency }) => ({ shape: askOf(needs, machine), frequency }));
    const fragmentOf = (room: Room): number => {
      const idle = idleGpuMilli(machine, room);
      let fragment = 0;
      for (const { shape, frequency } of shapes) {
        let usable = 0;
        let count = 0;
        for (let gpu = 0; gpu < machine.gpus.length && shape.gpus > 0 && shape.cores <= room[CORES]!; gpu++) {
          if (!fitsGpu(shape, room, gpu)) continue;
          usable += room[gpuMemoryAt(gpu)]!;
          count++;
        }
        fragment += frequency * (count >= shape.gpus ? idle - usable : idle);
      }
      return fragment;
    };
    return (ask, room) => {
      const distinct = new Map(fittingGpus(ask, room).map((gpu) => [room[gpuMemoryAt(gpu)], [gpu]]));
      const before = fragmentOf(room);
      const spots = (ask.gpus === 1 ? [...distinct.values()] : [tightestGpus(ask, room)]).map((gpus) => {
        const left = [...room];
        addTo(left, demandOf(ask, gpus), -1);
        return { gpus, cost: -fgdPoints((fragmentOf(left) - before) / covered) };
      });
      return leastBy(spots, ({ cost }) => cost);
    };
  };
}

/** Both `fairwarp` and `fgd` are told which kinds of pod are common, but not the order in which they will come. */
export function nodeRules(policy: PackingPolicy, pods: readonly Needs[]): (machine: Machine) => NodeRule {
  switch (policy) {
    case "fairwarp": {
      const placerOn = placementRule(pods);
      return (machine) => {
        const placer = placerOn(machine);
        return (ask, room) => placer.bestSpot(ask, room);
      };
    }
    case "fgd":
      return fgd(pods);
    case "best-fit":
      return bestFit;
    case "first-fit":
    case "random":
      return () => (ask, room) => ({ gpus: tightestGpus(ask, room), cost: 0 });
  }
}
