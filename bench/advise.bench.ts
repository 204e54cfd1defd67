import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { readHistory } from "../src/advise/history.js";
import { readPrices } from "../src/advise/prices.js";
import { replay } from "../src/advise/replay.js";
import type { RecordedRun } from "../src/advise/runs.js";
import { Random } from "../src/model/random.js";
import { recordHeldOutRows, recordNewJobs, recordReplay, timeAdvice } from "./support/advise.js";
import type { Benchmark } from "./support/benchmark.js";
import { driftingCsv, historyCsv, PRICES_CSV, randomProgram, randomRuns } from "./support/made-up-cloud.js";
import { iterativeRuns, quirkyRuns } from "./support/odd-cloud.js";

const ROWS = 1242;
/** Not the seed that the advisor was developed on. */
const ODD_SEED = 2;
const DRIFT_SEEDS = [2, 3, 4];

function csvOf(rowCount: number): string {
  const random = new Random(1);
  const programs = Array.from({ length: Math.round(rowCount / 200) }, (_, at) => randomProgram(`p${at}`, random));
  return historyCsv(randomRuns(rowCount, programs, random), random);
}

export const benchmark: Benchmark = {
  about: "the advisor's speed, intervals and retraining on made-up histories",
  run(record): void {
    const folder = mkdtempSync(join(tmpdir(), "fairwarp-advise-"));
    const [historyPath, pricesPath] = [join(folder, "runs.csv"), join(folder, "prices.csv")];
    const runsIn = (csv: string): RecordedRun[] => {
      writeFileSync(historyPath, csv);
      return readHistory(historyPath, readPrices(pricesPath)).runs;
    };
    try {
      writeFileSync(pricesPath, PRICES_CSV);
      const [small, large] = [ROWS, 10 * ROWS].map((rowCount) => {
        writeFileSync(historyPath, csvOf(rowCount));
        return timeAdvice(record, `${rowCount} rows`, historyPath, pricesPath, ["program=p0", "input_gb=30"]);
      });
      record({ name: "ten times the rows and jobs", value: large! / small!, unit: "x the CPU time", atMost: 10 });
      recordHeldOutRows(record, runsIn(csvOf(ROWS)));
      recordNewJobs(record, "programs with quirks", quirkyRuns(ODD_SEED));
      recordNewJobs(record, "an iterative program", iterativeRuns(ODD_SEED));
      const replays = DRIFT_SEEDS.map((seed) => replay(runsIn(driftingCsv(seed)), { warmUp: 0.25, maxDecisions: 60 }));
      recordReplay(record, "drift", ...replays);
    } finally {
      rmSync(folder, { recursive: true });
    }
  },
};
