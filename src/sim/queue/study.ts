// One scenario replayed under several methods of preemption, and several values of k.
import { DEFAULT_QUEUE_SETTINGS, type PreemptionMethod, type Ranking } from "../../schedule/settings.js";
import type { QueueResult } from "./ledger.js";
import { replay } from "./replay.js";
import type { Scenario } from "./scenario.js";

export interface QueuePolicies {
  methods: readonly PreemptionMethod[];
  ks: readonly number[];
  ranking: Ranking;
}

export interface QueueRun extends QueueResult {
  preemption: PreemptionMethod;
  /** Null for the methods that have none. */
  k: number | "unlimited" | null;
}

export function studyQueue(
  scenario: Scenario,
  { methods, ks, ranking }: QueuePolicies,
  onProgress?: (fraction: number) => void,
): QueueRun[] {
  const variants = methods.flatMap((method) =>
    (method === "best-kff" ? ks : [DEFAULT_QUEUE_SETTINGS.preemption.k]).map((k) => ({ method, k, ranking })),
  );
  return variants.map((variant, at) => {
    const result = replay(scenario, variant, ({ endedJobs }) =>
      onProgress?.((at + endedJobs / scenario.jobs.length) / variants.length),
    );
    const k = variant.k === Infinity ? "unlimited" : variant.k;
    return { preemption: variant.method, k: variant.method === "best-kff" ? k : null, ...result };
  });
}
