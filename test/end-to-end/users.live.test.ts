import { once } from "node:events";
import { chownSync, existsSync, mkdirSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { afterAll, beforeAll, beforeEach, describe, expect, test } from "vitest";
import { RATIONS } from "../../src/api/rationing.js";
import { cliForOtherUsers } from "../support/installed-copy.js";
import { Lab, until } from "../support/lab.js";
import { need } from "../support/tools.js";

const isRoot = process.getuid?.() === 0;
const lab = new Lab();
const cli = isRoot ? cliForOtherUsers(lab.root) : "";
// Accounts that every Debian has, so that the test need not add any.
const first = { uid: 1, gid: 1, cli };
const second = { uid: 2, gid: 2, cli };

beforeAll(() => isRoot && lab.serve(["--multi-user"], { cli }));
beforeEach((context) => need(context, isRoot, "root, to run jobs as two users"));
afterAll(() => lab.close());

describe.concurrent("a multi-user daemon", () => {
  test("runs a job as whoever the kernel says submitted it", async () => {
    expect(await lab.ok(["run", "--", "sh", "-c", "id -u; id -G"], { ...first, env: { USER: "root" } })).toBe("1\n1");
  });

  test("lets neither user touch or read the other's jobs", async () => {
    const id = await lab.ok(["submit", "--", "sh", "-c", "echo secret-output; sleep 60", "secret-argument"], first);
    for (const args of [["cancel", id], ["pause", id], ["set", id, "--weight", "0.1"], ["logs", id], ["stop"]]) {
      expect(await lab.cli(args, second)).toMatchObject({
        status: 1,
        stdout: "",
        stderr: expect.stringContaining("administrator"),
      });
    }
    const seen = await lab.ok(["ps", "--json"], second);
    expect(JSON.parse(seen).find((job) => job.id === id)).toMatchObject({ command: null, cwd: null, state: "running" });
    expect(seen).not.toContain("secret");
    const snooping = await lab.cli(
      ["run", "--", "grep", "-rs", "secret-", lab.home, join(lab.home, "fairwarp.db"), join(lab.home, "logs", id)],
      second,
    );
    expect(snooping.stdout).toBe("");
    expect(await lab.ok(["logs", id], first)).toBe("secret-output");
    expect(await lab.ok(["cancel", id])).toBe(`${id} cancelled`);
  });

  test("lets only its owner attach to a terminal, and not even an administrator", async () => {
    const id = await lab.ok(["submit", "--pty", "--", "sh", "-c", "read word; echo $word > /dev/stdout"], first);
    await lab.reaches(id, "running");
    for (const user of [second, {}]) {
      expect(await lab.cli(["attach", id], user)).toMatchObject({
        status: 1,
        stdout: "",
        stderr: expect.stringContaining("Only they can attach"),
      });
    }
    expect(await lab.ok(["attach", id], { ...first, input: "mine\n" })).toBe("mine\r\nmine");
  });

  test("opens output files with the owner's rights", async () => {
    const closed = join(lab.root, "closed");
    mkdirSync(closed, { mode: 0o755 });
    symlinkSync(join(closed, "planted"), join(lab.work, "link"));
    const refused = await lab.cli(["submit", "--wait", "--output", "link", "--", "echo", "hello"], first);
    expect(refused).toMatchObject({ status: 126, stderr: expect.stringContaining("Permission denied") });
    expect(existsSync(join(closed, "planted"))).toBe(false);

    await lab.ok(["submit", "--output", "own.txt", "--wrap", "echo hello"], first);
    await until(() => lab.read("own.txt"));
    expect(statSync(join(lab.work, "own.txt")).uid).toBe(first.uid);
  });
});

test("one user's flood of connections is refused, and leaves the others served", async () => {
  const sockets = [];
  try {
    while (sockets.length < RATIONS.connections) {
      sockets.push(connect(lab.api.home.socket));
      await once(sockets.at(-1), "connect");
    }
    expect(await lab.cli(["ps"])).toMatchObject({ status: 2, stderr: expect.stringContaining("4,096 connections") });
    await lab.ok(["ps"], first);
  } finally {
    for (const socket of sockets) socket.destroy();
  }
  await until(async () => (await lab.cli(["ps"])).status === 0);
});

test("clients start no personal daemon while the shared one is down", async () => {
  await lab.ok(["stop", "--cancel"]);
  expect((await lab.cli(["submit", "--", "true"], first)).status).toBe(3);
});

test("a home that another user owns is refused before the policy that it names is run", async () => {
  const home = join(lab.root, "planted");
  mkdirSync(home);
  writeFileSync(join(home, "config.yaml"), "policy: ./mine.mjs");
  writeFileSync(join(home, "mine.mjs"), 'console.log("ran"); export default () => ({ name: "mine", decide() {} });');
  chownSync(home, first.uid, first.gid);
  expect(await lab.cli(["serve", "--multi-user", "--port", "0"], { env: { FAIRWARP_HOME: home } })).toMatchObject({
    status: 1,
    stdout: "",
    stderr: expect.stringContaining("must belong to root"),
  });
});
