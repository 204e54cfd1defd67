import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { openDatabase } from "../../src/store/database.js";
import { MIGRATIONS } from "../../src/store/migrations.js";
import { SampleStore } from "../../src/store/samples.js";
import { START_MS, virtualLab } from "../support/virtual-lab.js";

// Each fixture was written by a daemon of its format, with the same few jobs.
const FORMATS = [1, 2];
const fixtureOf = (format) => join(import.meta.dirname, `../fixtures/database-format-${format}.db`);

test.for(FORMATS)("a database of format %i opens whole, and its queue runs on", async (format) => {
  const lab = await virtualLab({ gpus: 1, database: fixtureOf(format) });
  const { store, database, events, config } = lab.services;
  const jobs = await lab.call("listJobs", { query: { all: "true" } });
  expect(jobs.map(({ name, state, exitCode, user }) => [name, state, exitCode, user])).toEqual([
    ["ended", "failed", 3, "first"],
    ["ended", "failed", 3, "first"],
    ["running", "running", null, "first"],
    ["waiting", "queued", null, "first"],
  ]);
  expect(store.launchOf(store.named(jobs[3].id)[0].submission).environment).toEqual(["KEY=value"]);
  expect(await lab.call("listUsers")).toMatchObject([{ name: "first", weight: 2, maxRunning: 3 }]);
  expect(await lab.call("listReservations")).toMatchObject([{ name: "class", cores: 2 }]);
  expect(await lab.call("listNodes")).toMatchObject([{ reason: "new disks" }]);
  expect(await lab.call("getUsage")).toMatchObject([{ user: "first", gpuSeconds: expect.closeTo(5, 0) }]);
  expect(events.store.between(START_MS, START_MS + 9000, 9).map(({ kind }) => kind)).toEqual(["reservation", "drain"]);
  expect(new SampleStore(database, config.keepJobsSeconds).last(START_MS + 9000).jobs).toMatchObject([
    { id: jobs[2].id },
  ]);
  expect(await lab.call("revokeTokens")).toEqual({ revoked: 1 });

  await lab.services.runWatch.recover();
  lab.services.dispatcher.open();
  await lab.call("drainNode", { id: "here", body: { draining: false } });
  lab.pass(65);
  expect(lab.job(jobs[3].id).state).toBe("completed");
  expect(lab.job(lab.submit("idle")).number).toBe(5);
});

test("every fixture is brought to the same tables and indexes as a new database has", async () => {
  const schemaOf = (database) => database.prepare("SELECT name, sql FROM sqlite_schema ORDER BY name").all();
  for (const format of FORMATS) {
    const { services } = await virtualLab({ database: fixtureOf(format) });
    expect(schemaOf(services.database)).toEqual(schemaOf(openDatabase(":memory:")));
  }
});

test("a database from a later Fairwarp is refused, and left as it is", async () => {
  const path = join((await virtualLab()).services.home.path, "later.db");
  const later = openDatabase(path);
  later.pragma(`user_version = ${MIGRATIONS.length + 1}`);
  later.close();
  const before = readFileSync(path);
  expect(() => openDatabase(path)).toThrow("Upgrade Fairwarp");
  expect(readFileSync(path).equals(before)).toBe(true);
});
