import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { GIB } from "../../src/model/units.js";
import { member, START_MS, virtualLab } from "../support/virtual-lab.js";

describe("admission", () => {
  test("jobs past --max-running wait, say why, and start as slots free up", async () => {
    const lab = await virtualLab({ maxRunning: 2 });
    const array = lab.submit("two-seconds", { array: "1-3" });
    expect(lab.states(array)).toEqual(["running", "running", "queued"]);
    expect(lab.why(`${array}_3`).reason).toMatch(/slot/);
    lab.pass(3);
    expect(lab.states(array)).toEqual(["completed", "completed", "running"]);
  });

  test("memory is admitted by what was asked for, not by what is in use yet", async () => {
    const lab = await virtualLab();
    const ids = [10, 10].map((size) => lab.submit("idle", { memoryBytes: size * GIB }));
    expect(lab.states(...ids)).toEqual(["running", "queued"]);
    expect(() => lab.submit("idle", { memoryBytes: 17 * GIB })).toThrow("17 GiB");
  });

  test("GPU jobs are spread, and an exclusive one waits for a device of its own", async () => {
    const lab = await virtualLab({ gpus: 2 });
    const sharers = [1, 2].map(() => lab.submit("trainer", { gpus: 1 }));
    expect(new Set(sharers.flatMap((id) => lab.job(id).gpuUuids)).size).toBe(2);
    const exclusive = lab.submit("trainer", { gpus: 1, exclusive: true });
    expect(lab.states(exclusive)).toEqual(["queued"]);
    await lab.call("cancelJob", { id: sharers[0] });
    lab.pass(1);
    expect(lab.job(exclusive).gpuUuids).toEqual(lab.job(sharers[0]).gpuUuids);
  });

  test("a stream of small jobs does not starve a large one", async () => {
    const lab = await virtualLab();
    const small = { memoryBytes: 6 * GIB, timeLimitSeconds: 5 };
    lab.submit("idle", small);
    lab.pass(2);
    lab.submit("idle", small);
    const large = lab.submit("idle", { memoryBytes: 16 * GIB });
    lab.submit("idle", { ...small, array: "1-50" });
    lab.pass(7);
    expect(lab.states(large)).toEqual(["running"]);
  });

  test("a drained machine finishes its jobs and starts no more", async () => {
    const lab = await virtualLab();
    const running = lab.submit("two-seconds");
    expect((await lab.call("drainNode", { id: "here", body: { draining: true } })).state).toBe("draining");
    const waiting = lab.submit("idle");
    lab.pass(3);
    expect(lab.states(running, waiting)).toEqual(["completed", "queued"]);
    expect(lab.why(waiting).reason).toMatch(/drain/);
    await lab.call("drainNode", { id: "here", body: { draining: false } });
    expect(lab.states(waiting)).toEqual(["running"]);
  });

  test("a dry run names its victims and changes nothing", async () => {
    const lab = await virtualLab({ maxRunning: 1 });
    const victim = lab.submit("idle");
    const [outcome] = await lab.call("dryRun", { body: { jobs: [{ command: ["idle"], cwd: "/", priority: 1 }] } });
    expect(outcome.preempts).toEqual([victim]);
    lab.pass(1);
    expect(await lab.call("listJobs", { query: { all: "true" } })).toMatchObject([{ id: victim, state: "running" }]);
  });

  test("a request with one bad job queues none", async () => {
    const lab = await virtualLab();
    const jobs = [{}, { gpus: 1 }].map((settings) => ({ command: ["idle"], cwd: "/", ...settings }));
    await expect(lab.call("submitJobs", { body: { jobs } })).rejects.toThrow("GPU");
    expect(lab.services.jobs.active.size).toBe(0);
  });
});

