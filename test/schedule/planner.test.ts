import { describe, expect, test } from "vitest";
import { DAY_SECONDS, GIB } from "../../src/model/units.js";
import { neverFits, recheckStart } from "../../src/schedule/admission.js";
import { describeNeverFits, describeWait } from "../../src/schedule/explain.js";
import { decayedUse } from "../../src/schedule/fair-share.js";
import { planQueue } from "../../src/schedule/planner.js";
import { NO_LIMITS, type QueueSnapshot } from "../../src/schedule/snapshot.js";
import { gpu, gpus, job, machine, memory, NOW, placed, snapshot, user } from "./builders.js";

const plan = (changes: Partial<QueueSnapshot>) => planQueue(snapshot(changes), NOW);
const started = (changes: Partial<QueueSnapshot>) => plan(changes).starts.map((start) => start.job);
const many = (count: number, name: string, changes = {}) =>
  Array.from({ length: count }, (_, at) => job(`${name}${at}`, { user: name, ...changes }));
const oneSlot = [machine({ slots: 1 })];
const twoGpus = [machine({ gpus: [gpu("a"), gpu("b")] })];

describe("admission", () => {
  test("counts declared memory, and says what is short and until when", () => {
    const { starts, waits } = plan({
      placed: [placed("old", { needs: memory(12), timeLimitSeconds: 600 })],
      waiting: [job("new", { needs: memory(8) })],
    });
    expect(starts).toEqual([]);
    expect(describeWait(waits.get("new")!, NOW)).toBe(
      "waiting for 8 GiB of memory (4 GiB free) on m1; expected to start in 10m",
    );
  });

  test("avoids GPU memory that is held from outside, and calls that a wait", () => {
    const machines = [machine({ gpus: [gpu("a", { outsideMemoryBytes: 20 * GIB }), gpu("b")] })];
    const { starts, waits } = plan({ machines, waiting: many(2, "j", { needs: gpus(1, 16) }) });
    expect(starts).toEqual([{ job: "j0", machine: "m1", gpuUuids: ["b"] }]);
    expect(describeWait(waits.get("j1")!)).toContain("1 GPU with 16 GiB of GPU memory (the best has 8 GiB free)");
  });

  test("an exclusive job has its GPU to itself, or the machine if it names none", () => {
    const exclusive = { ...gpus(1), exclusive: true };
    const sharer = placed("sharer", { needs: gpus(1), gpuUuids: ["a"] });
    const { starts } = plan({
      machines: twoGpus,
      placed: [sharer],
      waiting: [job("alone", { needs: exclusive }), job("next", { needs: gpus(1) })],
    });
    expect(starts.map((start) => start.gpuUuids)).toEqual([["b"], ["a"]]);
    expect(started({ waiting: [job("whole", { needs: { exclusive: true } }), job("next")] })).toEqual(["whole"]);
    expect(started({ placed: [placed("old")], waiting: [job("whole", { needs: { exclusive: true } })] })).toEqual([]);
  });

  test("an optional GPU is dealt out evenly, never waited for, and blocks nobody until it is used", () => {
    const needs = { gpuOptional: true };
    const dealt = plan({ machines: twoGpus, waiting: many(4, "j", { needs }) }).starts;
    expect(dealt.flatMap((start) => start.gpuUuids)).toEqual(["a", "b", "a", "b"]);

    const both = job("both", { needs: { gpus: 2, exclusive: true } });
    const idler = placed("idler", { needs, gpuUuids: ["a"] });
    const { starts } = plan({ machines: twoGpus, placed: [idler], waiting: [both, job("late", { needs })] });
    expect(starts.map((start) => start.gpuUuids)).toEqual([["a", "b"], []]);
    expect(started({ machines: twoGpus, placed: [placed("busy", { gpuUuids: ["a"] })], waiting: [both] })).toEqual([]);
  });

  test.each([
    [{ needs: memory(17) }, "17 GiB of memory (16 GiB in all)"],
    [{ needs: gpus(3) }, "3 GPUs (2 in all)"],
    [{ needs: gpus(1, 30) }, "30 GiB of GPU memory"],
    [{ needs: { machine: "m9" } }, 'no machine called "m9"'],
    [{ reservation: "gone" }, "has ended or does not exist"],
    [{ user: "capped", needs: gpus(2) }, "its user's limit is 1 GPU"],
  ])("says when %j can never fit, and lets others by", (changes, words) => {
    const users = [user("capped", { limits: { ...NO_LIMITS, gpus: 1 } })];
    const world = snapshot({ machines: twoGpus, users, waiting: [job("j", changes), job("fine")] });
    expect(describeNeverFits(neverFits(job("j", changes), world, NOW)!)).toContain(words);
    expect(planQueue(world, NOW).waits.get("j")?.kind).toBe("never-fits");
    expect(started(world)).toEqual(["fine"]);
    expect(neverFits(job("fine"), world, NOW)).toBeNull();
  });

  test("a draining machine starts nothing, but lets its suspended jobs finish", () => {
    const machines = [machine({ draining: true })];
    const { starts, resumes, waits } = plan({
      machines,
      placed: [placed("frozen", { state: "suspended" })],
      waiting: [job("new")],
    });
    expect([starts, resumes, waits.get("new")]).toEqual([[], ["frozen"], { kind: "draining", machine: "m1" }]);
  });

  test("a user at a limit waits without holding up others", () => {
    const users = [user("a", { limits: { ...NO_LIMITS, runningJobs: 2 } })];
    const { starts, waits } = plan({ users, waiting: [...many(4, "a"), ...many(3, "b")] });
    expect(starts.map((start) => start.job).sort()).toEqual(["a0", "a1", "b0", "b1", "b2"]);
    expect(describeWait(waits.get("a3")!)).toBe("at its user's limit of 2 running jobs (2 in use)");
  });

  test("the applier's recheck refuses a start whose room has gone", () => {
    const waiting = [job("j", { needs: gpus(1, 16) })];
    const start = { job: "j", machine: "m1", gpuUuids: ["a"] };
    const rival = placed("rival", { needs: gpus(1, 16), gpuUuids: ["a"], state: "ending" });
    expect(recheckStart(start, snapshot({ machines: twoGpus, waiting }), NOW)).toBeNull();
    expect(recheckStart(start, snapshot({ machines: twoGpus, waiting, placed: [rival] }), NOW)?.kind).toBe("no-room");
  });
});

