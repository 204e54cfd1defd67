import { readHistory } from "../src/advise/history.js";
import { readPrices } from "../src/advise/prices.js";
import { replay } from "../src/advise/replay.js";
import { jobKeyOf, type RecordedRun, type RunHistory, setupKey } from "../src/advise/runs.js";
import { Random } from "../src/model/random.js";
import { groupBy, mean } from "../src/model/statistics.js";
import {
  type Recorder,
  recordAugmentation,
  recordHeldOutRows,
  recordNewJobs,
  recordReplay,
  scoreOf,
  timeAdvice,
} from "./support/advise.js";
import type { Benchmark } from "./support/benchmark.js";

/** A real drift: with the size left out of the description, each job's input doubles halfway through the history. */
function withGrowingInputs(record: Recorder, { runs }: RunHistory): void {
  const shuffled = new Random(1).shuffled(runs);
  const hidden = ["huge", "bigdata"].flatMap((size) => shuffled.filter(({ job }) => job.get("datasize") === size));
  const described = hidden.map((run): RecordedRun => {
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
    recordNewJobs(record, "a new workload", history.runs, "workload");
    recordNewJobs(record, "a new input size", history.runs);
    timeAdvice(record, `${history.runs.length} rows`, historyPath!, pricesPath!, [
      "workload=join",
      "framework=spark",
      "datasize=huge",
    ]);
    recordHeldOutRows(record, history.runs);
    recordAugmentation(record, history.runs, ({ type }) => type.name.split(".")[0]!);
    withGrowingInputs(record, history);
  },
};
