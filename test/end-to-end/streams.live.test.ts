import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { buffer, text } from "node:stream/consumers";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { type Job, jobPath } from "../../src/model/job.js";
import { CLI, finish, Lab, until } from "../support/lab.js";

const lab = new Lab();
beforeAll(() => lab.serve());
afterAll(() => lab.close());

const awaitFile = (name: string) => `until [ -e ${name} ]; do sleep 0.05; done`;
const named = (name: string) =>
  until(async () => (await lab.api.get<Job[]>("/jobs", { all: true })).find((job) => job.name === name));

/** The command, with its input left open. */
function start(args: string[]) {
  const child = spawn(process.execPath, [CLI, ...args], {
    cwd: lab.work,
    env: { ...process.env, FAIRWARP_HOME: lab.home },
  });
  let seen = "";
  child.stdout.on("data", (bytes) => {
    seen += bytes;
  });
  const status = once(child, "close").then(([code]) => code);
  return { child, status, stderr: text(child.stderr), seen: () => seen };
}

describe.concurrent("a terminal", () => {
  test("run --pty gives the job one, and returns its status", async () => {
    const script = "test -t 0 -a -t 1 -a -t 2 && stty size && read word && echo got $word; exit 5";
    const { status, stdout } = await lab.cli(["run", "--pty", "--", "sh", "-c", script], { input: "it\n" });
    expect(status).toBe(5);
    expect(stdout).toMatch(/24 80\r\n.*got it\r\n$/s);
  });

  test("outlives its client, and is attached again with its recent output", async () => {
    const first = start([
      "run",
      "--pty",
      "--name",
      "kept",
      "--",
      "sh",
      "-c",
      "echo before; read word; echo $word$word",
    ]);
    await until(() => first.seen().includes("before"));
    first.child.kill("SIGKILL");
    await first.status;
    const { id } = await named("kept");
    const again = await lab.cli(["attach", id], { input: "ha\n" });
    expect(again).toEqual({ status: 0, stdout: "before\r\nha\r\nhaha\r\n", stderr: "" });
  });

  test("submit --pty starts unattended, and attaching after its end shows how it ended", async () => {
    const id = await lab.ok(["submit", "--pty", "--", "sh", "-c", "test -t 1 && echo fine; exit 3"]);
    await lab.ended(id);
    expect(await lab.cli(["attach", id])).toEqual({ status: 3, stdout: "fine\r\n", stderr: "" });
  });

  test("a job without one cannot be attached", async () => {
    const { status, stderr } = await lab.cli(["attach", await lab.submit("true")]);
    expect([status, stderr]).toEqual([1, expect.stringContaining("has no terminal")]);
  });

  test("is not offered over TCP, even with a token", async () => {
    const id = await lab.submit("true", { pty: true });
    const headers = { authorization: `Bearer ${JSON.parse(await lab.ok(["token", "--json"])).token}` };
    for (const [method, action] of [
      ["GET", "attach?client=1"],
      ["POST", "stream?run=1"],
    ]) {
      const response = await fetch(new URL(`/api/v1${jobPath(id, action)}`, lab.url), { method, headers });
      expect([response.status, await response.text()]).toEqual([403, expect.stringContaining("Unix socket")]);
    }
  });
});

describe.concurrent("the three plain stream requests", () => {
  test("carry input and both outputs, over a retry", async () => {
    const script = 'if [ $FAIRWARP_RESTART_COUNT = 0 ]; then cat; exit 1; fi; echo "again$(cat)" >&2';
    const id = await lab.submit(script, { attached: true, retries: 1 });
    const input = randomBytes(3e6);
    const written = lab.api.open("PUT", jobPath(id, "streams/stdin"), (request) => request.end(input));
    const [stdout, stderr] = await Promise.all(
      ["stdout", "stderr"].map(async (stream) => buffer(await lab.api.open("GET", jobPath(id, `streams/${stream}`)))),
    );
    expect([stdout!.equals(input), String(stderr), await text(await written)]).toEqual([true, "again\n", "{}"]);
  });

  test("cancel the job when a reader goes", async () => {
    const id = await lab.submit("yes", { attached: true });
    const [stdout] = await Promise.all(
      ["stdout", "stderr"].map((stream) => lab.api.open("GET", jobPath(id, `streams/${stream}`))),
    );
    await once(stdout!, "data");
    stdout!.destroy();
    expect(await lab.ended(id)).toMatchObject({ state: "cancelled", cause: "client-gone" });
  });
});

test("no client loses a byte when the daemon is killed, whether its job is queued, running or ends meanwhile", async () => {
  const run = (name: string, script: string, ...flags: string[]) =>
    start(["run", "--name", name, ...flags, "--", "sh", "-c", script]);
  const running = run("running", "cat; exit 4");
  const ending = run("ending", `echo 1; ${awaitFile("down")}; seq 2 14; exit 6`);
  const retried = run("retried", `echo try; ${awaitFile("down")}; test $FAIRWARP_RESTART_COUNT = 1`, "--retries", "1");
  const interrupted = run("interrupted", "trap 'echo caught; exit 9' INT; echo 1; sleep 60");
  const terminal = run("terminal", "read a; read b; read c; echo $a$b$c", "--pty");
  const queued = run("queued", "cat", "--dependency", `afterany:${(await named("running")).id}`);
  queued.child.stdin.end("waited");
  await named("queued");
  for (const { child } of [running, terminal]) child.stdin.write("1\n");
  await until(() => [running, ending, retried, interrupted, terminal].every(({ seen }) => seen() !== ""));

  await lab.killDaemon();
  lab.write("down", "");
  for (const { child } of [running, terminal]) child.stdin.write("2\n");
  interrupted.child.kill("SIGINT");
  await until(() => running.seen().includes("2") && terminal.seen().includes("2"));
  expect([await interrupted.status, interrupted.seen()]).toEqual([9, "1\ncaught\n"]);
  expect([await ending.status, ending.seen().trim().split("\n").length]).toEqual([6, 14]);

  await lab.restart();
  for (const { child } of [running, terminal]) child.stdin.end("3\n");
  expect([await running.status, running.seen(), await running.stderr]).toEqual([4, "1\n2\n3\n", ""]);
  expect([await terminal.status, terminal.seen()]).toEqual([0, "1\r\n2\r\n3\r\n123\r\n"]);
  expect([await retried.status, retried.seen()]).toEqual([0, "try\ntry\n"]);
  expect([await queued.status, queued.seen()]).toEqual([0, "waited"]);
  await until(() => readdirSync(join(lab.home, "streams")).length === 0);
});

test("a client whose job's supervisor is killed says that output may be missing", async () => {
  const client = lab.spawn(["run", "--", "sh", "-c", "echo $PPID > supervisor; exec sleep 60"]);
  const finished = finish(client);
  process.kill(Number(await until(() => lab.read("supervisor"))), "SIGKILL");
  expect(await finished).toMatchObject({ status: 1, stderr: expect.stringContaining("did not arrive") });
});
