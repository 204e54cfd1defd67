import { describe, expect, test } from "vitest";
import { plus } from "../../src/accounts/charges.js";
import { sumOf } from "../../src/model/statistics.js";
import { GIB, HOUR_SECONDS, MIB } from "../../src/model/units.js";
import { member, virtualLab } from "../support/virtual-lab.js";

const [first, second, third] = ["first", "second", "third"].map(member);

/** Each user's part of the four cores over ten seconds, once things have settled. */
function cpuSharesOf(lab, callers) {
  const usedBy = ({ user }) => sumOf([...lab.services.jobs.unfinishedOf(user).values()], (job) => job.usage.cpuSeconds);
  lab.pass(5);
  const before = callers.map(usedBy);
  lab.pass(10);
  return callers.map((caller, at) => (usedBy(caller) - before[at]) / 40);
}

const near = (shares) => shares.map((share) => expect.toSatisfy((value) => Math.abs(value - share) < 0.02));

describe("limits bind what is used", () => {
  test("a job with no --mem that takes its user past their memory is ended, and the largest goes first", async () => {
    const lab = await virtualLab();
    lab.services.users.change("first", { maxMemoryBytes: 7 * GIB });
    const [declared, large, others] = [
      lab.submit("idle", { memoryBytes: 2 * GIB }, first),
      lab.submit("six-gib", {}, first),
      lab.submit("six-gib", {}, second),
    ];
    lab.pass(1);
    expect(lab.states(declared, large, others)).toEqual(["running", "failed", "running"]);
    expect(lab.job(large)).toMatchObject({ cause: "out-of-memory", reason: expect.stringContaining("limit of 7 GiB") });
  });

  test.for([GIB, 64 * MIB])("a small job is spared when a declared one fills a limit of %i bytes", async (limit) => {
    const lab = await virtualLab();
    const ids = [lab.submit("small", {}, first), lab.submit("idle", { memoryBytes: GIB }, first)];
    lab.services.users.change("first", { maxMemoryBytes: limit });
    lab.pass(2);
    expect(lab.states(...ids)).toEqual(["running", "running"]);
  });

  test("memory that was never declared counts at admission, for the machine and for its user", async () => {
    const lab = await virtualLab();
    lab.services.users.change("first", { maxMemoryBytes: 7 * GIB });
    const holder = lab.submit("six-gib", {}, first);
    lab.pass(1);
    const waiting = [
      lab.submit("idle", { memoryBytes: 2 * GIB }, first),
      lab.submit("idle", { memoryBytes: 11 * GIB }, second),
    ];
    expect(waiting.map((id) => lab.why(id).kind)).toEqual(["user-limit", "no-room"]);
    for (const id of waiting) expect(lab.why(id).details.join()).toContain(`${holder} (first, 6 GiB)`);
    expect(lab.why(waiting[0]).details[0]).toContain("users set first --max-mem");
  });

  test.for([
    [0, 0],
    [1, 1],
    [null, 2],
  ])("with --max-gpus %s, jobs with no GPU flags are shown %i cards in all", async ([maxGpus, cardCount]) => {
    const lab = await virtualLab({ gpus: 2 });
    lab.services.users.change("first", { maxGpus });
    const ids = [lab.submit("idle", {}, first), lab.submit("idle", { array: "1-3" }, first)];
    const jobs = ids.flatMap((id) => lab.services.jobs.named(id)).map(({ id }) => lab.job(id));
    expect(new Set(jobs.flatMap((job) => job.gpuUuids)).size).toBe(cardCount);
  });

  test("a job with --gpus goes to the card that its user's other job can see", async () => {
    const lab = await virtualLab({ gpus: 2 });
    lab.services.users.change("first", { maxGpus: 1 });
    const ids = [lab.submit("idle", {}, first), lab.submit("trainer", { gpus: 1 }, first)];
    expect(lab.job(ids[1]).gpuUuids).toEqual(lab.job(ids[0]).gpuUuids);
  });

  test("a user's cores are divided among their jobs, and what one leaves goes to the rest", async () => {
    const lab = await virtualLab();
    lab.services.users.change("first", { maxCpus: 1 });
    const hogs = [lab.submit("hog", { weight: 3 }, first), lab.submit("hog", {}, first)];
    lab.submit("idle", { array: "1-4" }, first);
    expect(cpuSharesOf(lab, [first])).toEqual(near([0.25]));
    expect(lab.job(hogs[0]).usage.cpuSeconds / lab.job(hogs[1]).usage.cpuSeconds).toBeCloseTo(3, 0);
    expect(lab.why(hogs[0]).reason).toContain("its user's limit of 1 core");
  });
});

