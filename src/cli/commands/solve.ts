import { type Command, Option } from "commander";
import { FloorsError } from "../../allocate/feasibility.js";
import type { Allocation, Problem, Workload, WorkloadAllocation } from "../../allocate/problem.js";
import { MAX_BETA, MAX_EFFICIENCY, MIN_BETA } from "../../allocate/problem.js";
import { readDocument } from "../../input/document.js";
import { problemSchema, type Tuning } from "../../input/problem.js";
import { listNames } from "../../input/spelling.js";
import { sourceNameOf } from "../../input/text.js";
import { SOLVE_POLICIES, type SolveOptions, solve } from "../../library.js";
import { InputError } from "../../model/errors.js";
import { plural } from "../../model/text.js";
import { formatPercent } from "../../model/units.js";
import { type Column, formatFields, formatTable } from "../../report/table.js";
import { numberFlag } from "../flags.js";
import { printResult, printWarning } from "../output.js";

type Flags = SolveOptions & Tuning & { json?: boolean };
type Row = Workload & WorkloadAllocation;

const NEARLY_ALL: number = 1 - 1e-6;
const WORRYING_GAP: number = 0.001;

export function define(command: Command): void {
  command
    .argument("<problem>", "a JSON or YAML file, or - for standard input")
    .addOption(new Option("--policy <name>", "how to allocate").choices(SOLVE_POLICIES).default("fea"))
    .option("--beta <number>", "1 is proportional fairness; larger approaches DRF", numberFlag(MIN_BETA, MAX_BETA))
    .option("--efficiency <number>", "how much total use counts beside fairness", numberFlag(0, MAX_EFFICIENCY))
    .option("--json", "print JSON")
    .action(run);
}

function run(path: string, flags: Flags): void {
  const problem = readDocument(path, problemSchema(flags));
  const allocation = solveFile(sourceNameOf(path), problem, flags);
  warnOfLikelyMistakes(problem);
  if (flags.policy === "fea" && !(allocation.gap <= WORRYING_GAP)) {
    printWarning(
      `The score may be up to ${formatPercent(allocation.gap, 1)} below the best. ` +
        "Try floors that leave more room, weights closer together, or a beta nearer to 1.",
    );
  }
  printResult(flags, allocation, () => describe(problem, allocation));
}

function solveFile(sourceName: string, problem: Problem, { policy }: Flags): Allocation {
  if (problem.workloads.length === 0) {
    throw new InputError(`${sourceName}: workloads is empty. Add one, such as { name: a, demand: { cpu: 1 } }.`);
  }
  try {
    return solve(problem, { policy });
  } catch (error) {
    throw error instanceof FloorsError ? new InputError(`${sourceName}: ${error.message}`) : error;
  }
}

function warnOfLikelyMistakes({ workloads, groups }: Problem): void {
  const idle = workloads.filter(({ demand }) => Object.values(demand).every((amount) => amount === 0));
  if (idle.length > 0) {
    printWarning(`Left out of the score for having no demand: ${listNames(idle.map(({ name }) => name))}.`);
  }
  const named = new Set(workloads.flatMap(({ group }) => group ?? []));
  const unlisted = [...named].filter((group) => groups && !Object.hasOwn(groups, group));
  if (unlisted.length > 0) printWarning(`Given a weight of 1 for not being listed in groups: ${listNames(unlisted)}.`);
}

function measureUse(problem: Problem, rows: readonly Row[]): Map<string, number> {
  const used = new Map(Object.keys(problem.resources).map((name) => [name, 0]));
  for (const { demand, rate } of rows) {
    for (const [name, amount] of Object.entries(demand)) {
      used.set(name, used.get(name)! + (amount * rate) / problem.resources[name]!);
    }
  }
  return used;
}

function heldBy({ rate, minRate = 0, maxRate = Infinity, demand }: Row, used: Map<string, number>): string | null {
  if (rate >= maxRate * NEARLY_ALL) return "maxRate";
  if (minRate > 0 && rate * NEARLY_ALL <= minRate) return "minRate";
  return (
    Object.keys(demand)
      .filter((name) => demand[name]! > 0 && used.get(name)! >= NEARLY_ALL)
      .join(", ") || null
  );
}

function describe(problem: Problem, { score, gap, iterations, prices, workloads }: Allocation): string {
  const rows = workloads.map((allocated, at): Row => ({ ...problem.workloads[at]!, ...allocated }));
  const used = measureUse(problem, rows);
  const groupColumn: Column<Row> = { title: "GROUP", value: (row) => row.group, maxWidth: 24, align: "left" };
  const workloadColumns: Column<Row>[] = [
    { title: "WORKLOAD", value: (row) => row.name, maxWidth: 40, align: "left" },
    ...(rows.some((row) => row.group !== undefined) ? [groupColumn] : []),
    { title: "RATE", value: (row) => row.rate },
    { title: "DOMINANT SHARE", value: (row) => formatPercent(row.dominantShare, 2) },
    { title: "HELD BY", value: (row) => heldBy(row, used), maxWidth: 40 },
  ];
  const resourceColumns: Column<string>[] = [
    { title: "RESOURCE", value: (name) => name, maxWidth: 40, align: "left" },
    { title: "CAPACITY", value: (name) => problem.resources[name] },
    { title: "USED", value: (name) => formatPercent(used.get(name)!, 1) },
    ...(Object.keys(prices).length > 0 ? [{ title: "PRICE", value: (name: string) => prices[name]!.toFixed(4) }] : []),
  ];
  const summary = formatFields([
    ["Score", `${Number(score.toPrecision(6))} at beta ${problem.beta} and efficiency ${problem.efficiency}`],
    ["Gap", `${formatPercent(gap, 4)} from the best possible, after ${plural(iterations, "iteration")}`],
  ]);
  return [formatTable(workloadColumns, rows), formatTable(resourceColumns, [...used.keys()]), summary].join("\n\n");
}
