import { describe, expect, it } from "vitest";
import { ExpectedRuntimes } from "../../src/advise/expected-runtimes.js";
import { adviceFromLab, labRecordOf, runsOf } from "../../src/advise/from-lab.js";
import { hereOf } from "../../src/advise/here.js";
import { GIB } from "../../src/model/units.js";
import { adviceFiles } from "./support.js";

const { prices } = adviceFiles();
const job = (runSeconds, rest = {}) => ({
  user: "one",
  command: ["train"],
  cwd: "/a",
  state: "completed",
  gpus: null,
  priority: 0,
  timeLimitSeconds: null,
  runSeconds,
  usage: { cpuSeconds: 8 * runSeconds, gpuSeconds: 0, memoryBytes: 10 * GIB },
  ...rest,
});
const ended = [job(90), job(100), job(120), job(2, { state: "failed" })];
const record = labRecordOf(ended);

it("expects the median of the runs that the job has not outlasted, and only its user's", () => {
  const runtimes = new ExpectedRuntimes();
  for (const run of ended) runtimes.record(run);
  const asked = [job(0), job(95), job(121), job(0, { cwd: "/b" }), job(0, { user: "bo" }), job(0, { command: null })];
  expect(asked.map((one) => runtimes.expectedSeconds(one))).toEqual([100, 110, null, 100, null, null]);
});

it("prefers a command's runs in this folder", () => {
  const jobs = [job(1), job(2, { cwd: "/b" }), job(3, { command: ["other"] })];
  expect([runsOf(["train"], "/b", jobs).length, runsOf(["train"], "/c", jobs).length]).toEqual([1, 2]);
});

it("offers the cloud types that have the memory, slower where they lack the cores", () => {
  const { options } = adviceFromLab(record, prices, {});
  const secondsOn = (name) => options.find(({ instanceType }) => instanceType === name)?.seconds;
  expect(["compute.4", "general.4", "compute.16"].map(secondsOn)).toEqual([
    undefined,
    expect.closeTo(206.7, 0),
    expect.closeTo(100),
  ]);
  expect(options[0]).toMatchObject({ augmented: true, failureRisk: 0.25 });
  expect(adviceFromLab({ ...record, gpus: 1 }, prices, {}).warnings[0]).toMatch(/Nothing in.*1 GPU/);
});

describe("here, after the queue", () => {
  const at = (seconds) => new Date(seconds * 1000).toISOString();
  const running = (seconds) => job(0, { state: "running", expectedEndAt: seconds && at(seconds) });
  const queued = (rest) => job(0, { state: "queued", ...rest });

  it.each([
    ["it starts now", { startsNow: true }, [running(null)], 0, true],
    ["the planner knows", { expectedStartAt: at(500) }, [running(30)], 500, false],
    ["a running job has a history", {}, [running(null), running(30)], 30, true],
    ["others wait ahead", {}, [running(30), running(400), queued(), queued(), queued({ priority: -1 })], 230, false],
    ["nothing is known of those ahead", {}, [running(30), queued({ command: null })], null, null],
  ])("when %s", (_, dryRun, active, waitSeconds, withinLimits) => {
    const queue = { dryRun: { preempts: [], ...dryRun }, priority: 0, active, ended, nowMs: 0 };
    expect(hereOf(record, queue, { deadlineSeconds: 200 })).toMatchObject({ waitSeconds, withinLimits });
  });
});
