import { readdirSync } from "node:fs";
import { expect, test, vi } from "vitest";
import { expireHistory } from "../../src/daemon/retention.js";
import { unrecordedExit } from "../../src/host/process/run-files.js";
import { ADMIN, START_MS, virtualLab } from "../support/virtual-lab.js";

test.for([
  ["ENOSPC: no space left on device, mkdir", "queued"],
  ["channel: Disk quota exceeded", "queued"],
  ["Cannot run fairwarp-supervisor: Resource temporarily unavailable", "queued"],
  ["The frame hooks have not been built", "failed"],
])("a start that meets %s leaves the job %s", async ([failure, state]) => {
  const lab = await virtualLab();
  const start = vi.spyOn(lab.services.host, "start").mockImplementation(() => {
    throw new Error(failure);
  });
  const id = lab.submit("two-seconds");
  lab.pass(10);
  expect(lab.job(id)).toMatchObject({ state, restarts: 0 });
  expect(start.mock.calls.length).toBeLessThan(12);
  start.mockRestore();
  lab.pass(10);
  expect(lab.states(id)).toEqual([state === "queued" ? "completed" : "failed"]);
});

test("a job whose supervisor is killed before it begins is started again", async () => {
  const lab = await virtualLab();
  vi.spyOn(lab.services.host, "start").mockReturnValueOnce(null);
  const id = lab.submit("two-seconds");
  const exit = { ...unrecordedExit(null, "The supervisor was killed."), unstarted: true };
  lab.services.runner.onEnded(id, { exit });
  lab.pass(10);
  expect(lab.job(id)).toMatchObject({ state: "completed", restarts: 0 });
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