describe("a pause does not hold room past the time limit", () => {
  const pause = (lab, id) => lab.call("pauseJob", { id, caller: first });

  test("an exclusive job gives way at its promised end, and goes on afterwards", async () => {
    const lab = await virtualLab();
    const holder = lab.submit("idle", { exclusive: true, timeLimitSeconds: 4 }, first);
    lab.pass(1);
    await pause(lab, holder);
    const waiter = lab.submit("two-seconds", {}, second);
    expect(lab.job(waiter).expectedStartAt).toBe(lab.inSeconds(3));
    lab.pass(2.9);
    expect(lab.states(waiter)).toEqual(["queued"]);
    lab.pass(0.2);
    await lab.call("resumeJob", { id: holder });
    expect(lab.states(holder, waiter)).toEqual(["paused", "running"]);
    lab.pass(10);
    expect(lab.job(holder)).toMatchObject({ state: "timeout", runSeconds: expect.closeTo(4, 0) });
  });

  test("nor does one that has been resumed, even with --preempt never", async () => {
    const lab = await virtualLab();
    const holder = lab.submit("idle", { exclusive: true, timeLimitSeconds: 4, preempt: "never" });
    await lab.call("pauseJob", { id: holder });
    const waiter = lab.submit("idle", {}, second);
    lab.pass(3);
    await lab.call("resumeJob", { id: holder });
    lab.pass(1.1);
    expect(lab.states(holder, waiter)).toEqual(["paused", "running"]);
  });

  test.for([
    ["suspend", "timeout"],
    ["requeue", "queued"],
  ])("a job with --preempt %s whose memory is needed is left %s, but only once it is", async ([preempt, state]) => {
    const lab = await virtualLab({ maxRunning: 1 });
    const holder = lab.submit("idle", { memoryBytes: 10 * GIB, timeLimitSeconds: 4, preempt }, first);
    await pause(lab, holder);
    const small = lab.submit("two-seconds", {}, second);
    lab.pass(10);
    expect(lab.states(holder, small)).toEqual(["paused", "completed"]);
    const large = lab.submit("idle", { memoryBytes: 10 * GIB }, second);
    lab.pass(1);
    expect(lab.states(holder, large)).toEqual([state, "running"]);
  });
});

test.for([
  [{ exclusive: true }, 5],
  [{ gpus: 1, exclusive: true }, 2.5],
  [{ memoryBytes: 4 * GIB }, 1.25],
  [{}, 0],
])("five idle seconds with %j count as %f of the whole machine, paused or not", async ([settings, seconds]) => {
  const lab = await virtualLab({ gpus: 2 });
  const id = lab.submit("idle", settings, first);
  lab.pass(2);
  await lab.call("pauseJob", { id });
  lab.pass(3);
  await lab.call("cancelJob", { id });
  expect(lab.services.users.recentUseSeconds("first", Date.now())).toBeCloseTo(seconds, 1);
});

