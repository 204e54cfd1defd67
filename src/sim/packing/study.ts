// Several rules over several seeds, and the forms in which that is shown.
import { mean, sumOf } from "../../model/statistics.js";
import { plural } from "../../model/text.js";
import { formatPercent } from "../../model/units.js";
import { formatCsv } from "../../report/csv.js";
import { figure, type Report, table } from "../../report/html.js";
import { meanInterval } from "../../report/interval.js";
import { linePlot } from "../../report/plot.js";
import { type Column, type Field, formatFields, formatTable, inCapitals } from "../../report/table.js";
import type { PackingPolicyFactory } from "./custom-policy.js";
import type { PackingPolicy } from "./policies.js";
import { type PackingResult, type PackingSetup, simulatePacking } from "./simulation.js";

export interface PackingPlan extends Omit<PackingSetup, "policy"> {
  policies: ReadonlyArray<PackingPolicy | PackingPolicyFactory>;
  /** How many seeds, counting up from `seed`. */
  repeat: number;
}

/** Means over the seeds, except for the curve, which is the first seed's. */
export interface PackingPolicyResult extends PackingResult {
  policy: string;
  gpuAllocationBySeed: number[];
}

const CLOSE_UP_FROM = 0.75;

export function studyPacking(plan: PackingPlan, onProgress?: (fraction: number) => void): PackingPolicyResult[] {
  return plan.policies.map((choice, at) => {
    const made = Array.from({ length: plan.repeat }, () =>
      typeof choice === "string" ? choice : choice(plan.pods.map(({ models: _, ...pod }) => pod)),
    );
    const runs = made.map((policy, run) =>
      simulatePacking({ ...plan, policy, seed: plan.seed + run }, (done) =>
        onProgress?.((at + (run + done) / plan.repeat) / plan.policies.length),
      ),
    );
    const meanOf = (key: Exclude<keyof PackingResult, "curve">): number => mean(runs.map((run) => run[key]));
    return {
      policy: typeof made[0] === "string" ? made[0] : made[0]!.name,
      gpuAllocation: meanOf("gpuAllocation"),
      cpuAllocation: meanOf("cpuAllocation"),
      memoryAllocation: meanOf("memoryAllocation"),
      offeredPods: meanOf("offeredPods"),
      placedPods: meanOf("placedPods"),
      gpuAllocationBySeed: runs.map((run) => run.gpuAllocation),
      curve: runs[0]!.curve,
    };
  });
}

function columnsOf({ repeat }: PackingPlan): Column<PackingPolicyResult>[] {
  const margin: Column<PackingPolicyResult> = {
    title: "± (95%)",
    value: (row) => formatPercent(meanInterval(row.gpuAllocationBySeed).margin, 2),
  };
  return [
    { title: "Policy", value: (row) => row.policy },
    { title: "GPU allocated", value: (row) => formatPercent(row.gpuAllocation, 2) },
    ...(repeat > 1 ? [margin] : []),
    { title: "CPU allocated", value: (row) => formatPercent(row.cpuAllocation, 1) },
    { title: "Memory allocated", value: (row) => formatPercent(row.memoryAllocation, 1) },
    { title: "Pods placed", value: (row) => Math.round(row.placedPods) },
    { title: "Pods dropped", value: (row) => Math.round(row.offeredPods - row.placedPods) },
  ];
}

function settingsOf({ nodes, pods, load, seed, repeat }: PackingPlan): Field[] {
  const gpus = sumOf(nodes, (node) => node.gpus);
  return [
    ["Cluster", `${plural(nodes.length, "node")} with ${plural(gpus, "GPU")}`],
    ["Demand", `${formatPercent(load)} of the GPUs, drawn from a list of ${plural(pods.length, "pod")}`],
    repeat > 1 ? ["Seeds", `${seed} to ${seed + repeat - 1}`] : ["Seed", seed],
  ];
}

export function packingText(plan: PackingPlan, results: readonly PackingPolicyResult[]): string {
  const columns = inCapitals(columnsOf(plan));
  return `${formatFields(settingsOf(plan))}\n\n${formatTable(columns, results)}`;
}

export function packingCsv(results: readonly PackingPolicyResult[]): string {
  const rows = results.flatMap(({ policy, curve }) => curve.map((point) => ({ policy, ...point })));
  const keys = ["policy", "gpuDemand", "gpuAllocation"] as const;
  return formatCsv(
    keys.map((key) => ({ title: key, value: (row: (typeof rows)[number]) => row[key] })),
    rows,
  );
}

export function packingReport(plan: PackingPlan, results: readonly PackingPolicyResult[]): Report {
  const plotFrom = (leastDemand: number): string =>
    linePlot({
      x: { title: "GPU demand offered, over capacity", percent: true },
      y: { title: "GPU allocated", percent: true },
      series: results.map(({ policy, curve }) => ({
        name: policy,
        points: curve
          .filter(({ gpuDemand }) => gpuDemand >= leastDemand)
          .map(({ gpuDemand, gpuAllocation }) => ({ x: gpuDemand, y: gpuAllocation })),
      })),
    });
  const whole = figure(plotFrom(0), `Allocation as pods arrive, with seed ${plan.seed}. Higher is better.`);
  const closeUp = figure(plotFrom(CLOSE_UP_FROM), "The end of the same run. A curve bends where pods stop fitting.");
  return {
    title: "Packing GPU jobs",
    notes: ["Simulated. Pods are offered one by one and never leave, and one that fits nowhere is dropped."],
    settings: settingsOf(plan),
    sections: [
      { title: "Results", blocks: [table(columnsOf(plan), results)] },
      { title: "Filling the cluster", blocks: plan.load > CLOSE_UP_FROM + 0.1 ? [whole, closeUp] : [whole] },
    ],
  };
}
