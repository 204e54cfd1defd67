import { constants } from "node:os";
import { type Command, Option } from "commander";
import { DEFAULT_BETA, MAX_BETA, MAX_EFFICIENCY, MIN_BETA } from "../../allocate/problem.js";
import { type Experiment, type Runner, runComparison } from "../../compare/comparison.js";
import { gridOf, SWEPT_BETAS, SWEPT_EFFICIENCIES, traceFrontier } from "../../compare/frontier.js";
import { csvOf } from "../../compare/output/csv.js";
import { htmlOf } from "../../compare/output/html.js";
import { jsonOf, type Outcome } from "../../compare/output/outcome.js";
import { surveyCsv, surveyHtml, surveyOutcomeOf, surveyText } from "../../compare/output/survey.js";
import { textOf } from "../../compare/output/text.js";
import { choosePolicies } from "../../compare/policy-choice.js";
import { randomMix } from "../../compare/random-mix.js";
import type { Scenario } from "../../compare/scenario.js";
import { exampleNames, loadScenario } from "../../compare/scenario-file.js";
import { LONGEST_RUN_SECONDS, MOST_WORKLOADS, SHORTEST_RUN_SECONDS } from "../../compare/scenario-schema.js";
import { simulate } from "../../compare/simulate.js";
import { surveyMixes } from "../../compare/survey.js";
import { POLICY_NAMES } from "../../control/policies.js";
import { ENDING_SIGNALS } from "../../host/interruption.js";
import type { CpuControlChoice } from "../../host/processes.js";
import { InputError } from "../../model/errors.js";
import { formatDuration } from "../../model/units.js";
import { checkWritable, writeOutput } from "../../report/files.js";
import { Progress } from "../../report/progress.js";
import { durationFlag, type FlagParser, integerFlag, listFlag, numberFlag } from "../flags.js";
import { printResult } from "../output.js";

const RANDOM = "random";
const SIMULATED_REPEATS = 5;
const MOST_SWEPT_VALUES = 30;

interface CompareOptions {
  policies?: string[];
  live?: boolean;
  seed: number;
  repeat?: number;
  duration?: number;
  beta: number;
  efficiency: number;
  sweep?: boolean;
  sweepBeta?: number[];
  sweepEfficiency?: number[];
  workloads?: number;
  mixes?: number;
  cpuControl?: CpuControlChoice;
  report?: string;
  csv?: string;
  json?: boolean;
}

type Settings = Omit<Experiment, "scenario">;

export function define(command: Command): void {
  const [beta, efficiency] = [numberFlag(MIN_BETA, MAX_BETA), numberFlag(0, MAX_EFFICIENCY)];
  const sweeps = ["sweep", "sweepBeta", "sweepEfficiency"];
  command
    .argument("<scenario>", `a YAML or JSON file, "${RANDOM}", or one of: ${exampleNames().join(", ")}`)
    .option("--policies <list>", `names or paths of policy modules (default: ${POLICY_NAMES.join(",")})`, listFlag)
    .addOption(new Option("--live", "run real processes on this machine, not a simulation").conflicts(sweeps))
    .option("--seed <n>", "the seed of the first run", integerFlag(0, 2 ** 48), 1)
    .option("--repeat <n>", `runs for each policy (default: ${SIMULATED_REPEATS}, or 1 live)`, integerFlag(1, 1000))
    .option("--duration <time>", "the length of a run, in place of the scenario's", durationFlag(1))
    .option("--beta <b>", "how much fairness counts: 1 is proportional, and large is max-min", beta, DEFAULT_BETA)
    .option("--efficiency <e>", "how much the total of all shares counts", efficiency, 0)
    .option("--sweep", "also trace FEA's fairness-efficiency frontier")
    .option("--sweep-beta <list>", `the betas to sweep (default: ${SWEPT_BETAS})`, listOf(beta))
    .option(
      "--sweep-efficiency <list>",
      `the efficiencies to sweep (default: ${SWEPT_EFFICIENCIES})`,
      listOf(efficiency),
    )
    .option("--workloads <n>", "the size of a random mix (default: 2 to 8)", integerFlag(1, MOST_WORKLOADS))
    .addOption(
      new Option("--mixes <n>", "summarise this many random mixes")
        .argParser(integerFlag(1, 10_000))
        .conflicts(["live", "repeat", ...sweeps]),
    )
    .addOption(
      new Option("--cpu-control <how>", "how a live run shares the CPU").choices(["auto", "cgroup", "signals"]),
    )
    .option("--report <file>", "write a self-contained HTML report with plots")
    .option("--csv <file>", "write a row for each run")
    .option("--json", "print JSON")
    .action(compare);
}

function listOf(parse: FlagParser<number>): FlagParser<number[]> {
  return (text) => {
    const values = [...new Set(text.split(",").map(parse))].sort((a, b) => a - b);
    if (values.length > MOST_SWEPT_VALUES) throw new InputError(`A sweep takes at most ${MOST_SWEPT_VALUES} values.`);
    return values;
  };
}