describe("a user's first job starts though another has every slot", () => {
  test("a free slot is not held from them for the other user's waiting jobs", async () => {
    const lab = await virtualLab({ maxRunning: 4 });
    lab.submit("idle", { array: "1-2" }, first);
    lab.submit("idle", { memoryBytes: 16 * GIB, timeLimitSeconds: HOUR_SECONDS }, first);
    for (const gib of [7, 8]) lab.submit("idle", { memoryBytes: gib * GIB }, first);
    lab.services.users.addRecentUse("second", plus(undefined, { cpuSeconds: 1e6 }), Date.now());
    const newcomer = lab.submit("idle", {}, second);
    expect(lab.states(newcomer)).toEqual(["running"]);
    expect(lab.services.jobs.placed.size).toBe(4);
  });

  test("the least busy job gives way until a slot is free, however long its user's queue", async () => {
    const lab = await virtualLab({ maxRunning: 2 });
    lab.services.ledger.charge("second", { cpuSeconds: 1e6 });
    const [sleeper, busy] = [lab.submit("idle", {}, first), lab.submit("hog", {}, first)];
    lab.submit("idle", { array: "1-50" }, first);
    lab.pass(1);
    const newcomer = lab.submit("two-seconds", { array: "1-2" }, second);
    expect(lab.states(sleeper, busy, newcomer)).toEqual(["paused", "running", "running", "queued"]);
    expect(lab.job(sleeper).reason).toContain("had nothing running");
    lab.pass(8);
    expect(lab.states(sleeper, busy, newcomer)).toEqual(["running", "running", "completed", "completed"]);
  });

  test.for([[{ priority: 1 }], [{ preempt: "never" }]])("but no job with %j does", async ([settings]) => {
    const lab = await virtualLab({ maxRunning: 2 });
    lab.submit("idle", { ...settings, array: "1-2" });
    expect(lab.states(lab.submit("idle", {}, second))).toEqual(["queued"]);
  });
});

describe("site rules", () => {
  test("fill in what a job leaves out, refuse what is too long, and are named by why", async () => {
    const lab = await virtualLab({ defaultTime: "1h", maxTime: "2h", defaultMem: "1G" });
    const plain = lab.submit("idle", {}, first);
    expect(lab.job(plain)).toMatchObject({ timeLimitSeconds: HOUR_SECONDS, memoryBytes: GIB });
    expect(lab.why(plain).details.join()).toMatch(/--default-time.*--default-mem/);
    expect(lab.job(lab.submit("idle", { timeLimitSeconds: null }, first)).timeLimitSeconds).toBe(2 * HOUR_SECONDS);
    expect(() => lab.submit("idle", { timeLimitSeconds: 3 * HOUR_SECONDS }, first)).toThrow("--max-time");
    const held = lab.submit("idle", { hold: true }, first);
    const change = { id: held, body: { timeLimitSeconds: null } };
    await expect(lab.call("changeJob", { ...change, caller: first })).rejects.toThrow("--max-time");
    expect(await lab.call("changeJob", change)).toMatchObject([change.body]);
  });

  test("the default memory is cut to its user's limit", async () => {
    const lab = await virtualLab({ defaultMem: "1G", limits: { default: { maxMem: "200M" } } });
    expect(lab.job(lab.submit("idle", {}, first)).memoryBytes).toBe(200 * MIB);
  });

  test("a user's own limit comes before their group's, and that before the default", async () => {
    const lab = await virtualLab({ limits: { default: { maxRunning: 1 }, "@staff": { maxRunning: 2 } } });
    lab.services.users.change("third", { maxRunning: null });
    const callers = [first, { ...second, groups: ["staff"] }, { ...third, groups: ["staff"] }];
    const arrays = callers.map((caller) => lab.submit("idle", { array: "1-3" }, caller));
    expect(arrays.map((id) => lab.states(id).filter((state) => state === "running").length)).toEqual([1, 2, 3]);
    expect(lab.why(`${arrays[1]}_3`).details[0]).toContain("the group @staff");
    lab.services.users.change("third", null);
    expect(lab.services.users.settingsOf("third").maxRunning).toBe(2);
  });
});

