import { expect, onTestFinished, test, vi } from "vitest";
import { SimulatedMachine } from "../../src/demo/simulated-machine.js";
import { LocalExecutor } from "../../src/executor/local.js";
import { builtInPolicies } from "../../src/executor/policy-menu.js";
import { ReportOutbox } from "../../src/executor/reports.js";
import { Backlog } from "../../src/host/backlog.js";
import { InputError, MachineError, RefusedError } from "../../src/model/errors.js";
import { scratchFolder } from "../support/scratch.js";
import { startRun, termsOf } from "./support.js";

const folder = scratchFolder();
const programs = { hog: { workload: { cpuSeconds: 1, gpuSeconds: 0, threads: 8 } } };
const FEA = { name: "fea", beta: 2, efficiency: 0 };

function open() {
  vi.useFakeTimers();
  let host!: SimulatedMachine;
  const executor = new LocalExecutor((events) => {
    host = new SimulatedMachine({ cores: 4, gpus: 0, programs }, events);
    return host;
  }, builtInPolicies(FEA));
  onTestFinished(() => executor.close());
  const events: string[] = [];
  executor.on("started", (id) => events.push(`started ${id}`)).on("ended", (id) => events.push(`ended ${id}`));
  return {
    executor,
    host,
    events,
    start: (id: string, terms = {}) => startRun(executor, folder, id, ["hog"], { terms }),
    pass: (seconds: number) => void vi.advanceTimersByTime(seconds * 1000),
    shares: () => Object.fromEntries(executor.latest!.control.jobs.map(({ id, measured }) => [id, measured.cpu])),
  };
}

const about = (value: number) => expect.closeTo(value, 1);

test("new terms move the shares, and a paused run keeps its totals but has no share", () => {
  const { executor, start, pass, shares } = open();
  start("a");
  start("b");
  pass(10);
  expect(shares()).toEqual({ a: about(0.5), b: about(0.5) });
  executor.setTerms(termsOf("a", { weight: 3 }));
  pass(10);
  expect(shares()).toEqual({ a: about(0.75), b: about(0.25) });
  executor.setPaused("a", true);
  pass(10);
  expect(shares()).toEqual({ b: about(1) });
  expect(executor.latest!.usage.get("a")!.cpuSeconds).toBeGreaterThan(45);
});

test("a reservation's cores are divided among its runs", () => {
  const { start, pass, shares } = open();
  for (const id of ["a", "b"]) start(id, { reservation: { id: "r", cores: 3 } });
  start("c", { weight: 100 });
  pass(20);
  expect(shares()).toEqual({ a: about(0.375), b: about(0.375), c: about(0.25) });
});

test("commands wait for their run to begin, and never reach the job's next run", () => {
  const { executor, events, start, pass, shares } = open();
  start("a");
  executor.terminate("a", "SIGTERM", 1);
  expect(events).toEqual([]);
  pass(1);
  expect(events).toEqual(["started a", "ended a"]);
  executor.setPaused("a", true);
  start("a");
  pass(5);
  expect(shares()).toEqual({ a: about(1) });
});

test("an ended run's totals are gone from the latest report when the end is announced", () => {
  const { executor, start, pass } = open();
  start("a");
  pass(1);
  const seen = [executor.latest!.usage.has("a")];
  executor.on("ended", () => seen.push(executor.latest!.usage.has("a"))).terminate("a", "SIGTERM", 1);
  pass(1);
  expect(seen).toEqual([true, false]);
});

test.each([
  [new Error("No space left on device"), true],
  [new MachineError("The channel could not be made."), true],
  [new RefusedError("The frame hook has not been built."), false],
])("a start that throws %s is unstarted: %s", (error, unstarted) => {
  const { executor, host, start, pass } = open();
  vi.spyOn(host, "start").mockImplementation(() => {
    throw error;
  });
  const ended = vi.fn();
  executor.on("ended", ended);
  start("a");
  pass(1);
  expect(ended.mock.calls).toMatchObject([
    ["a", { exit: { unstarted, failure: expect.stringContaining(error.message) } }],
  ]);
});

test("a pause overtakes the starts that are waiting", () => {
  const { executor, host, start, pass } = open();
  start("first");
  pass(1);
  const [starts, pauses] = [vi.spyOn(host, "start"), vi.spyOn(host.processes, "setPaused")];
  start("second");
  executor.setPaused("first", true);
  pass(1);
  expect(pauses.mock.invocationCallOrder[0]).toBeLessThan(starts.mock.invocationCallOrder[0]!);
});

test("a burst of work leaves room for other callbacks every few milliseconds", async () => {
  let nowMs = 0;
  vi.spyOn(performance, "now").mockImplementation(() => nowMs);
  const backlog = new Backlog();
  for (let task = 0; task < 400; task++) backlog.add(() => nowMs++);
  const gapsMs: number[] = [];
  while (nowMs < 400) {
    const beforeMs = nowMs;
    await new Promise(setImmediate);
    gapsMs.push(nowMs - beforeMs);
  }
  expect(Math.max(...gapsMs)).toBe(3);
});

test("an unknown policy is refused, and a step that throws stops the executor", () => {
  const { executor, host, pass } = open();
  expect(() => executor.setPolicy({ ...FEA, name: "dfr" })).toThrow(InputError);
  const failed = vi.fn();
  executor.on("failed", failed);
  vi.spyOn(host, "measure").mockImplementation(() => {
    throw new Error("gone");
  });
  pass(5);
  expect(failed.mock.calls).toEqual([[new Error("gone")]]);
});

test("reports for a busy reader do not pile up, and lose no time", () => {
  const { executor, start, pass } = open();
  const send = vi.fn();
  const outbox = new ReportOutbox(send);
  executor.on("report", (report) => outbox.offer(report)).on("ended", (id) => outbox.onEnded(id));
  start("a");
  pass(10);
  expect(send).toHaveBeenCalledTimes(1);
  outbox.onRead();
  const [[first], [second]] = send.mock.calls;
  expect(first.elapsedSeconds + second.elapsedSeconds).toBeCloseTo(10);
  expect(second.slipsSeconds).toHaveLength(40);
  expect(second.control).toBe(executor.latest!.control);
});
