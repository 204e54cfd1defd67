import { readdirSync, rmSync } from "node:fs";
import { expect, test, vi } from "vitest";
import { unrecordedExit } from "../../src/host/process/run-files.js";
import { MachineError, RefusedError } from "../../src/model/errors.js";
import { expireHistory } from "../../src/queue/retention.js";
import { ADMIN, START_MS, virtualLab } from "../support/virtual-lab.js";

test.for([
  [Object.assign(new Error("ENOSPC: no space left on device, mkdir"), { code: "ENOSPC" }), "queued"],
  [new MachineError("channel: Disk quota exceeded"), "queued"],
  [new Error("Cannot run fairwarp-supervisor: No such file or directory"), "queued"],
  [new RefusedError("The frame hooks have not been built"), "failed"],
])("a start that meets %s leaves the job %s", async ([failure, state]) => {
  const lab = await virtualLab();
  const start = vi.spyOn(lab.host, "start").mockImplementation(() => {
    throw failure;
  });
  const id = lab.submit("two-seconds");
  lab.pass(10);
  expect(lab.job(id)).toMatchObject({ state, restarts: 0, reason: expect.stringContaining(failure.message) });
  expect(start.mock.calls.length).toBeLessThan(8);
  start.mockRestore();
  lab.pass(10);
  expect(lab.states(id)).toEqual([state === "queued" ? "completed" : "failed"]);
});

test("supervisors that always die at start are tried seldom, logged once and explained", async () => {
  const lab = await virtualLab();
  const logged = vi.spyOn(lab.services.log, "error");
  const exit = { ...unrecordedExit(null, "The supervisor was killed."), unstarted: true };
  const start = vi.spyOn(lab.host, "start").mockImplementation(({ id }) => {
    setTimeout(() => lab.services.executor.emit("ended", id, { exit }), 10);
    return null;
  });
  const array = lab.submit("two-seconds", { array: "1-3" });
  for (let step = 0; step < 1000; step++) {
    lab.pass(0.005);
    if (step > 10)
      expect(lab.why(`${array}_1`)).toMatchObject({
        kind: "machine-fault",
        reason: expect.stringContaining("supervisor died"),
      });
  }
  expect(start.mock.calls.length).toBeLessThanOrEqual(3 + 4);
  expect(logged).toHaveBeenCalledOnce();
  start.mockRestore();
  lab.pass(10);
  expect(lab.job(`${array}_1`)).toMatchObject({ state: "completed", restarts: 0, runs: [{ state: "completed" }] });
  expect((await lab.call("getStatus")).problem).toBeNull();
});

test("a fault that only one job meets keeps no other waiting for long", async () => {
  const lab = await virtualLab();
  const unlucky = lab.submit("idle");
  const realStart = lab.host.start.bind(lab.host);
  vi.spyOn(lab.host, "start").mockImplementation((launch, hooks) => {
    if (launch.id === unlucky) throw new MachineError("no");
    return realStart(launch, hooks);
  });
  lab.pass(1);
  const other = lab.submit("two-seconds");
  lab.pass(10);
  expect(lab.states(other)).toEqual(["completed"]);
});

test("the folders of runs and logs are made again when they have been removed", async () => {
  const lab = await virtualLab();
  for (const folder of [lab.services.home.runs, lab.services.home.logs]) rmSync(folder, { recursive: true });
  const id = lab.submit("two-seconds");
  lab.pass(3);
  expect(lab.states(id)).toEqual(["completed"]);
});

test("a daemon whose home has gone says so, and fails no job", async () => {
  const lab = await virtualLab({ maxRunning: 1 });
  const ids = [lab.submit("two-seconds"), lab.submit("idle")];
  rmSync(lab.services.home.path, { recursive: true });
  lab.pass(10);
  expect(lab.states(...ids)).toEqual(["completed", "queued"]);
  expect(lab.why(ids[1]).reason).toContain("has been removed");
  expect((await lab.call("getStatus")).problem).toContain(lab.services.home.path);
});

test("a job does not end before it started when the clock is set back", async () => {
  const lab = await virtualLab();
  const id = lab.submit("two-seconds");
  vi.setSystemTime(START_MS - 3_600_000);
  lab.pass(10);
  const { startedAt, endedAt, runSeconds } = lab.job(id);
  expect(endedAt).toBe(startedAt);
  expect(runSeconds).toBeCloseTo(2, 0);
});

test("use is counted once, however often its commit fails", async () => {
  const { database, jobs, ledger, users } = (await virtualLab()).services;
  // A deferred constraint fails where a full disk does: at the commit, after every statement has run.
  database.exec(`
    CREATE TABLE orphans (name REFERENCES users DEFERRABLE INITIALLY DEFERRED);
    CREATE TRIGGER spoil AFTER INSERT ON users BEGIN INSERT INTO orphans VALUES ('nobody'); END`);
  ledger.charge(ADMIN.user, { cpuSeconds: 40 });
  expect([jobs.flush(), jobs.flush()]).toEqual([false, false]);
  database.exec("DROP TRIGGER spoil");
  expect(jobs.flush()).toBe(true);
  expect(users.recentUseSeconds(ADMIN.user, Date.now())).toBe(10);
});

test("on a full disk old logs still expire, and that of a job which has just ended does not", async () => {
  const lab = await virtualLab({ keepLogs: "10s", keepJobs: "10s" });
  lab.submit("failing");
  lab.pass(20);
  const fresh = lab.submit("failing");
  lab.services.database.pragma("query_only = ON");
  lab.pass(3);
  expect(lab.states(fresh)).toEqual(["failed"]);
  const nowMs = Date.now();
  vi.useRealTimers();
  await expect(expireHistory(lab.services, nowMs)).rejects.toThrow("readonly");
  expect(readdirSync(lab.services.home.logs)).toEqual([fresh]);
});
