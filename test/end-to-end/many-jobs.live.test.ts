import { spawn } from "node:child_process";
import { openSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { CLI, finish, Lab } from "../support/lab.js";
import { needPrograms } from "../support/tools.js";

let lab: Lab;
beforeAll(async () => {
  lab = await new Lab().serve();
});
afterAll(() => lab.close());

test("--each queues a job for each line, with the flags given", async () => {
  const input = "\ufeffN=1 printenv N > one\r\n# no job\r\necho é > two; exit 4\r\n";
  const { status, stdout } = await lab.cli(["submit", "--each", "-", "--wait", "--weight", "2", "--json"], { input });
  expect(JSON.parse(stdout)).toMatchObject([
    { name: "printenv", weight: 2, exitCode: 0 },
    { name: "echo", weight: 2, exitCode: 4 },
  ]);
  expect([status, lab.read("one"), lab.read("two")]).toEqual([4, "1\n", "é\n"]);
});

test("a request that the daemon stops reading still gets its answer", async () => {
  const input = "true\n".repeat(1000);
  const { status, stderr } = await lab.cli(["submit", "--each", "-"], { input, env: { LARGE: "x".repeat(20_000) } });
  expect([status, stderr]).toEqual([2, expect.stringContaining("limit of 16 MiB")]);
});

test("one request waits for several jobs and arrays, and refuses an unknown id at once", async () => {
  const gated = await lab.submit("until [ -e open ]; do sleep 0.05; done; exit 3");
  const array = await lab.submit("true", { array: "1-2" });
  const wait = (...ids) => lab.api.call("POST", "/jobs/wait", { ids });
  await expect(wait(gated, "nonesuch")).rejects.toThrow('There is no job "nonesuch"');
  const waiting = wait(gated, array, gated);
  await lab.ended(`${array}_2`);
  lab.write("open", "");
  expect((await waiting).map(({ id, exitCode }) => `${id} ${exitCode}`)).toEqual([
    `${gated} 3`,
    `${array}_1 0`,
    `${array}_2 0`,
  ]);
});

test("a list is paged by a job's number as by its id, and a bad time is explained", async () => {
  const ids = [await lab.submit("true"), await lab.submit("true", { array: "1-2" }), await lab.submit("true")];
  const page = async (query) => (await lab.api.get("/jobs", { all: true, limit: 1, ...query })).map(({ id }) => id);
  const number = ids[1].split("-")[1];
  expect([await page({ before: number }), await page({ after: number })]).toEqual([[ids[0]], [ids[2]]]);
  await expect(page({ since: "2026-12-31" })).rejects.toThrow("since must be a time such as 2026-12-31T09:00:00Z");
});

test("an array is one line on a terminal, and a line for each task in a pipe", async (context) => {
  needPrograms(context, "script");
  const env = { ...process.env, FAIRWARP_HOME: lab.home };
  const onTerminal = async (words: string) =>
    (await finish(spawn("script", ["-qec", `${process.execPath} ${CLI} ${words}`, "/dev/null"], { env }))).stdout;
  const id = await lab.submit("true", { array: "1-50", beginAt: "2999-01-01T00:00:00Z" });
  expect((await lab.ok(["ps"])).split("\n")).toHaveLength(51);
  expect((await onTerminal("ps")).trim().split("\n")).toEqual([
    expect.anything(),
    expect.stringContaining("50 queued"),
  ]);
  expect(await onTerminal(`cancel ${id}`)).toBe(`${id}_[1-50] 50 cancelled\r\n`);
});

test("a fault that no command foresaw is a sentence, and not a stack trace", async () => {
  const loop = lab.write("loop", "");
  const { status, stderr } = await lab.cli(["submit", join(loop, "x".repeat(300))]);
  expect(status).not.toBe(0);
  expect(stderr).toMatch(/^fairwarp: [^\n]+\n$/);

  const stdio = ["ignore", openSync("/dev/full", "w"), "pipe"] as const;
  const full = spawn(process.execPath, [CLI, "submit", "--", "true"], {
    stdio: [...stdio],
    env: { FAIRWARP_HOME: lab.home },
  });
  expect(String(Buffer.concat(await full.stderr!.toArray()))).toMatch(/^fairwarp: Cannot write the output: [^\n]+\n$/);
});
