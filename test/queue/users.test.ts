import { existsSync } from "node:fs";
import { describe, expect, test, vi } from "vitest";
import { sumOf } from "../../src/model/statistics.js";
import { DAY_SECONDS, GIB } from "../../src/model/units.js";
import { expireHistory } from "../../src/queue/retention.js";
import { member, virtualLab } from "../support/virtual-lab.js";

const [first, second] = [member("first"), member("second")];

async function cpuShareOf(lab, { user }) {
  const secondsSoFar = async () =>
    sumOf(await lab.call("listJobs", { query: { user } }), (job) => job.usage.cpuSeconds);
  lab.pass(3);
  const before = await secondsSoFar();
  lab.pass(10);
  return ((await secondsSoFar()) - before) / 40;
}

describe("fairness is between users", () => {
  test("ten heavy jobs get no more than one", async () => {
    const lab = await virtualLab();
    lab.submit("hog", { array: "1-10", weight: 1000 }, first);
    lab.submit("hog", {}, second);
    expect(await cpuShareOf(lab, second)).toBeCloseTo(0.5, 1);
  });

  test("a user's weight counts", async () => {
    const lab = await virtualLab();
    lab.services.users.change("second", { weight: 3 });
    for (const caller of [first, second]) lab.submit("hog", {}, caller);
    expect(await cpuShareOf(lab, second)).toBeCloseTo(0.75, 1);
  });

  test("recent use orders the queue, and halves in a half-life", async () => {
    const lab = await virtualLab({ maxRunning: 1, halfLife: "1d" });
    lab.submit("hog", { timeLimitSeconds: 20 }, first);
    const ids = [first, second].map((caller) => lab.submit("idle", {}, caller));
    lab.pass(21);
    expect(lab.states(...ids)).toEqual(["queued", "running"]);
    const useIn = (days) => lab.services.users.recentUseSeconds("first", Date.now() + days * DAY_SECONDS * 1000);
    expect(useIn(0)).toBeCloseTo(20, 0);
    expect(useIn(1) / useIn(0)).toBeCloseTo(0.5);
  });

  test("a user's limit holds their jobs back, and nobody else's", async () => {
    const lab = await virtualLab();
    lab.services.users.change("first", { maxRunning: 1 });
    const ids = [first, first, second].map((caller) => lab.submit("idle", {}, caller));
    expect(lab.states(...ids)).toEqual(["running", "queued", "running"]);
    expect(lab.why(ids[1]).reason).toMatch(/limit/);
  });
});

describe("standing", () => {
  test.for([{ priority: 1 }, { targetRate: 30 }, { preempt: "never" }])("%j needs permission", async (settings) => {
    const lab = await virtualLab();
    const id = lab.submit("idle", {}, first);
    expect(() => lab.submit("idle", settings, first)).toThrow("administrator");
    await expect(lab.call("changeJob", { id, body: settings, caller: first })).rejects.toThrow("administrator");
    lab.services.users.change("first", { maxPriority: 1, guarantees: true });
    expect(await lab.call("changeJob", { id, body: settings, caller: first })).toMatchObject([settings]);
  });

  test("a started job's limit can be cut by its user but not extended", async () => {
    const lab = await virtualLab();
    const id = lab.submit("idle", { timeLimitSeconds: 60 }, first);
    const change = (timeLimitSeconds) => lab.call("changeJob", { id, body: { timeLimitSeconds }, caller: first });
    await expect(change(null)).rejects.toThrow("administrator");
    expect(await change(30)).toMatchObject([{ timeLimitSeconds: 30 }]);
  });

  test("nobody enters another's reservation", async () => {
    const lab = await virtualLab();
    const { id } = await lab.call("reserve", {
      body: { startAt: lab.inSeconds(1), endAt: lab.inSeconds(9), cores: 1 },
    });
    expect(() => lab.submit("idle", { reservation: id }, first)).toThrow("is for root");
  });
});

test("usage counts what was used and what was reserved", async () => {
  const lab = await virtualLab({ gpus: 1 });
  lab.submit("hog", { maxCpus: 2, gpus: 0, timeLimitSeconds: 100 }, first);
  lab.submit("idle", { gpus: 1, memoryBytes: GIB, timeLimitSeconds: 50 }, second);
  lab.pass(110);
  const near = (seconds) => expect.closeTo(seconds, -1);
  expect(await lab.call("getUsage")).toMatchObject([
    { user: "first", cpuSeconds: near(200), reservedCpuSeconds: near(200), reservedGpuSeconds: 0 },
    { user: "second", gpuSeconds: 0, reservedGpuSeconds: near(50) },
  ]);
});

test("logs expire first, then jobs and usage, and never those of a running job", async () => {
  const lab = await virtualLab({ keepLogs: "1d", keepJobs: "10d" });
  const ids = [lab.submit("two-seconds"), lab.submit("idle")];
  lab.pass(3);
  const endedAtMs = Date.now();
  vi.useRealTimers();
  const keptAfter = async (days) => {
    await expireHistory(lab.services, endedAtMs + days * DAY_SECONDS * 1000);
    const { home, store, ledger } = lab.services;
    return {
      logs: ids.map((id) => existsSync(home.logDirectory({ id }))),
      jobs: ids.map((id) => store.has(id)),
      usageRows: ledger.report({ sinceMs: 0, untilMs: 2 * endedAtMs, period: "total" }).length,
    };
  };
  expect(await keptAfter(0.5)).toEqual({ logs: [true, true], jobs: [true, true], usageRows: 1 });
  expect(await keptAfter(2)).toEqual({ logs: [false, true], jobs: [true, true], usageRows: 1 });
  expect(await keptAfter(11)).toEqual({ logs: [false, true], jobs: [false, true], usageRows: 0 });
});

test("a job's environment leaves the database when it ends", async () => {
  const lab = await virtualLab();
  lab.submit("two-seconds", { environment: { KEY: "secret-value" } });
  const holdsSecret = () => lab.services.database.serialize().includes("secret-value");
  expect(holdsSecret()).toBe(true);
  lab.pass(3);
  expect(holdsSecret()).toBe(false);
});

test("while the database cannot be written nothing is acknowledged or started, and no end is forgotten", async () => {
  const lab = await virtualLab({ maxRunning: 1 });
  const ids = [lab.submit("failing"), lab.submit("idle")];
  lab.services.database.pragma("query_only = ON");
  expect(() => lab.submit("idle")).toThrow("readonly");
  lab.pass(5);
  expect(lab.states(...ids)).toEqual(["failed", "queued"]);
  lab.services.database.pragma("query_only = OFF");
  lab.pass(3);
  expect(lab.services.store.list({ limit: 9 }).map(({ phase }) => phase)).toMatchObject([
    { exitCode: 3 },
    { kind: "running" },
  ]);
});

test("a name in govern that can match nobody is pointed out", async () => {
  const lab = await virtualLab();
  vi.useRealTimers();
  lab.services.config.govern = ["@root", "@nosuchgroup", "nosuchuser", "root"];
  expect(await lab.services.logins.doubtsAboutNames()).toEqual([
    'govern names "@nosuchgroup", but there is no such group now.',
    'govern names "nosuchuser", but there is no such user now.',
    'govern names "root", a system account, which is never governed.',
  ]);
});
