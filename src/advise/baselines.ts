// What a person could do without the advisor, to set beside it.
import { groupBy, leastBy, mean } from "../model/statistics.js";
import { squaredDistance } from "./learn/algebra.js";
import { JobEncoder } from "./predict/features.js";
import { costUsd, type JobDescription, type RecordedRun, setupKey } from "./runs.js";

const TIE = 1e-9;

/** A job's setups, from the cheapest to the dearest by its latest run on each. Those that failed are left out. */
function cheapestFirst(runs: readonly RecordedRun[]): string[] {
  return [...new Map(runs.map((run) => [setupKey(run), run]))]
    .filter(([, run]) => run.completed)
    .sort(([, a], [, b]) => costUsd(a, a.seconds) - costUsd(b, b.seconds))
    .map(([key]) => key);
}

/**
 * The plain nearest neighbour: the setups of the job whose description is nearest, cheapest first. Jobs that are equally
 * near each give a list, so that the order of the file decides nothing. Only `offered` setups are listed.
 */
export function neighboursChoices(
  runs: readonly RecordedRun[],
  job: JobDescription,
  offered: ReadonlySet<string>,
): string[][] {
  const others = [...groupBy(runs, ({ jobKey }) => jobKey).values()]
    .map((own) => ({ job: own[0]!.job, choices: cheapestFirst(own).filter((key) => offered.has(key)) }))
    .filter(({ choices }) => choices.length > 0);
  if (others.length === 0) return [];
  const encoder = new JobEncoder(others.map((other) => other.job));
  const distanceOf = (other: { job: JobDescription }): number =>
    squaredDistance(encoder.encode(job), encoder.encode(other.job));
  const least = distanceOf(leastBy(others, distanceOf));
  return others.filter((other) => distanceOf(other) <= least + TIE).map(({ choices }) => choices);
}

/** The mean cost of trying `count` setups at random and keeping the best. `costs` are in order of how good each looks. */
export function expectedBest(costs: readonly number[], count: number): number {
  if (count <= 1) return mean(costs);
  let noneSoFar = 1;
  let expected = 0;
  for (const [at, cost] of costs.entries()) {
    const chance = Math.min(1, count / (costs.length - at));
    expected += noneSoFar * chance * cost;
    noneSoFar *= 1 - chance;
  }
  return expected;
}