describe("order", () => {
  test("is priority, then recent use over weight, then age", () => {
    const users = [user("heavy", { recentUse: 900, weight: 10 }), user("light", { recentUse: 100 })];
    const waiting = [
      job("light", { user: "light", submittedAtSeconds: NOW - 90 }),
      job("young", { user: "heavy", submittedAtSeconds: NOW - 1 }),
      job("old", { user: "heavy", submittedAtSeconds: NOW - 2 }),
      job("urgent", { user: "light", priority: 1 }),
    ];
    const { waits } = plan({
      machines: oneSlot,
      placed: [placed("in", { user: "x", preempt: "never" })],
      users,
      waiting,
    });
    expect([...waits.keys()]).toEqual(["urgent", "old", "young", "light"]);
  });

  test("a thousand jobs do not lock out another user's one, and weights divide the slots", () => {
    const late = job("one", { user: "b", submittedAtSeconds: NOW });
    expect(started({ waiting: [...many(1000, "a"), late] })).toContain("one");
    const ids = started({ users: [user("a", { weight: 3 })], waiting: [...many(20, "a"), ...many(20, "b")] });
    expect(ids.filter((id) => id.startsWith("a")).length).toBeGreaterThanOrEqual(6);
    expect(ids).toContain("b0");
  });

  test("a heavy user's large job moves up after a day, and the planner says when", () => {
    const world = snapshot({
      users: [user("heavy", { recentUse: 1e6 })],
      placed: [placed("in", { user: "x", needs: memory(8) })],
      waiting: [job("large", { user: "heavy", needs: memory(16) }), ...many(3, "light", { needs: memory(4) })],
    });
    const before = planQueue(world, NOW);
    expect(before.starts.length).toBe(2);
    expect(before.nextPlanAtSeconds).toBe(NOW - 10 + DAY_SECONDS);
    expect(planQueue(world, before.nextPlanAtSeconds!).starts).toEqual([]);
  });

  test("use halves with each half-life", () => {
    expect(decayedUse(80, 200, 100)).toBe(20);
  });
});

