import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { groupBy } from "../../src/model/statistics.js";
import { EtcdPool, Link } from "../support/etcd.js";
import { until } from "../support/lab.js";
import { needPrograms } from "../support/tools.js";

const PATIENCE_MS = 120_000;

test("1,000 jobs finish while a daemon, a lead and etcd's leader are killed and a daemon is cut off", {
  timeout: 300_000,
}, async (context) => {
  needPrograms(context, "etcd");
  const pool = new EtcdPool();
  const link = new Link();
  onTestFinished(() => pool.close().then(() => link.close()), PATIENCE_MS);
  await link.to((await pool.start(3)).urls);
  const flags = (group) => ["--group", String(group), "--max-running", "6", "--lost-after", "1s"];
  const [lead, steady] = await Promise.all([pool.add("lead", flags(0)), pool.add("steady", flags(1))]);
  const [cutOff, crashing] = await Promise.all([
    pool.add("cut-off", flags(1), link.urls),
    pool.add("crashing", flags(0)),
  ]);

  const ledger = join(pool.root, "ledger");
  const runs = () => readFileSync(ledger, { encoding: "utf8", flag: "a+" }).split("\n").filter(Boolean);
  const afterRuns = (count) => until(() => runs().length >= count, PATIENCE_MS);
  const record = `echo $FAIRWARP_JOB_ID >> ${ledger}`;
  const outlasting = (requestedNode, preempt) =>
    steady.submit(`${record}; until [ -e ${ledger}.end ]; do sleep 0.2; done`, { requestedNode, preempt });
  const [presumedLost, stillRunning] = [await outlasting("lead", "suspend"), await outlasting("cut-off", "suspend")];
  const restartable = await outlasting("cut-off", "requeue");
  await afterRuns(3);
  for (const [lab, preempt] of [
    [lead, "suspend"],
    [steady, "requeue"],
    [cutOff, "suspend"],
    [crashing, "requeue"],
  ] as const) {
    await lab.submit(`${record}; sleep 0.15`, { array: "1-250", preempt });
  }

  await afterRuns(100);
  await crashing.killDaemon();
  await crashing.restart();
  await afterRuns(200);
  link.cut();
  await lead.killDaemon();
  await until(async () => (await steady.api.get("/nodes")).find(({ name }) => name === "crashing").lead);
  await Promise.all([presumedLost, stillRunning].map((id) => steady.reaches(id, "lost")));
  await pool.killMember(await pool.leader());
  link.mend();
  await lead.restart();
  await Promise.all([presumedLost, stillRunning].map((id) => steady.reaches(id, "running")));
  writeFileSync(`${ledger}.end`, "");

  const history = async (lab) => JSON.parse(await lab.ok(["ps", "--all", "--json"]));
  for (const lab of pool.labs)
    await until(async () => (await lab.api.get("/jobs", { limit: 1 })).length === 0, PATIENCE_MS);
  const jobs = await history(steady);
  const timesRun = groupBy(runs(), (id) => id);
  expect(jobs.length).toBe(1003);
  expect(jobs.filter(({ state }) => state !== "completed")).toEqual([]);
  expect(jobs.filter(({ id }) => !timesRun.has(id))).toEqual([]);
  expect(jobs.filter(({ id, preempt }) => preempt !== "requeue" && timesRun.get(id).length > 1)).toEqual([]);
  // Nobody else could take it, so its machine's return takes it back before it runs again.
  expect(timesRun.get(restartable).length).toBe(1);
  const outcomes = (all) => all.map(({ id, state, node }) => `${id} ${state} ${node}`).sort();
  for (const lab of [lead, cutOff]) expect(outcomes(await history(lab))).toEqual(outcomes(jobs));
});
