import { existsSync } from "node:fs";
import { join } from "node:path";
import { connect } from "node:tls";
import { afterAll, beforeAll, beforeEach, describe, expect, test } from "vitest";
import { EtcdPool } from "../support/etcd.js";
import { finish, Lab, until } from "../support/lab.js";
import { findProgram, needPrograms } from "../support/tools.js";

const pool = new EtcdPool();
// a and b make up one group. c has the other to itself, and alone has much memory.
let a: Lab, b: Lab, c: Lab;
let earlier: { ended: string; running: string };

beforeAll(async () => {
  if (!findProgram("etcd")) return;
  a = new Lab();
  pool.labs.push(a);
  await Promise.all([pool.start(), a.serve()]);
  earlier = {
    ended: await a.submit("echo alone"),
    running: await a.submit("until [ -e joined ]; do sleep 0.1; done; exit 4"),
  };
  await a.ended(earlier.ended);
  await a.ok(["stop"]);
  const small = ["--memory", "1G", "--group", "0"];
  await a.serve(["--etcd", pool.urls[0]!, "--node", "a", ...small]);
  [b, c] = await Promise.all([pool.add("b", small), pool.add("c", ["--memory", "8G", "--group", "1"])]);
});
beforeEach((context) => needPrograms(context, "etcd"));
afterAll(() => pool.close());

describe.concurrent("from any machine", () => {
  test("nodes lists the pool, with its groups and leads", async () => {
    expect(JSON.parse(await c.ok(["nodes", "--json"]))).toMatchObject([
      { name: "a", state: "up", group: 0, lead: true, url: a.url },
      { name: "b", state: "up", group: 0, lead: false, url: b.url },
      { name: "c", state: "up", group: 1, lead: true, url: c.url },
    ]);
  });

  test("a machine that joined keeps its history and its running job", async () => {
    expect(await b.ok(["logs", earlier.ended])).toBe("alone");
    await b.reaches(earlier.running, "running");
    const after = await c.submit("true", { dependency: `afterok:${earlier.ended},afternotok:${earlier.running}` });
    a.write("joined", "");
    expect((await c.cli(["wait", earlier.running])).status).toBe(4);
    expect((await b.ended(after)).state).toBe("completed");
  });

  test("a job whose launch etcd has lost or damaged fails, and holds up no other", async () => {
    const gate = await a.submit("until [ -e gate ]; do sleep 0.1; done");
    const gated = () => a.submit("true", { dependency: `afterok:${gate}`, requestedNode: "b" });
    const [missing, damaged, sound] = [await gated(), await gated(), await gated()];
    await pool.ask(async (etcd) => {
      await etcd.delete().key(`/fairwarp/launches/${missing}`);
      await etcd.put(`/fairwarp/launches/${damaged}`).value("x");
    });
    a.write("gate", "");
    expect((await a.ended(sound)).state).toBe("completed");
    for (const id of [missing, damaged])
      expect(await a.ended(id)).toMatchObject({ state: "failed", reason: expect.stringContaining("etcd") });
  });

  test("run streams input and output, and returns the status", async () => {
    const result = await a.cli(["run", "--node", "b", "--", "sh", "-c", "tr a-z A-Z; echo oops >&2; exit 7"], {
      input: "far\n",
    });
    expect(result).toMatchObject({ status: 7, stdout: "FAR\n", stderr: expect.stringContaining("oops\n") });
  });

  test("a terminal on another machine is attached, with its recent output", async () => {
    const id = await a.submit("echo before; read word; echo $word$word; exit 5", { pty: true, requestedNode: "b" });
    await until(async () => (await b.cli(["logs", id])).stdout.includes("before"));
    expect(await c.cli(["attach", id], { input: "ha\n" })).toMatchObject({
      status: 5,
      stdout: "before\r\nha\r\nhaha\r\n",
    });
  });

  test("a job on another machine is cancelled when its run client is killed", async () => {
    const client = c.spawn(["run", "--node", "a", "--", "sh", "-c", "echo $FAIRWARP_JOB_ID > orphan; exec yes"]);
    const id = (await until(() => c.read("orphan"))).trim();
    client.kill("SIGKILL");
    expect(await c.ended(id)).toMatchObject({ state: "cancelled", cause: "client-gone" });
  });

  test("Ctrl-C reaches a job on another machine", async () => {
    const client = b.spawn([
      "run",
      "--node",
      "c",
      "--",
      "sh",
      "-c",
      "trap 'exit 9' INT; echo yes > trapping; sleep 60",
    ]);
    const finished = finish(client);
    await until(() => b.read("trapping"));
    client.kill("SIGINT");
    expect((await finished).status).toBe(9);
  });

  test("a job that fits only in another group gets there, and can be watched, changed and ended from a third machine", async () => {
    const id = await a.submit("echo $KEY; exec sleep 60", {
      memoryBytes: 2 ** 32,
      environment: { KEY: "secret-value" },
    });
    expect(await b.reaches(id, "running")).toMatchObject({ node: "c" });
    await until(async () => (await b.job(id)).share);
    expect(await b.ok(["logs", id])).toBe("secret-value");
    const stored = await pool.ask((client) => client.getAll().buffers());
    expect(Buffer.concat(Object.values(stored)).includes("secret-value")).toBe(false);

    const blocked = await b.submit("true", { memoryBytes: 7 * 2 ** 30 });
    await until(
      async () => /memory/.test((await a.job(blocked)).reason ?? "") && /on c/.test(await a.ok(["why", blocked])),
    );
    expect(await a.ok(["cancel", blocked])).toBe(`${blocked} cancelled`);
    await b.ok(["set", id, "--weight", "3"]);
    expect(await a.ok(["pause", id])).toBe(`${id} paused`);
    expect(await c.job(id)).toMatchObject({ weight: 3, state: "paused" });
    expect(await b.ok(["cancel", id])).toBe(`${id} cancelled`);
  });

  test("users' settings hold on every machine", async () => {
    await a.ok(["users", "set", "1", "--weight", "2"]);
    await until(async () => (await c.api.get("/users")).some(({ weight }) => weight === 2));
  });

  test("a daemon's peer port answers nobody who lacks the pool's key", async () => {
    const { peer } = await pool.ask((client) => client.get("/fairwarp/state/machines/a").json());
    const pskCallback = () => ({ psk: Buffer.alloc(32), identity: "fairwarp" });
    const options = {
      ...peer,
      ciphers: "ECDHE-PSK-CHACHA20-POLY1305",
      maxVersion: "TLSv1.2",
      pskCallback,
      checkServerIdentity() {},
    };
    await expect(new Promise((resolve, reject) => connect(options, resolve).on("error", reject))).rejects.toThrow(
      /bad record mac|decrypt/,
    );
  });

  test("a name that is in use is refused", async () => {
    const result = await a.cli(["serve", "--port", "0", "--etcd", pool.urls[0]!, "--node", "b"], {
      env: { FAIRWARP_HOME: `${a.root}/other` },
    });
    expect(result).toMatchObject({ status: 1, stderr: expect.stringContaining('called "b"') });
  });
});