describe("backfill", () => {
  const large = job("large", { needs: memory(14), submittedAtSeconds: NOW - 20 });
  const passers = [
    job("endless", { needs: memory(4) }),
    job("long", { needs: memory(4), timeLimitSeconds: 7200 }),
    job("short", { needs: memory(4), timeLimitSeconds: 300 }),
    job("tiny", { needs: memory(2) }),
    job("second-tiny", { needs: memory(1) }),
  ];

  test.each([600, null])("lets by only jobs that cannot delay a large one (blocker's limit %s)", (timeLimitSeconds) => {
    const { starts, waits } = plan({
      placed: [placed("blocker", { needs: memory(8), timeLimitSeconds, startedAtSeconds: NOW - 100 })],
      waiting: [large, ...passers],
    });
    expect(starts.map((start) => start.job)).toEqual(["short", "tiny"]);
    expect(waits.get("endless")).toMatchObject({ kind: "held-for-job", job: "large" });
    expect(waits.get("large")).toMatchObject({ expectedStartSeconds: timeLimitSeconds && NOW + 500 });
  });

  test("holds room on one machine and leaves the other open", () => {
    const { starts } = plan({
      machines: [machine(), machine({ name: "m2" })],
      placed: [
        placed("soon", { needs: memory(8), timeLimitSeconds: 60 }),
        placed("late", { needs: memory(8), timeLimitSeconds: 900, machine: "m2" }),
      ],
      waiting: [large, passers[0]!],
    });
    expect(starts).toEqual([{ job: "endless", machine: "m2", gpuUuids: [] }]);
  });

  test("never keeps a suspended job from finishing for a job that needs its memory", () => {
    const { resumes } = plan({
      placed: [placed("frozen", { state: "suspended", needs: memory(8) })],
      waiting: [job("whole", { priority: 5, needs: { ...memory(14), exclusive: true } })],
    });
    expect(resumes).toEqual(["frozen"]);
  });
});

describe("placement", () => {
  const chosen = (changes: Partial<QueueSnapshot>) => plan(changes).starts.flatMap((start) => start.gpuUuids);

  test("spreads sharers by count, load and free memory", () => {
    expect(chosen({ machines: twoGpus, waiting: many(4, "j", { needs: gpus(1, 4) }) })).toEqual(["a", "b", "a", "b"]);
    for (const worse of [{ load: 0.9 }, { outsideMemoryBytes: 8 * GIB }]) {
      const machines = [machine({ gpus: [gpu("a", worse), gpu("b")] })];
      expect(chosen({ machines, waiting: [job("j", { needs: gpus(1, 4) })] })).toEqual(["b"]);
    }
  });

  test("keeps a card whole when large requests are about", () => {
    const small = placed("small", { needs: gpus(1, 6), gpuUuids: ["a"] });
    const waiting = [job("another", { needs: gpus(1, 6) }), job("large", { needs: gpus(1, 22) })];
    expect(chosen({ machines: twoGpus, placed: [small], waiting })).toEqual(["a", "b"]);
  });

  test("spreads over machines, unless a job is pinned", () => {
    const machines = [machine({ cpuLoad: 0.9 }), machine({ name: "m2" })];
    const { starts } = plan({ machines, waiting: [job("free"), job("pinned", { needs: { machine: "m1" } })] });
    expect(starts.map((start) => start.machine)).toEqual(["m2", "m1"]);
  });
});
