import { readHistory } from "../src/advise/history.js";
import type { Option } from "../src/advise/options.js";
import { Predictor } from "../src/advise/predict/predictor.js";
import { readPrices } from "../src/advise/prices.js";
import { replay } from "../src/advise/replay.js";
import { type History, jobKeyOf, type Run, setupKey } from "../src/advise/runs.js";
import { Random } from "../src/model/random.js";
import { groupBy, mean } from "../src/model/statistics.js";
import {
  adviceFrom,
  COVERAGE,
  covered,
  type Recorder,
  recordAugmentation,
  recordHeldOutRows,
  recordReplay,
  runOn,
  scoreOf,
  timeAdvice,
} from "./support/advise.js";
import type { Benchmark } from "./support/benchmark.js";

const TRIALS = 3;

function recordChoices(record: Recorder, name: string, jobs: Run[][], answers: Option[][], atMost?: number): void {
  const scores = jobs.map((own, at) => scoreOf(own, runOn(own, answers[at]![0]!)!));
  record({ name: `cost, ${name}`, value: mean(scores), unit: "x the cheapest", atMost });
  record({ name: `worst job, ${name}`, value: Math.max(...scores), unit: "x the cheapest" });
}

function withOtherSize(record: Recorder, history: History, jobs: Run[][]): void {
  const answers = jobs.map((own) => {
    const others = history.runs.filter((run) => !own.includes(run));
    return adviceFrom(history, others, own[0]!.job).options;
  });
  recordChoices(record, "other input size known", jobs, answers, 1.5);
  const hits = answers.flatMap((options, at) => covered(options, jobs[at]!));
  record({ name: "coverage, other input size known", value: mean(hits), ...COVERAGE });
}

/** Trials are picked by a model of the other workloads, as a stored model would. The last answer is trained afresh. */
function unseen(record: Recorder, history: History, jobs: Run[][]): void {
  const [before, after]: [Option[][], Option[][]] = [[], []];
  const hitsAfter: number[] = [];
  const predictors = new Map<string, Predictor>();
  for (const own of jobs) {
    const { job } = own[0]!;
    const workload = job.get("workload")!;
    const others = history.runs.filter((run) => run.job.get("workload") !== workload);
    if (!predictors.has(workload)) predictors.set(workload, new Predictor(others));
    const trials: Run[] = [];
    while (trials.length < TRIALS) {
      const advice = adviceFrom(history, [...others, ...trials], job, predictors.get(workload));
      if (trials.length === 0) before.push(advice.options);
      trials.push(runOn(own, advice.nextTrial!)!);
    }
    const { options } = adviceFrom(history, [...others, ...trials], job);
    after.push(options);
    const untried = own.filter((run) => !trials.includes(run));
    hitsAfter.push(...covered(options, untried));
  }
  recordChoices(record, "unseen workload, no trials", jobs, before);
  const hitsBefore = before.flatMap((options, at) => covered(options, jobs[at]!));
  record({ name: "coverage, unseen workload, no trials", value: mean(hitsBefore), ...COVERAGE });
  recordChoices(record, "unseen workload, three trials", jobs, after, 1.35);
  record({ name: "coverage, unseen workload, three trials", value: mean(hitsAfter), ...COVERAGE });
}

/** A real drift: with the size left out of the description, each job's input doubles halfway through the history. */
function withGrowingInputs(record: Recorder, { runs }: History): void {
  const shuffled = new Random(1).shuffled(runs);
  const hidden = ["huge", "bigdata"].flatMap((size) => shuffled.filter(({ job }) => job.get("datasize") === size));
  const described = hidden.map((run): Run => {
    const job = new Map([...run.job].filter(([column]) => column !== "datasize"));
    return { ...run, job, jobKey: jobKeyOf(job) };
  });
  recordReplay(record, "inputs double unannounced", replay(described, { warmUp: 0.5, maxDecisions: 60 }));
}

export const benchmark: Benchmark = {
  about: "the advisor's choices, intervals and augmentation on the Scout runs",
  data: "SCOUT.csv PRICES.csv",
  run(record, [historyPath, pricesPath]): void {
    const history = readHistory(historyPath!, readPrices(pricesPath!));
    if (history.columns.includes("input_bytes")) throw new Error("input_bytes gives away the outcome, and was kept");
    const jobs = [...groupBy(history.runs, ({ jobKey }) => jobKey).values()];
    const fixed = [...groupBy(history.runs, setupKey).values()].map((runs) =>
      mean(jobs.map((own) => scoreOf(own, runs.find((run) => own.includes(run))!))),
    );
    record({ name: "cost, best fixed choice in hindsight", value: Math.min(...fixed), unit: "x the cheapest" });
    unseen(record, history, jobs);
    timeAdvice(record, `${history.runs.length} rows`, historyPath!, pricesPath!, [
      "workload=join",
      "framework=spark",
      "datasize=huge",
    ]);
    withOtherSize(record, history, jobs);
    recordHeldOutRows(record, history.runs);
    recordAugmentation(record, history.runs, ({ type }) => type.name.split(".")[0]!);
    withGrowingInputs(record, history);
  },
};
