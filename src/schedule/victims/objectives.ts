// What a choice of victims costs, and which of two is better.
import { InputError } from "../../model/errors.js";
import { quoted } from "../../model/text.js";
import { MINUTE_SECONDS } from "../../model/units.js";
import { OBJECTIVES, type Objective, type Ranking, type SwapSpeeds } from "../settings.js";
import type { Machine, PlacedJob, QueueJob } from "../snapshot.js";

/** No figure falls when a victim is added, which is what lets a search prune. */
export interface Cost {
  preemptions: number;
  /** Time spent suspending and resuming, or work that is thrown away. */
  preemptionSeconds: number;
  /** The fraction of the machine that stops working. */
  stoppedShare: number;
  /** The wait for the room is these two together: suspensions take turns, while graces run side by side. */
  suspendSeconds: number;
  graceSeconds: number;
  energyJoules: number;
  highestPriority: number;
}

export const NO_COST: Cost = {
  preemptions: 0,
  preemptionSeconds: 0,
  stoppedShare: 0,
  suspendSeconds: 0,
  graceSeconds: 0,
  energyJoules: 0,
  highestPriority: -Infinity,
};

/** Nominal draws. They only weigh one victim against another. */
export const CORE_WATTS = 10;
export const GPU_WATTS = 250;

/** How much of each objective counts as one in a weighted sum. */
const UNITS: Record<Objective, number> = {
  preemptions: 1,
  "preemption-time": 10 * MINUTE_SECONDS,
  utilization: 0.25,
  wait: 10 * MINUTE_SECONDS,
  energy: 3.6e6,
};

/** Sums of the same figures in another order differ by rounding, and must still tie. */
export const TIE = 1e-9;

function swappedBytes({ needs }: QueueJob): number {
  return needs.memoryBytes + needs.gpus * needs.gpuMemoryBytes;
}

export function suspendSeconds(job: QueueJob, swap: SwapSpeeds | null): number {
  return swap && job.preempt === "suspend" ? swappedBytes(job) / swap.suspendBytesPerSecond : 0;
}

export function resumeSeconds(job: QueueJob, swap: SwapSpeeds | null): number {
  return swap && job.preempt === "suspend" ? swappedBytes(job) / swap.resumeBytesPerSecond : 0;
}

export function costOfPreempting(job: PlacedJob, machine: Machine, swap: SwapSpeeds | null, nowSeconds: number): Cost {
  const { needs } = job;
  const workSeconds = job.ranSeconds + (job.state === "running" ? Math.max(0, nowSeconds - job.startedAtSeconds) : 0);
  // Whole minutes, so that a difference of seconds does not outweigh a difference of priority.
  const lostSeconds = Math.floor(workSeconds / MINUTE_SECONDS) * MINUTE_SECONDS;
  const keepsWork = job.preempt === "suspend";
  const preemptionSeconds = keepsWork ? suspendSeconds(job, swap) + resumeSeconds(job, swap) : lostSeconds;
  return {
    preemptions: 1,
    preemptionSeconds,
    stoppedShare: Math.max(
      1 / Math.max(1, machine.slots),
      needs.cores / machine.cores,
      needs.memoryBytes / Math.max(1, machine.memoryBytes),
      needs.gpus / Math.max(1, machine.gpus.length),
    ),
    suspendSeconds: suspendSeconds(job, swap),
    graceSeconds: keepsWork ? 0 : job.graceSeconds,
    energyJoules: preemptionSeconds * (Math.max(1, needs.cores) * CORE_WATTS + needs.gpus * GPU_WATTS),
    highestPriority: job.priority,
  };
}

export function addCosts(first: Cost, second: Cost): Cost {
  return {
    preemptions: first.preemptions + second.preemptions,
    preemptionSeconds: first.preemptionSeconds + second.preemptionSeconds,
    stoppedShare: first.stoppedShare + second.stoppedShare,
    suspendSeconds: first.suspendSeconds + second.suspendSeconds,
    graceSeconds: Math.max(first.graceSeconds, second.graceSeconds),
    energyJoules: first.energyJoules + second.energyJoules,
    highestPriority: Math.max(first.highestPriority, second.highestPriority),
  };
}

function weightedSum(weights: Partial<Record<Objective, number>>): (cost: Cost) => number {
  const [count, time, share, wait, energy] = OBJECTIVES.map((name) => (weights[name] ?? 0) / UNITS[name]);
  return (cost) =>
    count! * cost.preemptions +
    time! * cost.preemptionSeconds +
    share! * cost.stoppedShare +
    wait! * (cost.suspendSeconds + cost.graceSeconds) +
    energy! * cost.energyJoules;
}

export interface Ranker {
  /** The weighted sum, or the first objective of an order. */
  price(cost: Cost): number;
  /** Negative when the first is better. Where the objectives tie, the victims of lower priority go. */
  compare(first: Cost, second: Cost): number;
}

export function rankerOf(ranking: Ranking): Ranker {
  const criteria =
    "weights" in ranking ? [weightedSum(ranking.weights)] : ranking.order.map((name) => weightedSum({ [name]: 1 }));
  return {
    price: criteria[0]!,
    compare: (first, second) => {
      for (const criterion of criteria) {
        const difference = criterion(first) - criterion(second);
        if (Math.abs(difference) > TIE) return difference;
      }
      return first.highestPriority - second.highestPriority;
    },
  };
}

function parseObjective(text: string): Objective {
  const name = text.trim().toLowerCase().replace("utilisation", "utilization").replace(/[_ ]/g, "-");
  const objective = OBJECTIVES.find((known) => known === name);
  if (!objective) throw new InputError(`${quoted(text)} is not an objective. Choose from ${OBJECTIVES.join(", ")}.`);
  return objective;
}

function parseWeight(text: string): number {
  const weight = text.trim() === "" ? Number.NaN : Number(text);
  if (weight >= 0 && weight <= 1e6) return weight;
  throw new InputError(`${quoted(text)} is not a weight. Give a number from 0 to 1000000.`);
}

/** Reads an order, such as "preemptions,wait", or weights, such as "preemptions=2,wait=1". */
export function parseRanking(text: string): Ranking {
  const items = text.split(",").map((item) => item.split("="));
  const names = items.map(([name]) => parseObjective(name!));
  if (new Set(names).size < names.length) throw new InputError(`${quoted(text)} names an objective twice.`);
  if (items.every((item) => item.length === 1)) return { order: names };
  if (items.some((item) => item.length !== 2)) {
    throw new InputError(`${quoted(text)} mixes an order with weights. Give every objective one weight, or none.`);
  }
  const weights = items.map(([, weight]) => parseWeight(weight!));
  if (weights.every((weight) => weight === 0)) throw new InputError("At least one objective needs a weight above 0.");
  return { weights: Object.fromEntries(names.map((name, at) => [name, weights[at]])) };
}
