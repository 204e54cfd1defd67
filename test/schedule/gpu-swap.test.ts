import fc from "fast-check";
import { expect, test } from "vitest";
import { sumOf } from "../../src/model/statistics.js";
import { GIB } from "../../src/model/units.js";
import { describeWait } from "../../src/schedule/explain.js";
import { planQueue } from "../../src/schedule/planner.js";
import { NO_LIMITS, type PlacedJob, type QueueSnapshot } from "../../src/schedule/snapshot.js";
import { gpu, gpus, job, machine, memory, NOW, placed, reservation, snapshot, user } from "./builders.js";

type State = NonNullable<PlacedJob["gpuSwap"]>["state"];

const plan = (changes: Partial<QueueSnapshot>) =>
  planQueue(snapshot({ machines: [machine({ gpus: [gpu("a")], memoryBytes: 64 * GIB })], ...changes }), NOW);

/** The card has 24 GiB. */
function holder(id: string, gib: number, state: State, changes: Parameters<typeof placed>[1] = {}) {
  const gpuSwap = { state, bytes: gib * GIB, hostBytes: gib * GIB };
  return placed(id, { gpuUuids: ["a"], needs: gpus(1, gib), gpuSwap, ...changes });
}

const newcomer = (gib: number, changes = {}) => job("new", { needs: gpus(1, gib), ...changes });

test("an idle job's memory leaves once, and the newcomer starts only when it has gone", () => {
  const steps = (["idle", "leaving", "away"] as const).map((state) =>
    plan({ placed: [holder("old", 16, state)], waiting: [newcomer(16)] }),
  );
  expect(steps.map(({ swapOuts, starts }) => [swapOuts, starts.length])).toEqual([
    [["old"], 0],
    [[], 0],
    [[], 1],
  ]);
  expect(describeWait(steps[1]!.waits.get("new")!)).toMatch(/GPU memory on m1 to be moved to the host/);
});

test("nothing moves if there is room, if the holder is busy, or if moving would not be enough", () => {
  for (const holders of [
    [holder("old", 8, "idle")],
    [holder("old", 16, "busy")],
    [holder("a", 4, "idle"), holder("b", 12, "busy")],
  ])
    expect(plan({ placed: holders, waiting: [newcomer(16)] }).swapOuts).toEqual([]);
});

test("the least memory that suffices is moved", () => {
  const holders = [holder("large", 12, "idle"), holder("small", 6, "idle"), holder("tiny", 2, "idle")];
  expect(plan({ placed: holders, waiting: [newcomer(10)] }).swapOuts).toEqual(["small"]);
});

test("an idle job gives up its seat to an exclusive one", () => {
  const waiting = [job("new", { needs: { gpus: 1, exclusive: true } })];
  expect(plan({ placed: [holder("old", 1, "idle")], waiting }).swapOuts).toEqual(["old"]);
});

test("a higher priority suspends the victim that is quickest to copy, and moves its memory", () => {
  const holders = [
    holder("large", 14, "busy", { startedAtSeconds: NOW }),
    holder("small", 8, "busy", { startedAtSeconds: NOW - 9 }),
  ];
  const { preemptions, swapOuts, starts } = plan({ placed: holders, waiting: [newcomer(10, { priority: 5 })] });
  expect([preemptions.map(({ job, mode }) => [job, mode]), swapOuts, starts]).toEqual([
    [["small", "suspend"]],
    ["small"],
    [],
  ]);
});

test("a job that is suspended for its slot keeps its memory on the card, and resumes with it", () => {
  const machines = [machine({ slots: 1, gpus: [gpu("a")] })];
  const taken = plan({ machines, placed: [holder("old", 16, "busy")], waiting: [newcomer(4, { priority: 5 })] });
  expect([taken.swapOuts, taken.starts.length]).toEqual([[], 1]);
  const back = plan({ placed: [holder("old", 16, "busy", { state: "suspended" })], waiting: [newcomer(16)] });
  expect([back.resumes, back.swapOuts, back.waits.get("new")!.kind]).toEqual([["old"], [], "no-room"]);
});

test.each([
  ["a suspended job", holder("old", 16, "away", { state: "suspended" })],
  ["a job that has woken", holder("old", 16, "wanted")],
])("%s gets its memory back when there is room, ahead of new jobs", (_, old) => {
  expect(plan({ placed: [old, holder("other", 16, "busy")] }).resumes).toEqual([]);
  expect(plan({ placed: [old, holder("other", 16, "idle")] })).toMatchObject({ resumes: [], swapOuts: ["other"] });
  const users = [user("user1", { limits: { ...NO_LIMITS, runningJobs: 1 } })];
  const waiting = [newcomer(16, { user: "user2" })];
  expect(plan({ placed: [old], users, waiting })).toMatchObject({ resumes: ["old"], starts: [] });
});

test("the copy takes room on the host", () => {
  expect(plan({ placed: [holder("old", 16, "away")], waiting: [job("new", { needs: memory(50) })] }).starts).toEqual(
    [],
  );
});

test("a reservation that has begun has its card emptied", () => {
  const reservations = [reservation({ startSeconds: NOW - 1, gpuUuids: ["a"] })];
  expect(plan({ placed: [holder("old", 16, "idle")], reservations }).swapOuts).toEqual(["old"]);
});

test("no plan lets jobs have more of a card than is free at that moment", () => {
  const priority = fc.integer({ min: 0, max: 2 });
  const size = fc.integer({ min: 1, max: 16 });
  const states = fc.constantFrom<State>("busy", "idle", "leaving", "away", "wanted");
  const holders = fc.array(fc.tuple(size, states, fc.boolean(), priority), { maxLength: 5 });
  fc.assert(
    fc.property(holders, fc.array(fc.tuple(size, priority), { maxLength: 4 }), (held, asked) => {
      const running = held.map(([gib, state, isSuspended, priority], at) =>
        holder(`p${at}`, gib, state, { priority, state: isSuspended ? "suspended" : "running" }),
      );
      const isOnCard = ({ gpuSwap }: PlacedJob) => !["away", "wanted"].includes(gpuSwap!.state);
      const bytesOf = (jobs) => sumOf(jobs, ({ needs }) => needs.gpuMemoryBytes);
      fc.pre(bytesOf(running.filter(isOnCard)) <= 24 * GIB);
      const waiting = asked.map(([gib, priority], at) => job(`w${at}`, { needs: gpus(1, gib), priority }));
      const { starts, resumes, swapOuts, preemptions } = plan({ placed: running, waiting });
      const after = [
        ...running.filter((each) => isOnCard(each) || resumes.includes(each.id)),
        ...waiting.filter(({ id }) => starts.some(({ job }) => job === id)),
      ];
      expect(bytesOf(after)).toBeLessThanOrEqual(24 * GIB);
      for (const { id, state, gpuSwap } of running.filter(({ id }) => swapOuts.includes(id)))
        expect(state === "suspended" || gpuSwap!.state === "idle" || preemptions.some(({ job }) => job === id)).toBe(
          true,
        );
    }),
    { numRuns: 200 },
  );
});
