// What one careless user could do to another, under two real uids.
import { afterAll, afterEach, beforeAll, beforeEach, expect, test } from "vitest";
import { MIB } from "../../src/model/units.js";
import { cliForOtherUsers } from "../support/installed-copy.js";
import { Lab, until } from "../support/lab.js";
import { need, needPrograms } from "../support/tools.js";

const isRoot = process.getuid?.() === 0;
const lab = new Lab();
const cli = isRoot ? cliForOtherUsers(lab.root) : "";
// Accounts that every Debian has, so that the test need not add any.
const careless = { uid: 1, gid: 1, cli };
const other = { uid: 2, gid: 2, cli };
const submit = (user, line: string, ...flags: string[]) => lab.ok(["submit", ...flags, "--", "sh", "-c", line], user);

beforeAll(() => isRoot && lab.serve(["--multi-user", "--max-running", "2", "--user-log-limit", "3M"], { cli }));
beforeEach((context) => need(context, isRoot, "root, to run jobs as two users"));
afterEach(async () => {
  if (!isRoot) return;
  for (const { id } of await lab.api.get("/jobs")) await lab.api.call("POST", `/jobs/${id}/cancel`, { force: true });
  await until(async () => (await lab.api.get("/jobs")).length === 0);
});
afterAll(() => lab.close());

test("a job with no --mem is held to its user's memory limit", async (context) => {
  needPrograms(context, "perl");
  await lab.api.call("PATCH", "/users/1", { maxMemoryBytes: 100 * MIB });
  const line = `perl -e '$x = "a" x (150 << 20); sleep 60'`;
  const [greedy, free] = await Promise.all([submit(careless, line), submit(other, line)]);
  expect(await lab.ended(greedy)).toMatchObject({ state: "failed", cause: "out-of-memory" });
  expect((await lab.job(free)).state).toBe("running");
  await lab.api.call("DELETE", "/users/1");
});

test("a paused exclusive job gives the machine up at its time limit, and is charged for having kept it", async () => {
  const id = await submit(careless, "sleep 100", "--exclusive", "--time", "4s");
  await lab.api.call("POST", `/jobs/${id}/pause`);
  expect((await lab.ended(await submit(other, "true"))).state).toBe("completed");
  const { user, state } = await lab.job(id);
  expect(state).toBe("paused");
  expect((await lab.api.get("/users")).find(({ name }) => name === user).recentUseSeconds).toBeGreaterThan(3.5);
});

test("a user's first job starts while another's sleeping jobs have every slot", async () => {
  const [, last] = (await submit(careless, "sleep 100", "--array", "1-10")).split("\n");
  await lab.reaches(last, "running");
  expect(await lab.ok(["run", "--", "echo", "served"], other)).toBe("served");
  await lab.reaches(last, "running");
});

test("a user past their limit of logs loses their own oldest, and can delete the rest", async () => {
  const write = async (user) => (await lab.ended(await submit(user, "head -c 2M /dev/zero"))).id;
  const [others, oldest, newest] = [await write(other), await write(careless), await write(careless)];
  await until(() => lab.daemonLog.includes("freed some of a log"));
  expect(await lab.ok(["logs", oldest])).toContain("was removed");
  expect((await lab.cli(["logs", "--delete", others], careless)).status).toBe(1);
  expect(JSON.parse(await lab.ok(["logs", "--delete", "--all", "--json"], careless)).freedBytes).toBeGreaterThan(
    2 * MIB,
  );
  expect([(await lab.ok(["logs", newest])).length < 100, (await lab.ok(["logs", others])).length]).toEqual([
    true,
    2 * MIB,
  ]);
});