test("Best-KFF takes the machine whose victims cost least, and they come back", async () => {
  const fill = (requestedNode, count) =>
    a.submit("exec sleep 60", { requestedNode, array: `1-${count}`, memoryBytes: 2 ** 30 / count, preempt: "requeue" });
  await b.ok(["drain", "c"]);
  const [many, one] = await Promise.all([fill("a", 4), fill("b", 1)]);
  await Promise.all([`${many}_4`, `${one}_1`].map((id) => c.reaches(id, "running")));
  const urgent = await a.submit("true", { priority: 1, memoryBytes: 2 ** 30 });
  expect(await c.ended(urgent)).toMatchObject({ state: "completed", node: "b" });
  expect(await c.reaches(`${one}_1`, "running")).toMatchObject({ restarts: 1, preemptions: 1 });
  await Promise.all([a.ok(["cancel", many, one]), a.ok(["drain", "c", "--undo"])]);
});

test("a reservation is booked where it fits, is seen everywhere, and takes its job", async () => {
  const book = (lab) => lab.cli(["reserve", "--mem", "6G", "--duration", "1m"]);
  const id = (await book(a)).stdout.trim();
  expect(await book(b)).toMatchObject({ status: 1, stderr: expect.stringContaining(id) });
  expect(await a.ended(await b.submit("true", { reservation: id }))).toMatchObject({ state: "completed", node: "c" });
  await b.ok(["reserve", "cancel", id]);
  expect(await b.api.get("/reservations")).toEqual([]);
});

test("without etcd jobs run on, a submit is refused, and all is brought up to date afterwards", async () => {
  const id = await b.submit("until [ -e go ]; do sleep 0.1; done; exit 3", { requestedNode: "b" });
  await a.reaches(id, "running");
  await pool.killMember(0);
  const refused = a.cli(["submit", "--", "touch", "never"]);
  await b.killDaemon();
  expect((await b.cli(["submit", "--", "true"])).status).toBe(3);
  await b.restart();
  expect((await b.job(id)).state).toBe("running");
  b.write("go", "");
  expect((await b.ended(id)).exitCode).toBe(3);
  expect(await refused).toMatchObject({
    status: 1,
    stdout: "",
    stderr: expect.stringMatching(/etcd.*Nothing was submitted/),
  });
  await pool.startMember(0);
  // Each machine finds etcd again in its own time.
  for (const lab of [c, a]) expect((await lab.ended(id)).exitCode).toBe(3);
  expect(await a.api.get("/jobs")).toEqual([]);
});

test("run loses no byte when the daemon on either machine is killed", async () => {
  const input = Array.from({ length: 600_000 }, (_, line) => `${line}\n`).join("");
  const script =
    "for gate in one two; do dd bs=1000000 count=1 iflag=fullblock status=none; touch $gate.reached; until [ -e $gate ]; do sleep 0.05; done; done; cat; exit 3";
  const finished = b.cli(["run", "--node", "c", "--", "sh", "-c", script], { input });
  for (const [gate, lab] of [
    ["one", b],
    ["two", c],
  ] as const) {
    await until(() => existsSync(join(b.work, `${gate}.reached`)));
    await lab.killDaemon();
    b.write(gate, "");
    await lab.restart();
  }
  const { status, stdout } = await finished;
  expect([status, stdout.length, stdout === input]).toEqual([3, input.length, true]);
});
