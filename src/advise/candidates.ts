import { groupBy } from "../model/statistics.js";
import { thinned } from "./learn/algebra.js";
import type { Space } from "./predict/law.js";
import { distinctSetups, type InstanceType, type RecordedRun, type Setup } from "./runs.js";

/** What an estimate rests on: runs on this very setup, runs on its type, or only the type's specifications. */
export type Basis = "history" | "new-count" | "augmented";

export interface CandidateSetup extends Setup {
  basis: Basis;
}

const MAX_UNTRIED = 600;
const MAX_COUNTS_PER_TYPE = 6;

/**
 * Every setup in the history, and then each priced type at the counts that keep its total size within the history's
 * range. A type that no such count suits is offered at the nearest one.
 */
export function candidatesFor(
  runs: readonly RecordedRun[],
  types: readonly InstanceType[],
  space: Space,
): CandidateSetup[] {
  const tried = distinctSetups(runs);
  const triedByType = groupBy(tried, ({ type }) => type.name);
  const totals = tried.map(({ type, count }) => count * space.unitsOf(type)).filter((total) => total > 0);
  const [low, high] = [Math.min(...totals), Math.max(...totals)];
  const counts = tried.map(({ count }) => count);
  const allCounts = [...new Set([1, 2, ...counts])]
    .filter((count) => count <= Math.max(...counts))
    .sort((a, b) => a - b);
  const usable = types.filter((type) => space.unitsOf(type) > 0);
  const countsPerType = Math.max(1, Math.min(MAX_COUNTS_PER_TYPE, Math.floor(MAX_UNTRIED / usable.length)));

  const untried = usable.flatMap((type): CandidateSetup[] => {
    const own = triedByType.get(type.name);
    const excess = (count: number): number =>
      Math.max(1, low / (count * space.unitsOf(type)), (count * space.unitsOf(type)) / high);
    const least = Math.min(...allCounts.map(excess));
    const fitting = allCounts.filter(
      (count) => excess(count) === least && !own?.some((setup) => setup.count === count),
    );
    return thinned(fitting, countsPerType).map((count) => ({ type, count, basis: own ? "new-count" : "augmented" }));
  });
  return [...tried.map((setup): CandidateSetup => ({ ...setup, basis: "history" })), ...untried];
}