describe("idle jobs", () => {
  test("are marked after the site's time, unlike one that works or is held back", async () => {
    const lab = await virtualLab({ idleAfter: "30s" });
    const ids = [lab.submit("idle"), lab.submit("hog"), lab.submit("hog", { maxCpus: 0.01 })];
    lab.pass(25);
    expect(lab.job(ids[0]).idleSince).toBeNull();
    lab.pass(10);
    expect(ids.map((id) => lab.job(id).idleSince !== null)).toEqual([true, false, false]);
    expect(lab.why(ids[0]).details[0]).toContain("has been idle");
  });

  test("lose the mark when they work again", async () => {
    const lab = await virtualLab({ idleAfter: "30s" });
    const id = lab.submit("hog");
    lab.pass(1);
    await lab.call("pauseJob", { id });
    lab.pass(35);
    expect(lab.job(id).idleSince).not.toBeNull();
    await lab.call("resumeJob", { id });
    lab.pass(1);
    expect(lab.job(id).idleSince).toBeNull();
  });

  test("are ended if the site says so", async () => {
    const lab = await virtualLab({ idleAfter: "30s", idleAction: "end" });
    const id = lab.submit("idle", { retries: 1 });
    lab.pass(35);
    expect(lab.job(id)).toMatchObject({ state: "cancelled", cause: "idle" });
  });
});

describe("projects", () => {
  const setProject = (lab, id, body) => lab.call("changeProject", { id, body });

  test("share the machine by their weights, then their users, then each user's jobs", async () => {
    const lab = await virtualLab();
    await setProject(lab, "vision", { weight: 3 });
    lab.services.users.change("second", { weight: 2 });
    lab.submit("hog", { project: "vision", array: "1-5" }, first);
    lab.submit("hog", { project: "vision" }, second);
    lab.submit("idle", { project: "vision", array: "1-3" }, second);
    lab.submit("hog", {}, third);
    expect(cpuSharesOf(lab, [first, second, third])).toEqual(near([0.25, 0.5, 0.25]));
  });

  test("order the queue before their users do", async () => {
    const lab = await virtualLab({ maxRunning: 1 });
    await setProject(lab, "vision", {});
    lab.submit("hog", { project: "vision", timeLimitSeconds: 20 }, first);
    const ids = [lab.submit("idle", { project: "vision" }, second), lab.submit("idle", {}, third)];
    lab.pass(21);
    expect(lab.states(...ids)).toEqual(["queued", "running"]);
  });

  test("hold their members to their limits, with the flag or without, and keep others out", async () => {
    const lab = await virtualLab();
    await setProject(lab, "vision", { maxRunning: 1, members: ["first", "@lab"] });
    const ids = [lab.submit("idle", {}, first), lab.submit("idle", {}, { ...second, groups: ["lab"] })];
    expect(lab.states(...ids)).toEqual(["running", "queued"]);
    expect(lab.why(ids[1]).reason).toContain("its project's limit");
    expect(() => lab.submit("idle", { project: "vision" }, third)).toThrow("not a member");
    expect(() => lab.submit("idle", { project: "vison" }, first)).toThrow("no project");
    expect((await lab.call("listUsers")).map(({ name }) => name)).toEqual(["first", "second"]);
  });

  test("and jobs each have their usage, used against held", async () => {
    const lab = await virtualLab();
    await setProject(lab, "vision", {});
    const id = lab.submit("six-gib", { project: "vision", memoryBytes: 8 * GIB, timeLimitSeconds: 100 }, first);
    lab.submit("two-seconds", {}, first);
    lab.pass(110);
    const inGibSeconds = (rows) =>
      rows.map((row) => [
        row.project,
        Math.round(row.memoryByteSeconds / GIB / 10),
        Math.round(row.heldMemoryByteSeconds / GIB / 10),
      ]);
    const expected = [
      [null, 0, 0],
      ["vision", 60, 80],
    ];
    expect(inGibSeconds(await lab.call("getUsage", { query: { per: "project" } }))).toEqual(expected);
    const byJob = await lab.call("getUsage", { query: { per: "job", project: "vision" } });
    expect(byJob).toMatchObject([{ job: id, name: "six-gib", user: "first" }]);
    expect(inGibSeconds(byJob)).toEqual(expected.slice(1));
  });
});