async function compare(name: string, flags: CompareOptions): Promise<void> {
  if (name !== RANDOM && (flags.mixes ?? flags.workloads)) {
    throw new InputError(`--mixes and --workloads are for random mixes. Use "fairwarp compare ${RANDOM}".`);
  }
  if (flags.cpuControl && !flags.live) throw new InputError("--cpu-control is for a live run. Add --live.");
  checkWritable(flags.report);
  checkWritable(flags.csv);
  const scenarioOf = (seed: number): Scenario =>
    lasting(name === RANDOM ? randomMix(seed, flags.workloads) : loadScenario(name, flags.live), flags.duration);
  const scenario = scenarioOf(flags.seed);
  const options = { beta: flags.beta, efficiency: flags.efficiency };
  const policies = await choosePolicies(flags.policies ?? POLICY_NAMES, options);
  const settings = {
    policies,
    options,
    seed: flags.seed,
    repeats: flags.repeat ?? (flags.live ? 1 : SIMULATED_REPEATS),
  };
  if (flags.mixes) return survey(settings, flags.mixes, scenarioOf, flags);

  const outcome = await (flags.live ? live : simulated)({ ...settings, scenario }, flags);
  if (outcome === null) return;
  const isUnwritten = name === RANDOM || scenario.workloads.some(({ phases }) => phases.length === 0);
  printResult(flags, jsonOf(outcome), () => textOf(outcome, isUnwritten));
  if (flags.csv) writeOutput(flags.csv, csvOf(outcome));
  if (flags.report) writeOutput(flags.report, htmlOf(outcome));
}

function lasting(scenario: Scenario, durationSeconds: number = scenario.durationSeconds): Scenario {
  if (durationSeconds < SHORTEST_RUN_SECONDS || durationSeconds > LONGEST_RUN_SECONDS) {
    throw new InputError(
      `--duration must be from ${formatDuration(SHORTEST_RUN_SECONDS)} to ${formatDuration(LONGEST_RUN_SECONDS)}.`,
    );
  }
  const isJudged = scenario.workloads.some(
    ({ startSeconds, stopSeconds }) => startSeconds < durationSeconds && stopSeconds > durationSeconds / 2,
  );
  if (isJudged) return { ...scenario, durationSeconds };
  throw new InputError(
    "No workload runs in the second half of the run, which is what is measured. Change the duration.",
  );
}

async function simulated(experiment: Experiment, flags: CompareOptions): Promise<Outcome> {
  const { scenario, policies, repeats } = experiment;
  const sweeps = flags.sweep || flags.sweepBeta || flags.sweepEfficiency;
  const grid = sweeps ? gridOf(flags.sweepBeta ?? SWEPT_BETAS, flags.sweepEfficiency ?? SWEPT_EFFICIENCIES) : [];
  const progress = new Progress("Simulating", (policies.length + grid.length) * repeats * scenario.durationSeconds);
  const run: Runner = (policy, seed) => simulate(scenario, policy, seed, (seconds) => progress.advance(seconds));
  try {
    const comparison = await runComparison(experiment, run);
    const frontier = sweeps ? await traceFrontier(experiment, grid, run) : null;
    return { experiment, comparison, prediction: null, frontier, notes: [] };
  } finally {
    progress.finish();
  }
}

/** Null when a signal cut it short. */
async function live(experiment: Experiment, flags: CompareOptions): Promise<Outcome | null> {
  const { compareLive } = await import("../../compare/live/compare.js");
  const interruption = new AbortController();
  const interrupt = (signal: NodeJS.Signals): void => {
    process.exitCode = 128 + constants.signals[signal];
    interruption.abort();
  };
  for (const signal of ENDING_SIGNALS) process.on(signal, interrupt);
  try {
    return await compareLive(experiment, flags.cpuControl ?? "auto", interruption.signal);
  } catch (error) {
    if (interruption.signal.aborted) return null;
    throw error;
  } finally {
    for (const signal of ENDING_SIGNALS) process.off(signal, interrupt);
  }
}

async function survey(
  settings: Settings,
  count: number,
  mixOf: (seed: number) => Scenario,
  flags: CompareOptions,
): Promise<void> {
  const progress = new Progress("Simulating", count * settings.policies.length * mixOf(settings.seed).durationSeconds);
  const mixes = await surveyMixes(settings, count, mixOf, (seconds) => progress.advance(seconds)).finally(() =>
    progress.finish(),
  );
  const outcome = surveyOutcomeOf(mixes, settings.options);
  printResult(flags, outcome, surveyText);
  if (flags.csv) writeOutput(flags.csv, surveyCsv(mixes));
  if (flags.report) writeOutput(flags.report, surveyHtml(outcome));
}
