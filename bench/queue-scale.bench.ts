import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Random } from "../src/model/random.js";
import { sumOf } from "../src/model/statistics.js";
import { HOUR_SECONDS } from "../src/model/units.js";
import type { Benchmark } from "./support/benchmark.js";
import { timedSimulation } from "./support/simulations.js";

const USERS: number = 200;
const BURST_JOBS: number = 50;

/** An SWF log of mostly narrow jobs that come in bursts, sized so that about `running` of them fill the machine. */
function logOf(jobCount: number, running: number, load: number): string {
  const random = new Random(1);
  const jobs = Array.from({ length: jobCount }, () => ({
    seconds: Math.round(random.logBetween(60, 16 * HOUR_SECONDS)),
    cores: random.chance(0.02) ? 64 : 2 ** random.below(4),
  }));
  const coreSeconds = sumOf(jobs, ({ seconds, cores }) => seconds * cores);
  const machineCores = Math.round((running * coreSeconds) / sumOf(jobs, ({ seconds }) => seconds));
  const gapSeconds = coreSeconds / (load * machineCores * jobCount);
  let [clockSeconds, user] = [0, 0];
  const lines = jobs.map(({ seconds, cores }, at) => {
    if (random.chance(1 / BURST_JOBS)) {
      clockSeconds += random.exponential((BURST_JOBS * gapSeconds) / 2);
      user = Math.floor(USERS * random.next() ** 2);
    }
    clockSeconds += random.exponential(gapSeconds / 2);
    const limit = Math.ceil(seconds * random.between(1, 3));
    return `${at + 1} ${Math.round(clockSeconds)} -1 ${seconds} ${cores} -1 -1 ${cores} ${limit} -1 1 ${user} 1 -1 -1 -1 -1 -1`;
  });
  return [`; MaxProcs: ${machineCores}`, ...lines].join("\n");
}

export const benchmark: Benchmark = {
  about: "the CPU time of replaying made-up logs, as the number of running jobs grows (simulated)",
  run(record): void {
    const folder = mkdtempSync(join(tmpdir(), "fairwarp-queue-"));
    const secondsFor = (
      jobCount: number,
      running: number,
      load: number,
      atMost?: number,
      ...flags: string[]
    ): number => {
      const path = join(folder, "log.swf");
      writeFileSync(path, logOf(jobCount, running, load));
      const { cpuSeconds, result } = timedSimulation<{ meanWaitSeconds: number }>(["queue", "--trace", path, ...flags]);
      const name = [`${jobCount} jobs, ${running} running, load ${load}`, ...flags].join(" ");
      record({
        name,
        value: cpuSeconds,
        unit: `s of CPU, with a mean wait of ${Math.round(result.meanWaitSeconds)} s`,
        atMost,
      });
      return cpuSeconds;
    };
    try {
      for (const load of [0.7, 0.98]) {
        const [few, many] = [secondsFor(40_000, 400, load), secondsFor(200_000, 2000, load, 60)];
        record({
          name: `five times the jobs and the running jobs, load ${load}`,
          value: many / few,
          unit: "times as long",
          atMost: 7,
        });
      }
      const [few, many] = [80, 400].map((running) =>
        secondsFor(10_000, running, 0.7, undefined, "--reservations", "0.2"),
      );
      record({
        name: "five times the running jobs, with reservations",
        value: many! / few!,
        unit: "times as long",
        atMost: 7,
      });
    } finally {
      rmSync(folder, { recursive: true });
    }
  },
};