describe("holds", () => {
  test("--begin", async () => {
    const lab = await virtualLab();
    const id = lab.submit("idle", { beginAt: lab.inSeconds(30) });
    lab.pass(31);
    expect(Date.parse(lab.job(id).startedAt) - START_MS).toBe(30_000);
  });

  test("an array's limit", async () => {
    const lab = await virtualLab();
    const array = lab.submit("two-seconds", { array: "0-4:2%2" });
    expect(lab.states(array)).toEqual(["running", "running", "queued"]);
    expect(lab.why(`${array}_4`).kind).toBe("array-limit");
  });

  test.for([
    ["afterok", "two-seconds", "running"],
    ["afterok", "failing", "cancelled"],
    ["afternotok", "failing", "running"],
    ["afternotok", "two-seconds", "cancelled"],
    ["afterany", "failing", "running"],
  ])("%s on %s leaves a job %s", async ([kind, program, state]) => {
    const lab = await virtualLab();
    const id = lab.submit("idle", { dependency: `${kind}:${lab.submit(program)}` });
    expect(lab.why(id).kind).toBe("dependency");
    lab.pass(3);
    expect(lab.states(id)).toEqual([state]);
  });

  test('with "?" any one id is enough, as in Slurm', async () => {
    const lab = await virtualLab();
    const [failing, completing, endless] = ["failing", "two-seconds", "idle"].map((program) => lab.submit(program));
    const id = lab.submit("idle", { dependency: `afterok:${failing}:${completing}?afterany:${endless}` });
    lab.pass(3);
    expect(lab.states(id)).toEqual(["running"]);
  });

  test("a failure cancels the whole chain that depends on it", async () => {
    const lab = await virtualLab();
    const chain = [lab.submit("failing")];
    for (let link = 0; link < 20; link++) chain.push(lab.submit("idle", { dependency: `afterok:${chain.at(-1)}` }));
    lab.pass(2);
    expect(new Set(lab.states(...chain.slice(1)))).toEqual(new Set(["cancelled"]));
  });

  test("a list of 5,000 dependencies works", async () => {
    const lab = await virtualLab({ maxRunning: 1 });
    const array = lab.submit("idle", { array: "1-5000" });
    const ids = lab.services.jobs.named(array).map(({ id }) => id);
    const last = lab.submit("idle", { dependency: `afterany:${ids.join(":")}` });
    expect(lab.why(last).reason).toContain("4,999 others");
    await lab.call("cancelJob", { id: array });
    lab.pass(1);
    expect(lab.states(last)).toEqual(["running"]);
  });
});

describe("a job's end", () => {
  test("retries run it again, and then it fails with its own status", async () => {
    const lab = await virtualLab();
    const id = lab.submit("failing", { retries: 2 });
    lab.pass(6);
    expect(lab.job(id)).toMatchObject({ state: "failed", exitCode: 3, restarts: 2 });
  });

  test("its time limit does not count pauses, and is followed by the grace", async () => {
    const lab = await virtualLab();
    const id = lab.submit("stubborn", { timeLimitSeconds: 10, graceSeconds: 5 });
    lab.pass(5);
    await lab.call("pauseJob", { id });
    lab.pass(60);
    await lab.call("resumeJob", { id });
    lab.pass(9);
    expect(lab.states(id)).toEqual(["running"]);
    lab.pass(2);
    expect(lab.job(id)).toMatchObject({ state: "timeout", exitCode: 137 });
  });

  test("a command that has run before gets an expected end", async () => {
    const lab = await virtualLab();
    expect(lab.job(lab.submit("two-seconds")).expectedEndAt).toBeNull();
    lab.pass(3);
    const secondsLeft = (Date.parse(lab.job(lab.submit("two-seconds")).expectedEndAt) - Date.now()) / 1000;
    expect(secondsLeft).toBeCloseTo(2, 0);
  });
});

describe("preemption", () => {
  test("a higher priority suspends a job at once, which is told why and then comes back", async () => {
    const lab = await virtualLab({ maxRunning: 1 });
    const victim = lab.submit("idle");
    const urgent = lab.submit("two-seconds", { priority: 5 });
    lab.pass(0.1);
    expect(lab.states(victim, urgent)).toEqual(["paused", "running"]);
    expect(lab.job(victim).reason).toContain(urgent);
    lab.pass(3);
    expect(lab.job(victim)).toMatchObject({ state: "running", preemptions: 1, restarts: 0, reason: null });
  });

  test.for([
    ["requeue", { state: "running", restarts: 1 }],
    ["cancel", { state: "cancelled", restarts: 0 }],
    ["never", { state: "running", restarts: 0, preemptions: 0 }],
  ])("--preempt %s", async ([preempt, afterwards]) => {
    const lab = await virtualLab();
    const victim = lab.submit("idle", { preempt, memoryBytes: 10 * GIB });
    const urgent = lab.submit("two-seconds", { priority: 5, memoryBytes: 10 * GIB });
    lab.pass(4);
    expect(lab.job(victim)).toMatchObject(afterwards);
    expect(lab.states(urgent)).toEqual([preempt === "never" ? "queued" : "completed"]);
  });

  test("an equal priority waits", async () => {
    const lab = await virtualLab({ maxRunning: 1 });
    const ids = [lab.submit("idle", { priority: 5 }), lab.submit("idle", { priority: 5 })];
    lab.pass(5);
    expect(lab.states(...ids)).toEqual(["running", "queued"]);
  });
});

