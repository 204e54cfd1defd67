import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { Random } from "../../../src/model/random.js";
import { sumOf } from "../../../src/model/statistics.js";
import { DAY_SECONDS, GIB, HOUR_SECONDS } from "../../../src/model/units.js";
import { planQueue } from "../../../src/schedule/planner.js";
import { DEFAULT_QUEUE_SETTINGS, PREEMPTION_METHODS } from "../../../src/schedule/settings.js";
import { type Needs, NO_NEEDS, type QueueSnapshot } from "../../../src/schedule/snapshot.js";
import { queueReport } from "../../../src/sim/queue/presentation.js";
import { replay } from "../../../src/sim/queue/replay.js";
import { type ScenarioOptions, scenarioOf } from "../../../src/sim/queue/scenario.js";
import { studyQueue } from "../../../src/sim/queue/study.js";
import type { JobLog, LoggedJob } from "../../../src/sim/queue/workload.js";

const DEFAULTS = DEFAULT_QUEUE_SETTINGS.preemption;

function logged(submitSeconds: number, runSeconds: number, needs: Partial<Needs>, more = {}): LoggedJob {
  const job = { user: "a", priority: 0, waitSeconds: null, timeLimitSeconds: runSeconds, knowsMemory: false };
  return { ...job, submitSeconds, runSeconds, needs: { ...NO_NEEDS, ...needs }, ...more };
}

function scenario(jobs: LoggedJob[], options: Partial<ScenarioOptions> = {}) {
  const workload: JobLog = { format: "generated", jobs, skippedJobs: 0, cores: null, machines: 1 };
  return scenarioOf(workload, { seed: 1, cores: 8, ...options });
}

function mixedJobs(random: Random, count: number): LoggedJob[] {
  return Array.from({ length: count }, () => {
    const runSeconds = Math.round(random.logBetween(1, 6 * HOUR_SECONDS));
    const gpus = random.pick([0, 0, 1, 1, 2]);
    const needs = {
      cores: 1 + random.below(6),
      memoryBytes: random.below(7) * GIB,
      gpus,
      gpuMemoryBytes: gpus && random.below(20) * GIB,
      exclusive: random.chance(0.15),
    };
    return logged(random.below(DAY_SECONDS), runSeconds, needs, {
      user: random.pick(["a", "b", "c"]),
      priority: random.pick([0, 0, 1, 2]),
      preempt: random.pick(["suspend", "suspend", "requeue", "cancel", "never"]),
      timeLimitSeconds: random.chance(0.3) ? null : runSeconds * random.pick([1, 3]),
      knowsMemory: true,
    });
  });
}

/** Counted from the jobs' own needs, with none of the planner's arithmetic. */
function excessesIn({ machines, placed, settings }: QueueSnapshot): string[] {
  return machines.flatMap(({ name, slots, cores, memoryBytes, gpus }) => {
    const here = placed.filter((job) => job.machine === name);
    const active = here.filter((job) => job.state !== "suspended");
    const resident = settings.swap ? active : here;
    const checks: Array<[string, boolean]> = [
      ["slots", active.length > slots],
      ["cores", sumOf(active, (job) => job.needs.cores) > cores],
      ["memory", sumOf(resident, (job) => job.needs.memoryBytes) > memoryBytes],
      ["machine", active.length > 1 && active.some(({ needs }) => needs.exclusive && needs.gpus === 0)],
      ["GPU count", here.some((job) => job.needs.gpus > 0 && new Set(job.gpuUuids).size !== job.needs.gpus)],
    ];
    for (const gpu of gpus) {
      const on = (jobs: typeof here) => jobs.filter((job) => job.gpuUuids.includes(gpu.uuid));
      checks.push(["GPU memory", sumOf(on(resident), (job) => job.needs.gpuMemoryBytes) > gpu.memoryBytes]);
      checks.push(["exclusive GPU", on(active).length > 1 && on(active).some((job) => job.needs.exclusive)]);
    }
    return checks.filter(([, isBroken]) => isBroken).map(([what]) => `${name}: ${what}`);
  });
}

describe("after every event", () => {
  test("no machine is over capacity, no job is lost or doubled, and time never runs backwards", () => {
    const options = fc.record({
      seed: fc.nat(),
      machines: fc.integer({ min: 1, max: 2 }),
      reservations: fc.constantFrom(0, 0.3),
      notice: fc.constantFrom(0, 600, DAY_SECONDS),
      suspension: fc.constantFrom("swap" as const, "freeze" as const),
    });
    let preemptions = 0;
    fc.assert(
      fc.property(options, fc.constantFrom(...PREEMPTION_METHODS), (chosen, method) => {
        const world = scenario(mixedJobs(new Random(chosen.seed), 30), { ...chosen, gpus: 2, memory: 12 * GIB });
        let lastSeconds = 0;
        const faults = new Set<string>();
        const result = replay(world, { ...DEFAULTS, method }, (view) => {
          const state = view.snapshot();
          const ids = [...state.waiting, ...state.placed].map(({ id }) => id);
          for (const excess of excessesIn(state)) faults.add(excess);
          if (new Set(ids).size < ids.length) faults.add("a job is doubled");
          if (ids.length + view.endedJobs !== view.submittedJobs) faults.add("a job is lost");
          if (view.nowSeconds < lastSeconds) faults.add("time ran backwards");
          lastSeconds = view.nowSeconds;
        });
        expect([...faults]).toEqual([]);
        expect(result.completedJobs + result.cancelledJobs).toBe(30);
        expect(result.utilization).toBeLessThanOrEqual(1);
        preemptions += result.preemptions;
      }),
      { numRuns: 40 },
    );
    expect(preemptions).toBeGreaterThan(40);
  });

  test("a plan starts or explains each waiting job, and reading its reasons changes nothing", () => {
    const world = scenario(mixedJobs(new Random(3), 25), { reservations: 0.2, gpus: 2, memory: 12 * GIB });
    replay(world, DEFAULTS, (view) => {
      const state = view.snapshot();
      const plan = planQueue(state, view.nowSeconds);
      const acted = [...plan.starts.map(({ job }) => job), ...plan.resumes];
      const explained = [...plan.waits].filter(([, reason]) => reason.kind).map(([id]) => id);
      const idle = [...state.waiting, ...state.placed.filter((job) => job.state === "suspended")];
      expect([...acted, ...explained].sort()).toEqual(idle.map(({ id }) => id).sort());
      expect(plan.starts.length + plan.resumes.length).toBe(acted.length);
    });
  });
});

