import { groupBy } from "../../model/statistics.js";
import { type ScatterPoint, type ScatterSeries, scatterPlot } from "../../report/plot.js";
import type { PolicyResult } from "../comparison.js";
import type { FrontierPoint } from "../frontier.js";

/** Points within this part of the plot's span of each other are drawn as one. */
const CROWDED = 0.025;
/** Differences below this are the simulation's noise, however far the plot is zoomed. */
const LEAST_SPAN = 0.1;

type Place = Pick<FrontierPoint, "totalShare" | "jain">;

function nearnessAmong<Key extends string>(
  places: ReadonlyArray<Record<Key, number>>,
  keys: readonly Key[],
): (first: Record<Key, number>, second: Record<Key, number>) => boolean {
  const toleranceOf = (key: Key): number => {
    const values = places.map((place) => place[key]).filter(Number.isFinite);
    return CROWDED * Math.max(LEAST_SPAN, Math.max(...values) - Math.min(...values));
  };
  const tolerances = keys.map(toleranceOf);
  return (first, second) => keys.every((key, at) => Math.abs(first[key] - second[key]) <= tolerances[at]!);
}

function clusters<T>(items: readonly T[], belongs: (item: T, first: T) => boolean): T[][] {
  const found: T[][] = [];
  for (const item of items) {
    const cluster = found.find(([first]) => belongs(item, first!));
    if (cluster) cluster.push(item);
    else found.push([item]);
  }
  return found;
}

function pointOf({ totalShare, jain }: Place, label?: string): ScatterPoint {
  return { x: totalShare, y: jain, label };
}

/** Settings and policies that land in one place share one mark, and its label names them all. */
export function frontierPlot(frontier: readonly FrontierPoint[], policies: readonly PolicyResult[]): string {
  const others = policies.filter(({ policy }) => policy !== "fea");
  const isNear = nearnessAmong([...frontier, ...others], ["totalShare", "jain"]);
  const byEfficiency = [...groupBy(frontier, (point) => point.efficiency).values()];
  const alike = clusters(byEfficiency, (curve, first) => curve.every((point, at) => isNear(point, first[at]!)));
  const curves = alike.map((same, at): ScatterSeries => {
    const points = clusters(same[0]!, isNear).map(([first, ...rest]) => {
      const betas = rest.length > 0 ? `${first!.beta} to ${rest.at(-1)!.beta}` : first!.beta;
      return pointOf(first!, at === 0 ? `β ${betas}` : undefined);
    });
    return { name: `fea, efficiency ${same.map(([first]) => first!.efficiency).join(", ")}`, joined: true, points };
  });
  const baselines = clusters(others, isNear).map((same) => ({
    name: same.map(({ policy }) => policy).join(", "),
    points: [pointOf(same[0]!)],
  }));
  return scatterPlot({
    x: { title: "Efficiency: the sum of dominant shares" },
    y: { title: "Fairness: Jain's index" },
    series: [...curves, ...baselines],
  });
}

/** Throughput against the worst slowdown. Policies that land in one place share a mark, or one would hide the rest. */
export function tradeOffPlot(policies: readonly PolicyResult[]): string {
  const series = clusters(policies, nearnessAmong(policies, ["throughput", "worstSlowdown"])).map((same) => ({
    name: same.map(({ policy }) => policy).join(", "),
    points: [{ x: same[0]!.throughput, y: same[0]!.worstSlowdown }],
  }));
  return scatterPlot({ x: { title: "Throughput" }, y: { title: "Worst slowdown", min: 1 }, series });
}