describe("reservations", () => {
  const booking = (lab, more) => ({ body: { startAt: lab.inSeconds(60), endAt: lab.inSeconds(90), ...more } });

  test("the room is ready on time although its victim is slow to leave, and the victim comes back", async () => {
    const lab = await virtualLab();
    const victim = lab.submit("stubborn", { memoryBytes: 12 * GIB, preempt: "requeue" });
    const { id: reservation } = await lab.call("reserve", booking(lab, { memoryBytes: 8 * GIB }));
    const inside = lab.submit("idle", { reservation, memoryBytes: 8 * GIB, timeLimitSeconds: 20 });
    lab.pass(61);
    expect(lab.states(victim, inside)).toEqual(["queued", "running"]);
    expect(Date.parse(lab.job(inside).startedAt) - START_MS).toBeCloseTo(60_000, -1);
    lab.pass(30);
    expect(lab.job(victim)).toMatchObject({ state: "running", restarts: 1 });
  });

  test("reserved cores go to the jobs inside", async () => {
    const lab = await virtualLab();
    for (const user of ["a", "b", "c"]) lab.submit("hog", {}, member(user));
    const { id: reservation } = await lab.call("reserve", booking(lab, { cores: 3 }));
    const inside = lab.submit("hog", { reservation });
    lab.pass(70);
    expect(lab.job(inside).share.measured.cpu).toBeGreaterThan(0.72);
  });

  test("a conflict is refused, and names the other", async () => {
    const lab = await virtualLab({ gpus: 1 });
    const { id } = await lab.call("reserve", booking(lab, { gpus: 1 }));
    await expect(lab.call("reserve", booking(lab, { gpus: 1 }))).rejects.toThrow(id);
  });

  test("giving one up cancels the jobs that wait for it", async () => {
    const lab = await virtualLab();
    const { id } = await lab.call("reserve", booking(lab, { cores: 1 }));
    const inside = lab.submit("idle", { reservation: id });
    await lab.call("cancelReservation", { id });
    expect(lab.states(inside)).toEqual(["cancelled"]);
  });
});

test("a long queue takes more jobs, and past its limit refuses them without waiting", async () => {
  const lab = await virtualLab();
  const beginAt = lab.inSeconds(3600);
  lab.submit("idle", { array: "0-1000", beginAt });
  expect(lab.states(lab.submit("idle", { beginAt }))).toEqual(["queued"]);
  const jobs = ["1-10000", "1-9000"].map((array) => ({ command: ["idle"], cwd: "/", array }));
  await expect(lab.call("submitJobs", { body: { jobs } })).rejects.toThrow("at most 20000 unfinished jobs");
});

test("an ended job leaves memory, and is read from the database", async () => {
  const lab = await virtualLab();
  expect(() => lab.services.jobs.resolve("last", "root")).toThrow("you have none");
  const id = lab.submit("two-seconds");
  const [whileActive] = lab.services.jobs.named(id);
  lab.pass(3);
  expect(lab.services.jobs.active.size + lab.services.jobs.placed.size).toBe(0);
  expect(lab.services.jobs.named(id)[0]).not.toBe(whileActive);
  expect(lab.states(id)).toEqual(["completed"]);
});

test("a reason keeps the letter case of a machine's name", async () => {
  const lab = await virtualLab();
  await lab.call("drainNode", { id: "here", body: { draining: true } });
  expect(lab.why(lab.submit("idle")).reason).toContain("here is draining");
});

test.for([
  [false, "cancelled"],
  [true, "completed"],
])("a client leaves, and its run's exit is on record (%s), so the job is %s", async ([hasExited, state]) => {
  const lab = await virtualLab();
  const { attachments, home } = lab.services;
  const id = lab.submit("two-seconds", { attached: true });
  await attachments.attend(id, 1, new AbortController().signal).next();
  lab.pass(1);
  const exit = { version: 1, exitCode: 0, signal: 0, failure: "", cpuMicroseconds: 0 };
  if (hasExited) writeFileSync(join(home.runDirectory(id, 1), "exit.json"), JSON.stringify(exit));
  attachments.dismiss(id, 1);
  lab.pass(3);
  expect(lab.states(id)).toEqual([state]);
});