test("a reservation that is announced in time has its room at its start", () => {
  const options = fc.record({
    seed: fc.nat(),
    machines: fc.integer({ min: 1, max: 2 }),
    urgent: fc.constantFrom(0, 0.2),
    victims: fc.constantFrom("suspend" as const, "requeue" as const, "cancel" as const, "never" as const),
    suspension: fc.constantFrom("swap" as const, "freeze" as const),
  });
  fc.assert(
    fc.property(options, (chosen) => {
      const random = new Random(chosen.seed);
      const jobs = Array.from({ length: 30 }, () =>
        logged(random.below(2 * DAY_SECONDS), 600 + random.below(5 * HOUR_SECONDS), { cores: 1 + random.below(6) }),
      );
      const result = replay(scenario(jobs, { ...chosen, reservations: 0.3 }), DEFAULTS);
      expect(result.reservations).toBeGreaterThan(0);
      expect(result.lateReservations).toBe(0);
    }),
    { numRuns: 30 },
  );
});

describe("an endless stream of small jobs", () => {
  /** The stream keeps the machine busy for 4,000 s, and a job that needs all of it comes at 300 s. */
  function largeJobsWait(random: Random, timeLimitSeconds: number | null): number {
    const small = Array.from({ length: 100 }, (_, at) =>
      logged(40 * at, 100 + random.below(100), { cores: 1 + random.below(2) }, { timeLimitSeconds }),
    );
    const world = scenario([...small, logged(300, 50, { cores: 8 }, { user: "large" })], { order: "fifo" });
    const { users } = replay(world, DEFAULTS);
    return users.find(({ user }) => user === "large")!.meanWaitSeconds;
  }

  test.each([200, null])("delays a large job by no more than those before it take (limits of %s)", (limit) => {
    fc.assert(
      fc.property(fc.nat(), (seed) => {
        expect(largeJobsWait(new Random(seed), limit)).toBeLessThanOrEqual(400);
      }),
      { numRuns: 8 },
    );
  });
});

describe("figures that can be worked out by hand", () => {
  test("backfill, utilisation and energy", () => {
    const jobs = [logged(0, 100, { cores: 6 }), logged(1, 100, { cores: 8 }), logged(2, 50, { cores: 2 })];
    expect(replay(scenario(jobs), DEFAULTS)).toMatchObject({
      makespanSeconds: 200,
      meanWaitSeconds: 33,
      utilization: 1500 / 1600,
      energyKwh: (5 * 1600 + 10 * 1500) / 3.6e6,
    });
  });

  test("a suspension costs its memory at 62 and 66 MiB a second, and a requeue costs the work done", () => {
    const jobs = [logged(0, 1000, { cores: 8 }), logged(100, 10, { cores: 1 }, { priority: 1 })];
    const suspended = replay(scenario(jobs), DEFAULTS);
    expect(suspended.preemptions).toBe(1);
    expect(suspended.preemptionSeconds).toBeCloseTo(8192 / 62 + 8192 / 66);
    expect(suspended.makespanSeconds).toBeCloseTo(1010 + suspended.preemptionSeconds);
    const requeued = replay(scenario(jobs, { victims: "requeue" }), DEFAULTS);
    expect(requeued).toMatchObject({ preemptionSeconds: 130, makespanSeconds: 1140 });
  });

  test("a job too large for the machine is left out, with the cause", () => {
    const { jobs, unfit } = scenario([logged(0, 1, { cores: 1 }), logged(0, 1, { cores: 9 })]);
    expect([jobs.length, unfit]).toEqual([1, [expect.stringContaining("9 cores (8 in all)")]]);
  });
});

test("the report plots the objectives only when there are runs to compare", () => {
  const workload: JobLog = {
    format: "generated",
    jobs: [logged(0, 9, { cores: 1 })],
    skippedJobs: 0,
    cores: 8,
    machines: 1,
  };
  const study = { seed: 1, workload, scenario: scenario(workload.jobs) };
  const titlesFor = (ks: number[]) => {
    const runs = studyQueue(study.scenario, { methods: ["best-kff"], ks, ranking: DEFAULTS.ranking });
    return queueReport({ ...study, runs }).sections.map(({ title }) => title);
  };
  expect(titlesFor([8])).toEqual(["Results", "Users"]);
  expect(titlesFor([1, 8])).toEqual(["Results", "The five objectives", "Users"]);
});
