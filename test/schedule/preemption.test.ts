import { describe, expect, test } from "vitest";
import { GIB } from "../../src/model/units.js";
import { type BookingRequest, bookReservation } from "../../src/schedule/booking.js";
import { describeConflict, describePreemption, describeWait } from "../../src/schedule/explain.js";
import { planQueue } from "../../src/schedule/planner.js";
import type { QueueSnapshot } from "../../src/schedule/snapshot.js";
import { gpu, gpus, job, machine, memory, NOW, placed, reservation, snapshot } from "./builders.js";

const plan = (changes: Partial<QueueSnapshot>, atSeconds = NOW) => planQueue(snapshot(changes), atSeconds);
const victims = (changes: Partial<QueueSnapshot>, atSeconds = NOW) =>
  plan(changes, atSeconds).preemptions.map((preemption) => preemption.job);
const oneSlot = [machine({ slots: 1 })];
const twoSlots = [machine({ slots: 2 })];
const urgent = job("urgent", { priority: 5 });

describe("a higher priority", () => {
  test("suspends the lowest priority and starts in the same plan", () => {
    const running = [placed("middle", { priority: 2 }), placed("low", { startedAtSeconds: NOW - 500 })];
    const { preemptions, starts } = plan({ machines: twoSlots, placed: running, waiting: [urgent] });
    expect(preemptions.map((preemption) => [preemption.job, describePreemption(preemption)])).toEqual([
      ["low", "preempted (suspended) to make room for job urgent, which has the higher priority 5"],
    ]);
    expect(starts.map((start) => start.job)).toEqual(["urgent"]);
  });

  test("takes nobody when suspending would free no memory", () => {
    const waiting = [job("urgent", { priority: 5, needs: memory(8) })];
    const { preemptions, waits } = plan({ placed: [placed("low", { needs: memory(12) })], waiting });
    expect(preemptions).toEqual([]);
    expect(describeWait(waits.get("urgent")!)).toMatch(/preemption cannot help.*frees no memory/);
  });

  test("keeps the room of a victim that is leaving, and takes no second victim", () => {
    const waiting = [job("urgent", { priority: 5, needs: memory(8) }), job("lesser", { needs: memory(4) })];
    const leaving = placed("leaving", { preempt: "requeue", needs: memory(4) });
    const staying = placed("staying", { preempt: "requeue", needs: memory(8) });
    expect(victims({ placed: [staying, leaving], waiting })).toEqual(["leaving"]);
    const next = plan({ placed: [staying, { ...leaving, state: "ending" }], waiting });
    expect([next.preemptions, next.starts, next.waits.get("urgent")?.kind]).toEqual([[], [], "clearing"]);
  });

  test("chooses across machines and per GPU", () => {
    const on = (id: string, name: string, uuid: string, gib: number) =>
      placed(id, { machine: name, gpuUuids: [uuid], needs: gpus(1, gib), preempt: "requeue" });
    expect(
      victims({
        machines: [machine({ gpus: [gpu("a")] }), machine({ name: "m2", gpus: [gpu("b"), gpu("c")] })],
        placed: [
          on("a1", "m1", "a", 10),
          on("a2", "m1", "a", 10),
          on("b1", "m2", "b", 10),
          on("b2", "m2", "b", 10),
        ].concat(on("c1", "m2", "c", 20)),
        waiting: [job("urgent", { priority: 5, needs: gpus(1, 20) })],
      }),
    ).toEqual(["c1"]);
  });

  test("a first-time victim returns at once, ahead of older jobs", () => {
    const history = { preemptions: 1, lastPreemptedAtSeconds: NOW };
    const older = job("older", { submittedAtSeconds: 0 });
    const frozen = placed("frozen", { state: "suspended", ...history });
    expect(plan({ machines: oneSlot, placed: [frozen], waiting: [older] })).toMatchObject({
      resumes: ["frozen"],
      starts: [],
    });
    expect(plan({ machines: oneSlot, waiting: [older, job("back", history)] }).starts[0]?.job).toBe("back");
  });

  test("a repeat victim sits out a while, and is then safe for a while", () => {
    const history = { preemptions: 3, lastPreemptedAtSeconds: NOW, preempt: "requeue" } as const;
    expect(plan({ waiting: [job("again", history)] })).toMatchObject({ starts: [], nextPlanAtSeconds: NOW + 120 });
    const world = { machines: oneSlot, placed: [placed("again", history)], waiting: [urgent] };
    expect(plan(world)).toMatchObject({ preemptions: [], nextPlanAtSeconds: NOW + 60 });
    expect(victims(world, NOW + 60)).toEqual(["again"]);
  });
});

