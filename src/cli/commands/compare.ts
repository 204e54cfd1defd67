import { statSync } from "node:fs";
import { constants } from "node:os";
import { type Command, Option } from "commander";
import { DEFAULT_BETA, MAX_BETA, MAX_EFFICIENCY, MIN_BETA } from "../../allocate/problem.js";
import type { Experiment } from "../../compare/comparison.js";
import { SWEPT_BETAS, SWEPT_EFFICIENCIES } from "../../compare/frontier.js";
import { csvOf } from "../../compare/output/csv.js";
import { htmlOf } from "../../compare/output/html.js";
import { type CompareOutcome, jsonOf } from "../../compare/output/outcome.js";
import { surveyCsv, surveyHtml, surveyOutcomeOf, surveyText } from "../../compare/output/survey.js";
import { textOf } from "../../compare/output/text.js";
import { choosePolicies } from "../../compare/policy-choice.js";
import { PAPER_GAMES, paperMix, randomMix } from "../../compare/random-mix.js";
import { compareSimulated, type Extras, lasting, SIMULATED_REPEATS } from "../../compare/run.js";
import type { Scenario } from "../../compare/scenario.js";
import { exampleNames, loadScenario } from "../../compare/scenario-file.js";
import { MOST_WORKLOADS } from "../../compare/scenario-schema.js";
import { type MixResult, surveyMixes } from "../../compare/survey.js";
import { COMPARED_POLICIES } from "../../control/policies.js";
import { ENDING_SIGNALS } from "../../host/interruption.js";
import type { CpuControlChoice } from "../../host/processes.js";
import { InputError } from "../../model/errors.js";
import { checkWritable, writeOutput } from "../../report/files.js";
import { Progress } from "../../report/progress.js";
import { durationFlag, type FlagParser, integerFlag, listFlag, numberFlag } from "../flags.js";
import { printResult } from "../output.js";

const RANDOM = "random";
const PAPER = "paper";
const PAPER_MIXES = 10;
const PAPER_WORKLOADS = PAPER_GAMES + 6;
const MOST_SWEPT_VALUES = 30;

interface CompareOptions extends Extras {
  policies?: string[];
  live?: boolean;
  seed: number;
  repeat?: number;
  duration?: number;
  beta: number;
  efficiency: number;
  workloads?: number;
  weighted?: boolean;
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
    .argument("<scenario>", `a YAML or JSON file, "${RANDOM}", "${PAPER}", or one of: ${exampleNames().join(", ")}`)
    .option("--policies <list>", `names or paths of policy modules (default: ${COMPARED_POLICIES.join(",")})`, listFlag)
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
    .addOption(
      new Option("--convergence", "also show how the Newton and subgradient solvers converge").conflicts([
        "live",
        "mixes",
      ]),
    )
    .option(
      "--workloads <n>",
      `the size of a random mix (default: 2 to 8), or of ${PAPER}'s largest`,
      integerFlag(1, MOST_WORKLOADS),
    )
    .option("--weighted", "give a quarter of a random mix's workloads twice the weight")
    .addOption(
      new Option("--mixes <n>", `summarise this many random mixes, or for ${PAPER} this many of each size`)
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
  // A file wins over the name, since one called "paper" could be compared before the experiment had that name.
  const isPaper = name === PAPER && !statSync(name, { throwIfNoEntry: false })?.isFile();
  if (isPaper) checkPaperFlags(flags);
  else if (name !== RANDOM && (flags.mixes ?? flags.workloads ?? flags.weighted)) {
    throw new InputError(`--mixes, --workloads and --weighted are for random mixes. Use "fairwarp compare ${RANDOM}".`);
  }
  if (flags.cpuControl && !flags.live) throw new InputError("--cpu-control is for a live run. Add --live.");
  checkWritable(flags.report);
  checkWritable(flags.csv);
  const scenarioOf = (seed: number): Scenario =>
    lasting(
      name === RANDOM ? randomMix(seed, flags.workloads, flags.weighted) : loadScenario(name, flags.live),
      flags.duration,
    );
  const options = { beta: flags.beta, efficiency: flags.efficiency };
  const policies = await choosePolicies(flags.policies ?? COMPARED_POLICIES, options);
  const settings = {
    policies,
    options,
    seed: flags.seed,
    repeats: flags.repeat ?? (flags.live ? 1 : SIMULATED_REPEATS),
  };
  if (isPaper) {
    const series = Array.from(
      { length: (flags.workloads ?? PAPER_WORKLOADS) - PAPER_GAMES + 1 },
      (_, computeCount) => (seed: number) => lasting(paperMix(seed, computeCount), flags.duration),
    );
    return survey(PAPER, settings, flags.mixes ?? PAPER_MIXES, series, flags);
  }
  if (flags.mixes) return survey(RANDOM, settings, flags.mixes, [scenarioOf], flags);

  const scenario = scenarioOf(flags.seed);
  const outcome = await (flags.live ? live : simulated)({ ...settings, scenario }, flags);
  if (outcome === null) return;
  const isUnwritten = name === RANDOM || scenario.workloads.some(({ phases }) => phases.length === 0);
  printResult(flags, jsonOf(outcome), () => textOf(outcome, isUnwritten));
  if (flags.csv) writeOutput(flags.csv, csvOf(outcome));
  if (flags.report) writeOutput(flags.report, htmlOf(outcome));
}

function checkPaperFlags(flags: CompareOptions): void {
  const { live, repeat, sweep, sweepBeta, sweepEfficiency, convergence, weighted, workloads = PAPER_WORKLOADS } = flags;
  if (live ?? repeat ?? sweep ?? sweepBeta ?? sweepEfficiency ?? convergence ?? weighted) {
    throw new InputError(
      `${PAPER} simulates many mixes at equal weights. Leave out --live, --repeat, --sweep, --convergence and --weighted.`,
    );
  }
  if (workloads < PAPER_GAMES)
    throw new InputError(`${PAPER} has ${PAPER_GAMES} games. Give at least that many --workloads.`);
}

function simulated(experiment: Experiment, flags: CompareOptions): Promise<CompareOutcome> {
  const progress = new Progress("Simulating", 1);
  return compareSimulated(experiment, flags, (fraction) => progress.update(fraction)).finally(() => progress.finish());
}

/** Null when a signal cut it short. */
async function live(experiment: Experiment, flags: CompareOptions): Promise<CompareOutcome | null> {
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

/** Runs `count` mixes from each of the series. */
async function survey(
  experiment: typeof RANDOM | typeof PAPER,
  settings: Settings,
  count: number,
  series: ReadonlyArray<(seed: number) => Scenario>,
  flags: CompareOptions,
): Promise<void> {
  const runs = series.length * count * settings.policies.length;
  const progress = new Progress("Simulating", runs * series[0]!(settings.seed).durationSeconds);
  const mixes: MixResult[] = [];
  try {
    for (const mixOf of series) {
      mixes.push(...(await surveyMixes(settings, count, mixOf, (seconds) => progress.advance(seconds))));
    }
  } finally {
    progress.finish();
  }
  const outcome = surveyOutcomeOf(mixes, { experiment, weighted: flags.weighted ?? false, ...settings.options });
  printResult(flags, outcome, surveyText);
  if (flags.csv) writeOutput(flags.csv, surveyCsv(mixes));
  if (flags.report) writeOutput(flags.report, surveyHtml(outcome));
}
