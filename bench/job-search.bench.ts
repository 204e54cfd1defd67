import { Home } from "../src/host/home.js";
import type { JobRecord } from "../src/jobs/record.js";
import type { Job } from "../src/model/job.js";
import { Random } from "../src/model/random.js";
import { openDatabase } from "../src/store/database.js";
import { JobStore } from "../src/store/jobs.js";
import { Lab } from "../test/support/lab.js";
import type { Benchmark } from "./support/benchmark.js";

const JOB_COUNT = 100_000;
const REPEATS = 20;
const TARGET_MS = 200;
const WORDS = ["train", "evaluate", "sweep", "finetune", "render", "preprocess", "notebook", "build"];
const ALL_STATES = "queued,running,paused,completed,failed,cancelled,timeout,lost";

/** Copies a real job's record under made-up names and users, which is far quicker than running that many. */
function fillHistory(home: Home, completedId: string): void {
  const database = openDatabase(home.database);
  const store = new JobStore(database);
  const [model] = store.named(completedId);
  const random = new Random(1);
  const copies = Array.from({ length: JOB_COUNT - model!.number }, (_, at): JobRecord => {
    const number = model!.number + 1 + at;
    const id = `${store.idPrefix}-${number}`;
    const name = `${WORDS[random.below(WORDS.length)]}-seed${random.below(1000)}-lr${random.below(100)}`;
    const submission = { ...model!.submission, id, number, user: `user${random.below(40)}` };
    return { ...model!, id, number, submission, settings: { ...model!.settings, name } };
  });
  database.transaction(() => store.write(copies))();
  database.close();
}

export const benchmark: Benchmark = {
  about: "searches of 100,000 jobs, sent to a real daemon's port as the monitor sends them",
  async run(record): Promise<void> {
    const lab = await new Lab().serve();
    try {
      await lab.ended(await lab.submit("exit 1", { name: "needle" }));
      const { id } = await lab.ended(await lab.submit("true"));
      await lab.stop();
      fillHistory(new Home(lab.home), id);
      await lab.restart();
      // The first call of fetch loads its library, which is no part of a search.
      await fetch(`${lab.url}/healthz`);

      const searches: Array<[name: string, query: string, count: number]> = [
        ["the oldest job's name", `search=NEEDLE&state=${ALL_STATES}`, 1],
        ["text that no job has", `search=absent&state=${ALL_STATES}`, 0],
        ["a common word", `search=sweep&state=${ALL_STATES}`, 201],
        ["a word among failed jobs", "search=e&state=failed", 1],
        ["no text, ended jobs of one user", "user=user7&state=completed,failed,cancelled,timeout,lost", 201],
        ["no text, all ended jobs", "state=completed,failed,cancelled,timeout,lost", 201],
        ["no text, the oldest page", `state=${ALL_STATES}&before=${id.replace(/\d+$/, "300")}`, 201],
      ];
      for (const [name, query, count] of searches) {
        const timesMs: number[] = [];
        for (let repeat = 0; repeat < REPEATS; repeat++) {
          const startMs = performance.now();
          const jobs = (await (await fetch(`${lab.url}/api/v1/jobs?limit=201&${query}`)).json()) as Job[];
          timesMs.push(performance.now() - startMs);
          if (jobs.length !== count) throw new Error(`${query} found ${jobs.length} jobs, not ${count}.`);
        }
        timesMs.sort((a, b) => a - b);
        const unit = `ms at worst of ${REPEATS}, with a median of ${timesMs[REPEATS / 2]!.toFixed(0)}`;
        record({ name, value: timesMs.at(-1)!, unit, atMost: TARGET_MS });
      }
    } finally {
      await lab.close();
    }
  },
};