describe("a reservation", () => {
  const whole = reservation({ cores: 8 });
  const inside = job("inside", { reservation: "r1" });

  test("has each victim told as late as its grace allows, whatever its priority", () => {
    const slow = placed("slow", { preempt: "requeue", priority: 9 });
    const world = { machines: twoSlots, reservations: [whole], placed: [slow, placed("quick")], waiting: [inside] };
    expect(plan(world)).toMatchObject({ preemptions: [], nextPlanAtSeconds: NOW + 970 });
    expect(victims(world, NOW + 970)).toEqual(["slow"]);

    const requeued = job("slow", { preempt: "requeue", priority: 9, preemptions: 1 });
    const later = { ...world, placed: [placed("quick")], waiting: [inside, requeued] };
    expect(plan(later, NOW + 975)).toMatchObject({ preemptions: [], starts: [], nextPlanAtSeconds: NOW + 1000 });
    expect(plan(later, NOW + 1000)).toMatchObject({ preemptions: [{ job: "quick" }], starts: [{ job: "inside" }] });
  });

  test("allows for the grace of a job that starts in the same pass", () => {
    const waiting = [job("slow", { preempt: "requeue" })];
    expect(plan({ reservations: [whole], waiting })).toMatchObject({
      starts: [{ job: "slow" }],
      nextPlanAtSeconds: NOW + 970,
    });
  });

  test("takes a dearer victim when the cheaper could not be gone in time", () => {
    const running = [
      placed("slow", { preempt: "requeue", graceSeconds: 60, startedAtSeconds: NOW + 990 }),
      placed("dear", { preempt: "requeue", graceSeconds: 5, startedAtSeconds: 0 }),
    ];
    const world = { machines: twoSlots, reservations: [reservation({ cores: 4 })], placed: running };
    expect(victims(world, NOW + 995)).toEqual(["dear"]);
  });

  test("keeps its victims out until it ends", () => {
    const world = { reservations: [whole], placed: [placed("frozen", { state: "suspended", preemptions: 1 })] };
    const during = plan(world, NOW + 1500);
    expect(describeWait(during.waits.get("frozen")!, NOW + 1500)).toBe(
      "room on m1 is held for reservation r1; expected to start in 8m20s",
    );
    expect(plan(world, during.nextPlanAtSeconds!).resumes).toEqual(["frozen"]);
  });

  test("keeps out beforehand only jobs that could not be moved in time", () => {
    const waiting = [
      job("stubborn", { preempt: "never" }),
      job("brief", { preempt: "never", timeLimitSeconds: 900 }),
      job("frozen-memory", { needs: memory(8) }),
      job("movable", { preempt: "requeue", needs: memory(8) }),
    ];
    const { starts, waits } = plan({ reservations: [reservation({ cores: 8, memoryBytes: 12 * GIB })], waiting });
    expect(starts.map((start) => start.job)).toEqual(["brief", "movable"]);
    expect(waits.get("stubborn")).toMatchObject({ kind: "held-for-reservation", expectedStartSeconds: NOW + 2000 });
  });

  test("gives its GPUs and its share of the slots to its own jobs alone", () => {
    const { starts } = plan(
      {
        machines: [machine({ slots: 4, gpus: [gpu("a"), gpu("b")] })],
        reservations: [reservation({ cores: 4, gpuUuids: ["a"] })],
        waiting: ["out1", "out2", "out3"]
          .map((id) => job(id, { needs: gpus(1) }))
          .concat(["in1", "in2", "in3"].map((id) => job(id, { needs: gpus(1), reservation: "r1" }))),
      },
      NOW + 1000,
    );
    expect(starts.map((start) => `${start.job} ${start.gpuUuids}`)).toEqual(["out1 b", "out2 b", "in1 a", "in2 a"]);
  });

  test("shields its jobs from higher priorities outside it", () => {
    const world = { reservations: [whole], placed: [placed("inside", { reservation: "r1" })], waiting: [urgent] };
    expect(victims(world, NOW + 1500)).toEqual([]);
  });

  test("takes the victims that it can, and names the job that it cannot move", () => {
    const world = { reservations: [whole], placed: [placed("stubborn", { preempt: "never" }), placed("meek")] };
    expect(describeConflict(plan(world).conflicts[0]!)).toContain("while job stubborn runs");
    expect(plan(world, NOW + 1000)).toMatchObject({
      preemptions: [{ job: "meek" }],
      conflicts: [{ jobs: ["stubborn"] }],
    });
  });
});

describe("booking", () => {
  const book = (changes: Partial<BookingRequest>, world: Partial<QueueSnapshot> = {}) =>
    bookReservation({ ...reservation({ id: "new" }), machine: null, gpus: 0, ...changes }, snapshot(world), NOW);

  test("refuses what overlaps, and accepts what only touches or fits between", () => {
    const first = reservation({ cores: 5, endSeconds: NOW + 1500 });
    const reservations = [first, reservation({ id: "r2", cores: 5, startSeconds: NOW + 1500 })];
    expect(() => book({ cores: 4 }, { reservations })).toThrow(/reservations r1, r2: it needs 4 cores \(3 unbooked\)/);
    expect(book({ cores: 3 }, { reservations }).conflict).toBeNull();
    expect(book({ cores: 8, startSeconds: NOW, endSeconds: NOW + 1000 }, { reservations }).conflict).toBeNull();
  });

  test.each([
    [{ cores: 9 }, /too small.*9 cores \(8 in all\)/],
    [{ gpus: 1 }, /1 GPU \(0 in all\)/],
    [{}, /books nothing/],
    [{ cores: 1, endSeconds: NOW + 5 }, /must end after/],
    [{ cores: 1, machine: "m9" }, /no machine called "m9"/],
  ])("refuses %j", (changes, message) => {
    expect(() => book(changes)).toThrow(message);
  });

  test("picks the machine and the GPUs where it does least harm, and says when a job is in the way", () => {
    const machines = [machine({ gpus: [gpu("a"), gpu("b")] }), machine({ name: "m2" })];
    const world = { machines, placed: [placed("stubborn", { preempt: "never", needs: gpus(1), gpuUuids: ["a"] })] };
    expect(book({ cores: 8 }, world).reservation.machine).toBe("m2");
    expect(book({ gpus: 1 }, world)).toMatchObject({ reservation: { gpuUuids: ["b"] }, conflict: null });
    expect(book({ gpus: 2 }, world).conflict?.jobs).toEqual(["stubborn"]);
  });
});
