import fc from "fast-check";
import { expect, test } from "vitest";
import { Random } from "../../../src/model/random.js";
import { DAY_SECONDS, GIB, HOUR_SECONDS } from "../../../src/model/units.js";
import { DEFAULT_QUEUE_SETTINGS } from "../../../src/schedule/settings.js";
import { NO_NEEDS } from "../../../src/schedule/snapshot.js";
import { isPlain, replayPlain } from "../../../src/sim/queue/plain/replay.js";
import { replay } from "../../../src/sim/queue/replay.js";
import { scenarioOf } from "../../../src/sim/queue/scenario.js";
import { studyQueue, summarizeSeeds } from "../../../src/sim/queue/study.js";

const { preemption } = DEFAULT_QUEUE_SETTINGS;

function logged(submitSeconds, runSeconds, needs, more = {}) {
  const job = { user: "a", priority: 0, waitSeconds: null, timeLimitSeconds: runSeconds, knowsMemory: false };
  return { ...job, submitSeconds, runSeconds, needs: { ...NO_NEEDS, ...needs }, ...more };
}

function scenario(jobs, options = {}) {
  return scenarioOf(
    { format: "swf", jobs, skippedJobs: 0, cores: null, machines: 1 },
    { seed: 1, cores: 8, ...options },
  );
}

const study = (world, ...methods) => studyQueue(world, { methods, ks: [8], ranking: preemption.ranking });

test("the quick replay gives what the planner does", () => {
  const options = fc.record({
    seed: fc.nat(),
    machines: fc.integer({ min: 1, max: 3 }),
    order: fc.constantFrom("fair-share", "fifo"),
    unlimited: fc.constantFrom(0, 0.3),
  });
  let waitedSeconds = 0;
  fc.assert(
    fc.property(options, ({ seed, machines, order, unlimited }) => {
      const random = new Random(seed);
      const jobs = Array.from({ length: 50 }, () => {
        const runSeconds = random.pick([0, 600, Math.round(random.logBetween(1, DAY_SECONDS)), 12 * HOUR_SECONDS]);
        const needs = { cores: random.pick([1, 1, 2, 3, 8]), memoryBytes: random.pick([0, 1, 1, 7]) * GIB };
        return logged(HOUR_SECONDS * random.below(24), runSeconds, needs, {
          user: random.pick(["a", "b", "c", "d"]),
          timeLimitSeconds: random.chance(unlimited) ? null : runSeconds * random.pick([1, 3]),
          knowsMemory: true,
        });
      });
      const world = scenario(jobs, { machines, order, memory: 12 * GIB });
      const planned = replay(world, preemption);
      expect(isPlain(world)).toBe(true);
      expect(replayPlain(world)).toEqual({ ...planned, energyKwh: expect.closeTo(planned.energyKwh, 9) });
      waitedSeconds += planned.meanWaitSeconds;
    }),
    { numRuns: 40 },
  );
  expect(waitedSeconds).toBeGreaterThan(DAY_SECONDS);
});

test("it counts whole GPUs, and leaves reservations, priorities and shared GPUs to the planner", () => {
  const jobs = [0, 1, 2].map((at) => logged(at, 100, { cores: 1, gpus: 2, exclusive: true }));
  expect(replayPlain(scenario(jobs, { gpus: 4 }))).toEqual(replay(scenario(jobs, { gpus: 4 }), preemption));
  const shared = [logged(0, 100, { cores: 1, gpus: 1, gpuMemoryBytes: GIB })];
  const others = [
    scenario(jobs, { reservations: 0.2 }),
    scenario([...jobs, { ...jobs[0], priority: 1 }]),
    scenario(shared),
  ];
  expect(others.map(isPlain)).toEqual([false, false, false]);
});

test("EASY backfill holds room for the first job that waits, and no other", () => {
  const jobs = [
    logged(0, 100, { cores: 6 }),
    logged(1, 100, { cores: 6 }, { user: "b" }),
    logged(2, 100, { cores: 8 }, { user: "c" }),
    logged(3, 500, { cores: 2 }, { user: "d" }),
  ];
  const waitsOf = ({ users }) => Object.fromEntries(users.map(({ user, meanWaitSeconds }) => [user, meanWaitSeconds]));
  const [planner, easy] = study(scenario(jobs), "best-kff", "easy-backfill");
  expect(waitsOf(easy)).toEqual({ a: 0, b: 99, c: 501, d: 0 });
  expect(waitsOf(planner)).toEqual({ a: 0, b: 99, c: 198, d: 297 });
});

test("a log with no limits gets them from its users' earlier jobs, unless told not to", () => {
  const jobs = [100, 300, 150, 1000].map((seconds, at) =>
    logged(at, seconds, { cores: 1 }, { timeLimitSeconds: null }),
  );
  const limitsOf = (options) => scenario(jobs, options).jobs.map(({ job }) => job.timeLimitSeconds);
  expect(limitsOf({})).toEqual([3600, 400, 200, 1800]);
  expect(limitsOf({ estimates: false })).toEqual([null, null, null, null]);
});

test("seeds are paired when methods are set against the last", () => {
  const [one] = study(scenario([logged(0, 9, { cores: 1 })]), "none");
  const bySeed = [10, 100].map((count) => [0.8, 1].map((part) => ({ ...one, preemptions: part * count })));
  const [{ intervals, changes }] = summarizeSeeds(bySeed);
  expect(intervals.preemptions.mean).toBe(44);
  expect(changes.preemptions).toMatchObject({ mean: expect.closeTo(-0.2), margin: expect.closeTo(0) });
});

test("a policy of one's own orders the queue and picks the victims", () => {
  const jobs = [logged(0, 100, { cores: 8 }), logged(1, 500, { cores: 8 }), logged(2, 10, { cores: 8 })];
  const order = (waiting) => waiting.sort((a, b) => a.timeLimitSeconds - b.timeLimitSeconds);
  expect(study(scenario(jobs), () => ({ name: "shortest", order }))[0]).toMatchObject({
    preemption: "shortest",
    meanWaitSeconds: (0 + 109 + 98) / 3,
  });

  const crowd = [6, 1, 1].map((cores) => logged(0, 1000, { cores }));
  const urgent = scenario([...crowd, logged(10, 10, { cores: 2 }, { priority: 1 })]);
  const taking = (sign) => () => ({
    name: "own",
    victims: (running) => running.sort((a, b) => sign * (a.cores - b.cores)),
  });
  expect(study(urgent, taking(1), taking(-1)).map(({ preemptions }) => preemptions)).toEqual([2, 1]);
  expect(() => study(urgent, () => ({ name: "own", victims: () => [{ id: "x" }] }))).toThrow(
    /victims must return a list/,
  );
});
