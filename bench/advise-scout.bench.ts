import { Advisor } from "../src/advise/advisor.js";
import { readHistory } from "../src/advise/history.js";
import type { Option } from "../src/advise/options.js";
import { Predictor } from "../src/advise/predict/predictor.js";
import { readPrices } from "../src/advise/prices.js";
import { costUsd, type History, type Run, setupKey } from "../src/advise/runs.js";
import { Random } from "../src/model/random.js";
import { groupBy, mean } from "../src/model/statistics.js";
import { adviceFrom, covered, errorOnRemoved, runOn } from "./support/advise.js";
import type { Benchmark, Figure } from "./support/benchmark.js";

type Recorder = (figure: Figure) => void;

const TRIALS = 3;
const COVERAGE = { unit: "of runs", atLeast: 0.7, atMost: 0.9 };

/** Cost over the job's cheapest. A failed run scores as its dearest. */
function scoreOf(own: Run[], chosen: Run): number {
  const costs = own.filter(({ completed }) => completed).map((run) => costUsd(run, run.seconds));
  return (chosen.completed ? costUsd(chosen, chosen.seconds) : Math.max(...costs)) / Math.min(...costs);
}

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

function unseen(record: Recorder, history: History, jobs: Run[][]): void {
  const [before, after]: [Option[][], Option[][]] = [[], []];
  const hitsAfter: number[] = [];
  for (const own of jobs) {
    const { job } = own[0]!;
    const others = history.runs.filter((run) => run.job.get("workload") !== job.get("workload"));
    const trials: Run[] = [];
    let advice = adviceFrom(history, others, job);
    before.push(advice.options);
    while (trials.length < TRIALS) {
      trials.push(runOn(own, advice.nextTrial!)!);
      advice = adviceFrom(history, [...others, ...trials], job);
    }
    after.push(advice.options);
    const untried = own.filter((run) => !trials.includes(run));
    hitsAfter.push(...covered(advice.options, untried));
  }
  recordChoices(record, "unseen workload, no trials", jobs, before);
  const hitsBefore = before.flatMap((options, at) => covered(options, jobs[at]!));
  record({ name: "coverage, unseen workload, no trials", value: mean(hitsBefore), ...COVERAGE });
  recordChoices(record, "unseen workload, three trials", jobs, after, 1.35);
  record({ name: "coverage, unseen workload, three trials", value: mean(hitsAfter), ...COVERAGE });
}

function heldOutRows(record: Recorder, { runs }: History): void {
  const shuffled = new Random(1).shuffled(runs);
  const hits = [0, 1, 2, 3, 4].flatMap((fold) => {
    const heldOut = shuffled.filter((_, at) => at % 5 === fold);
    const kept = runs.filter((run) => !heldOut.includes(run));
    const advisor = new Advisor(new Predictor(kept), kept);
    const candidates = advisor.candidates([]);
    return [...groupBy(heldOut, ({ job }) => job)].flatMap(([job, own]) =>
      covered(advisor.rank({ jobs: [job] }, candidates).options, own),
    );
  });
  record({ name: "coverage, a fifth of the rows held out", value: mean(hits), ...COVERAGE });
}

function withoutFamilies(record: Recorder, { runs }: History): void {
  const familyOf = (run: Run): string => run.type.name.split(".")[0]!;
  for (const family of new Set(runs.map(familyOf))) {
    const { plain, augmented, coverage } = errorOnRemoved(runs, (run) => familyOf(run) === family);
    record({ name: `error on ${family}, without augmentation`, value: 100 * plain, unit: "%" });
    record({
      name: `error on ${family}, with it`,
      value: 100 * augmented,
      unit: "%",
      atMost: Number((100 * plain).toFixed(2)),
    });
    record({ name: `coverage on ${family}`, value: coverage, unit: "of runs" });
  }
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
    withoutFamilies(record, history);
    heldOutRows(record, history);
    withOtherSize(record, history, jobs);
    unseen(record, history, jobs);
  },
};
