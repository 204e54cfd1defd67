import { describe, expect, it } from "vitest";
import { mergeSamples, withBusiestJobs } from "../../src/model/sample.js";
import { openDatabase } from "../../src/store/database.js";
import { MAX_SAMPLES, SampleStore, TIERS } from "../../src/store/samples.js";

const START_MS = Date.parse("2030-03-04T00:00:00Z");
const [HOUR, DAY] = [3600, 86_400];

function job(id: string, cpu: number, rate: number | null = null) {
  const shares = { wanted: { cpu: 1 }, allocated: {}, measured: { cpu } };
  return { id, name: id, user: "u", colour: 0, ...shares, memoryBytes: 100, rate, limit: "satisfied", limitedBy: null };
}

function sample(second: number, used: number, jobs = [job("a", used)]) {
  return {
    at: new Date(START_MS + second * 1000).toISOString(),
    seconds: 1,
    policy: "fea",
    score: used || null,
    bestScore: 1,
    fairness: null,
    gap: 0,
    iterations: 1,
    resources: { cpu: { used, outside: 0, price: 0 } },
    users: [],
    jobs,
  };
}

function history(keepSeconds = 400 * DAY) {
  const database = openDatabase(":memory:");
  let store = new SampleStore(database, keepSeconds);
  let now = 0;
  const at = (second: number) => START_MS + second * 1000;
  return {
    record(seconds: number[], make = (second: number) => sample(second, 0.5)) {
      for (const second of seconds) store.add([make(second)], at(second));
      now = seconds.at(-1)! + 1;
    },
    restart() {
      store = new SampleStore(database, keepSeconds);
    },
    read: (since: number, until: number) =>
      store.read({ sinceMs: at(since), untilMs: at(until), nowMs: at(now) }, (same) => same),
    oldest: (step: number) =>
      (database.prepare("SELECT min(at_ms) FROM samples WHERE step_seconds = ?").pluck().get(step) - START_MS) / 1000,
  };
}

const seconds = (from: number, count: number, every = 1) => Array.from({ length: count }, (_, at) => from + at * every);

describe("merging", () => {
  it("counts a job's absence as no share, but takes its rate only from when it ran", () => {
    const merged = mergeSamples([sample(0, 0.8, [job("a", 0.8, 30)]), { ...sample(1, 0, []), seconds: 3 }], START_MS);
    expect(merged).toMatchObject({ seconds: 4, score: 0.8, resources: { cpu: { used: 0.2 } } });
    expect(merged.jobs).toMatchObject([{ measured: { cpu: 0.2 }, wanted: { cpu: 0.25 }, rate: 30 }]);
  });

  it("keeps the busiest jobs in their order", () => {
    const crowded = sample(0, 1, [job("a", 0.3), job("b", 0.1), job("c", 0.6)]);
    expect(withBusiestJobs(crowded, 2).jobs.map(({ id }) => id)).toEqual(["a", "c"]);
  });
});

describe("the store of samples", () => {
  it("gives a short range second by second", async () => {
    const { record, read } = history();
    record(seconds(0, 30), (second) => sample(second, second / 100));
    const { stepSeconds, samples } = await read(10, 13);
    expect(stepSeconds).toBe(1);
    expect(samples.map(({ resources }) => resources.cpu.used)).toEqual([0.1, 0.11, 0.12]);
  });

  it("counts every second once at any step, across a restart and up to the newest", async () => {
    const { record, restart, read } = history();
    record(seconds(0, 655), (second) => sample(second, 1));
    restart();
    record(seconds(700, 618), (second) => sample(second, 0));
    for (const span of [HOUR, 6 * HOUR, 3 * DAY, 30 * DAY, 3000 * DAY]) {
      const { samples } = await read(1318 - span, 1318);
      const total = mergeSamples(samples, 0);
      expect(samples.length).toBeLessThan(MAX_SAMPLES);
      expect(total.seconds).toBe(655 + 618);
      expect(total.resources.cpu.used).toBeCloseTo(655 / 1273, 3);
    }
  });

  it("gives ten minutes of samples their own times in a range of a year", async () => {
    const { record, read } = history();
    record(seconds(5 * HOUR + 1800, 600));
    const { samples, stepSeconds } = await read(6 * HOUR - 365 * DAY, 6 * HOUR);
    expect(stepSeconds).toBeLessThanOrEqual(10);
    expect(samples[0].at).toBe(sample(5 * HOUR + 1800, 0).at);
    expect(mergeSamples(samples, 0).seconds).toBe(600);
  });

  it("forgets each tier at its age, and answers for the old range from a coarser one", async () => {
    const { record, read, oldest } = history(100 * DAY);
    record(seconds(0, 2 * 120, 12 * HOUR));
    const now = 120 * DAY - 12 * HOUR;
    for (const { stepSeconds, keepSeconds } of TIERS) {
      expect(now - oldest(stepSeconds)).toBeLessThanOrEqual(Math.min(keepSeconds, 100 * DAY));
    }
    expect(now - oldest(HOUR)).toBe(100 * DAY);
    expect(await read(30 * DAY, 30 * DAY + 60)).toMatchObject({ stepSeconds: HOUR, samples: [{ seconds: 1 }] });
  });

  it("stores no more jobs than a tier allows", async () => {
    const { record, read } = history();
    const jobs = seconds(1, 300).map((number) => job(`j${number}`, number / 1e4));
    record([0, 10], (second) => sample(second, 1, jobs));
    expect((await read(0, 1)).samples[0].jobs).toHaveLength(256);
    record([2 * HOUR]);
    expect((await read(0, 1)).samples[0].jobs).toEqual(jobs.slice(-128));
  });
});
