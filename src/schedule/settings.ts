import { DAY_SECONDS, HOUR_SECONDS, MINUTE_SECONDS } from "../model/units.js";

export const PREEMPTION_METHODS = [
  "best-kff",
  "first-fit",
  "youngest-first",
  "fewest-victims",
  "least-overhead",
  "exhaustive",
  "none",
] as const;
export type PreemptionMethod = (typeof PREEMPTION_METHODS)[number];

export const OBJECTIVES = ["preemptions", "preemption-time", "utilization", "wait", "energy"] as const;
export type Objective = (typeof OBJECTIVES)[number];

/** Either a strict order, in which a later objective only breaks ties, or a weighted sum. */
export type Ranking = { order: readonly Objective[] } | { weights: Partial<Record<Objective, number>> };

export interface PreemptionSettings {
  method: PreemptionMethod;
  /** How many choices Best-KFF finds on each machine. Infinity gives the result of exhaustive search. */
  k: number;
  ranking: Ranking;
}

/** Suspension that writes a job's memory out, one job at a time on each machine, as with virtual machines. */
export interface SwapSpeeds {
  suspendBytesPerSecond: number;
  resumeBytesPerSecond: number;
}

export interface QueueSettings {
  preemption: PreemptionSettings;
  /** Null on a real host, where suspending is immediate and frees no memory. */
  swap: SwapSpeeds | null;
  /** How many blocked jobs have room held for them. */
  holdDepth: number;
  /** The longest time limit with which a job may borrow held room when nobody knows when that will be needed. */
  blindBackfillSeconds: number;
  /** After this wait, a large job goes ahead of smaller ones of its priority, whatever its user's recent use. */
  patienceSeconds: number;
  /** How long a repeat victim is safe after it returns, and the first delay before a requeued one returns. */
  thrashGuardSeconds: number;
}

export const DEFAULT_QUEUE_SETTINGS: QueueSettings = {
  preemption: {
    method: "best-kff",
    k: 8,
    // Three of the other objectives grow with a victim's size, and at equal weights would favour many small victims.
    ranking: { weights: { preemptions: 4, "preemption-time": 1, utilization: 1, wait: 1, energy: 1 } },
  },
  swap: null,
  holdDepth: 4,
  blindBackfillSeconds: HOUR_SECONDS,
  patienceSeconds: DAY_SECONDS,
  thrashGuardSeconds: MINUTE_SECONDS,
};
