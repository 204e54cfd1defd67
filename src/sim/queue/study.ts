// One log replayed under several policies and several values of k, with one seed of reservations or many.
import { type Interval, meanInterval } from "../../report/interval.js";
import {
  DEFAULT_QUEUE_SETTINGS,
  PREEMPTION_METHODS,
  type PreemptionSettings,
  type Ranking,
} from "../../schedule/settings.js";
import type { QueuePolicy, QueuePolicyFactory } from "./custom-policy.js";
import type { QueueResult } from "./ledger.js";
import { isPlain, replayPlain } from "./plain/replay.js";
import { replay } from "./replay.js";
import type { QueueScenario } from "./scenario.js";

export const QUEUE_METHODS = [...PREEMPTION_METHODS, "easy-backfill"] as const;
export type QueueMethod = (typeof QUEUE_METHODS)[number];

export interface QueuePolicies {
  methods: ReadonlyArray<QueueMethod | QueuePolicyFactory>;
  ks: readonly number[];
  ranking: Ranking;
}

export interface QueueRun extends QueueResult {
  /** A built-in method, or the name of a policy module. */
  preemption: string;
  /** Null for the methods that have none. */
  k: number | "unlimited" | null;
}

const SUMMARISED = [
  "utilization",
  "reservationWaitSeconds",
  "preemptions",
  "preemptionSeconds",
  "energyKwh",
  "meanWaitSeconds",
  "meanSlowdown",
] as const;
export type Summarised = (typeof SUMMARISED)[number];

/** One method over all the seeds. */
export interface QueueSummary extends Pick<QueueRun, "preemption" | "k"> {
  intervals: Record<Summarised, Interval>;
  /**
   * Each figure over that of the last method, less 1, paired by seed. It is NaN if the last method's figure is 0 on any
   * seed, since the seeds that remain would not be a fair sample.
   */
  changes: Record<Summarised, Interval>;
}

/** EASY backfill: first come, first served, with room held for the first job that waits, and no preemption. */
function asEasyBackfill(scenario: QueueScenario): QueueScenario {
  const jobs = scenario.jobs.map((entry) => ({ ...entry, job: { ...entry.job, user: "" } }));
  return { ...scenario, jobs, settings: { ...scenario.settings, holdDepth: 1 } };
}

function replayed(
  scenario: QueueScenario,
  preemption: PreemptionSettings,
  custom: QueuePolicy | undefined,
  onEnded: (endedJobs: number) => void,
): QueueResult {
  if (!custom?.order && isPlain(scenario)) return replayPlain(scenario, onEnded);
  return replay(scenario, preemption, ({ endedJobs }) => onEnded(endedJobs), custom);
}

export function studyQueue(
  scenario: QueueScenario,
  { methods, ks, ranking }: QueuePolicies,
  onProgress?: (fraction: number) => void,
): QueueRun[] {
  const usual = DEFAULT_QUEUE_SETTINGS.preemption;
  const variants = methods.flatMap((method) => (method === "best-kff" ? ks : [usual.k]).map((k) => ({ method, k })));
  return variants.map(({ method, k }, at): QueueRun => {
    const onEnded = (endedJobs: number): void =>
      onProgress?.((at + endedJobs / scenario.jobs.length) / variants.length);
    if (typeof method === "function") {
      const custom = method();
      return { preemption: custom.name, k: null, ...replayed(scenario, { ...usual, ranking }, custom, onEnded) };
    }
    const result =
      method === "easy-backfill"
        ? replayed(asEasyBackfill(scenario), { method: "none", k, ranking }, undefined, onEnded)
        : replayed(scenario, { method, k, ranking }, undefined, onEnded);
    return { preemption: method, k: method !== "best-kff" ? null : k === Infinity ? "unlimited" : k, ...result };
  });
}

export function summarizeSeeds(bySeed: ReadonlyArray<readonly QueueRun[]>): QueueSummary[] {
  const intervalsOf = (valuesOf: (key: Summarised) => number[]): Record<Summarised, Interval> =>
    Object.fromEntries(SUMMARISED.map((key) => [key, meanInterval(valuesOf(key))])) as Record<Summarised, Interval>;
  return bySeed[0]!.map(({ preemption, k }, at) => ({
    preemption,
    k,
    intervals: intervalsOf((key) => bySeed.map((runs) => runs[at]![key])),
    changes: intervalsOf((key) => {
      const changes = bySeed.map((runs) => runs[at]![key] / runs.at(-1)![key] - 1);
      return changes.every(Number.isFinite) ? changes : [];
    }),
  }));
}
