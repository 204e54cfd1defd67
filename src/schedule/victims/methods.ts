import type { PreemptionSettings } from "../settings.js";
import type { PlacedJob } from "../snapshot.js";
import { exhaustiveChoice, type GreedyKey, greedyChoice } from "./baselines.js";
import { bestOfFirstK } from "./best-kff.js";
import { rankerOf } from "./objectives.js";
import { isMetBy, type PossibleVictim, type Shortfall, type VictimChoice } from "./shortfall.js";

/**
 * With more candidates than this, exhaustive search runs as Best-KFF with an unlimited k, which gives the same answer
 * and prunes.
 */
const MOST_ENUMERATED = 20;

export interface VictimMethod {
  /** Null when not even all the candidates together would do. */
  choose(shortfall: Shortfall, candidates: readonly PossibleVictim[]): VictimChoice | null;
  /** Between machines: negative when the first choice is better. A tie goes to the earlier machine. */
  compare(first: VictimChoice, second: VictimChoice): number;
}

/** Given the jobs that could be taken and how much of each resource is missing, says each one's turn: lowest first. */
export type VictimOrder = (candidates: readonly PlacedJob[], missing: readonly number[]) => (job: PlacedJob) => number;

export interface VictimSettings extends PreemptionSettings {
  /** From a simulation's policy module, which then chooses in the method's place. */
  victimOrder?: VictimOrder;
}

function oldestStart({ victims }: VictimChoice): number {
  return Math.min(...victims.map(({ job }) => job.startedAtSeconds));
}

export function victimMethod({ method, k, ranking, victimOrder }: VictimSettings): VictimMethod {
  const ranker = rankerOf(ranking);
  const byRanking = (first: VictimChoice, second: VictimChoice): number => ranker.compare(first.cost, second.cost);
  const greedy = (keyOf: GreedyKey, totalOf: (choice: VictimChoice) => number): VictimMethod => ({
    choose: (shortfall, candidates) => greedyChoice(shortfall, candidates, ranker, keyOf),
    compare: (first, second) => totalOf(first) - totalOf(second),
  });
  if (victimOrder) {
    const choose: VictimMethod["choose"] = (shortfall, candidates) => {
      const turnOf = victimOrder(
        candidates.map(({ job }) => job),
        shortfall.missing,
      );
      return greedyChoice(shortfall, candidates, ranker, ({ job }) => turnOf(job));
    };
    return { choose, compare: byRanking };
  }
  switch (method) {
    case "best-kff":
      return { choose: (shortfall, candidates) => bestOfFirstK(shortfall, candidates, ranker, k), compare: byRanking };
    case "exhaustive":
      return {
        choose: (shortfall, candidates) => {
          if (!isMetBy(shortfall, candidates)) return null;
          return candidates.length > MOST_ENUMERATED
            ? bestOfFirstK(shortfall, candidates, ranker, Infinity)
            : exhaustiveChoice(shortfall, candidates, ranker);
        },
        compare: byRanking,
      };
    case "first-fit":
      return greedy(
        ({ job }) => job.startedAtSeconds,
        () => 0,
      );
    case "youngest-first":
      return greedy(
        ({ job }) => -job.startedAtSeconds,
        (choice) => -oldestStart(choice),
      );
    case "fewest-victims":
      return greedy(
        ({ cost }, gain) => -gain + cost.stoppedShare * 1e-6,
        ({ cost }) => cost.preemptions,
      );
    case "least-overhead":
      return greedy(
        ({ cost }) => cost.preemptionSeconds,
        ({ cost }) => cost.preemptionSeconds,
      );
    case "none":
      return { choose: () => null, compare: () => 0 };
  }
}
