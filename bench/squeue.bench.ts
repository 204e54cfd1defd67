import { execFileSync } from "node:child_process";
import { userInfo } from "node:os";
import { join } from "node:path";
import { Home } from "../src/host/home.js";
import { newJobs } from "../src/jobs/record.js";
import { DEFAULT_SETTINGS } from "../src/model/job.js";
import { openDatabase } from "../src/store/database.js";
import { JobStore } from "../src/store/jobs.js";
import { SlurmLab } from "../test/slurm/support.js";
import type { Benchmark } from "./support/benchmark.js";
import { inTurns, millisecondsOf } from "./support/timing.js";

const OTHERS_JOBS = 20_000;
const OTHER_USERS = 20;
const OWN_JOBS = 10;
const ROUNDS = 41;

/** Copies one real submission, so that the others' jobs are as the daemon would have made them. */
function queueForOthers(lab: SlurmLab): void {
  const database = openDatabase(new Home(lab.home).database);
  const store = new JobStore(database);
  const { submission } = store.list({ limit: 1 })[0]!;
  const first = store.nextNumber;
  const jobs = Array.from({ length: OTHERS_JOBS }, (_, at) => {
    const own = { id: `${store.idPrefix}-${first + at}`, number: first + at, user: `user${at % OTHER_USERS}` };
    return newJobs({ ...submission, ...own }, [null], { ...DEFAULT_SETTINGS, name: "true" })[0]!;
  });
  database.transaction(() => store.write(jobs))();
  store.nextNumber = first + OTHERS_JOBS;
  database.close();
}

export const benchmark: Benchmark = {
  about: "squeue for one user behind a long queue of others' jobs, against bare Node's start-up",
  async run(record): Promise<void> {
    const lab = await new SlurmLab().open(["--max-running", "1"]);
    try {
      for (let job = 0; job < OWN_JOBS; job++) await lab.submit("exec sleep 600");
      await lab.ok(["stop"]);
      queueForOthers(lab);
      await lab.restart();

      // Variables such as NODE_EXTRA_CA_CERTS would slow bare Node too, and so flatter the ratios.
      const env = { PATH: process.env.PATH, FAIRWARP_HOME: lab.home };
      const output = (program: string, ...words: string[]): string =>
        execFileSync(program, words, { env, encoding: "utf8", maxBuffer: Number.POSITIVE_INFINITY });
      const squeue = (...words: string[]): number =>
        output(join(lab.commands, "squeue"), "-h", ...words).split("\n").length - 1;
      const user = userInfo().username;
      if (squeue("-u", user) !== OWN_JOBS || squeue("-r") !== OWN_JOBS + OTHERS_JOBS)
        throw new Error("squeue missed jobs.");
      const [bareMs, ownMs, withEndedMs] = (await inTurns(ROUNDS, [
        () => millisecondsOf(() => output(process.execPath, "-e", "0")),
        () => millisecondsOf(() => squeue("-u", user)),
        () => millisecondsOf(() => squeue("-u", user, "-t", "all")),
      ])) as [number, number, number];
      record({ name: "bare Node", value: bareMs, unit: "ms" });
      record({ name: "squeue -u USER", value: ownMs / bareMs, unit: "times", atMost: 2 });
      record({ name: "squeue -u USER -t all", value: withEndedMs / bareMs, unit: "times", atMost: 2 });
      record({ name: "squeue for everyone", value: millisecondsOf(squeue), unit: "ms" });
    } finally {
      await lab.close();
    }
  },
};
