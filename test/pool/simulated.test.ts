// What users and operators meet in a pool, on the simulated one. With groups of two, m0 and m2 lead.

import { expect, test } from "vitest";
import { newJobs } from "../../src/jobs/record.js";
import { GIB } from "../../src/model/units.js";
import { PATHS } from "../../src/pool/records.js";
import { EMPTY } from "./simulation/etcd-store.js";
import { work } from "./simulation/simulated-pool.js";
import { runTrial } from "./simulation/trial.js";
import { openSimulatedPool, SEED } from "./support.js";

const CANCEL = { kind: "cancel", by: "operator", force: false };

test("a short search of seeds finds no job forgotten, started in part or run twice, and a seed replays", async () => {
  const results = [];
  for (let seed = SEED; seed < SEED + 5; seed++) results.push({ seed, ...(await runTrial(seed)) });
  expect(results.filter(({ problems }) => problems.length > 0)).toEqual([]);
  expect(results.filter(({ jobs, faults }) => jobs === 0 || faults.size === 0)).toEqual([]);
  expect((await runTrial(SEED)).fingerprint).toBe(results[0].fingerprint);
});

test.for([
  [251, "a job whose submit is still unconfirmed when etcd is wiped keeps its command"],
  [1680, "a part is kept when its machine hears of a restore's end before it hears of the job"],
])("seed %i: %s", async ([seed]) => {
  expect((await runTrial(seed)).problems).toEqual([]);
});

test.for(["m1", "m3"])("an array's number names all its tasks on %s, where it was not submitted", async (at) => {
  const pool = await openSimulatedPool(4);
  const array = await pool.submit("m0", work(5, { array: "1-3%1" }));
  const number = array.split("-")[1];
  const after = await pool.submit(at, work(1, { dependency: `afterok:${number}` }));
  expect((await pool.show(at, `${number}_2`)).map(({ id }) => id)).toEqual([`${array}_2`]);
  await pool.pass(8);
  expect([await pool.states(at, number), await pool.states(at, after)]).toEqual(["completed running queued", "queued"]);
  await pool.act(at, number, CANCEL);
  await pool.pass(3);
  expect(await pool.states("m0", array)).toBe("completed cancelled cancelled");
  expect(pool.runsOf(after)).toEqual([]);
});

test.for([16, 1])("in groups of %i, a number means the pool's job and not a newcomer's old one", async (groupSize) => {
  const pool = await openSimulatedPool(1, { groupSize });
  const running = await pool.submit("m0", work(60));
  const newcomer = await pool.add({}, ({ store, database }) => {
    const [{ submission, settings }] = pool.member("m0").services.jobs.named(running);
    const [old] = newJobs({ ...submission, id: `${store.idPrefix}-1`, submittedAtMs: 0 }, [null], settings);
    const phase = { kind: "ended", state: "completed", exitCode: 0, atMs: 0 };
    database.transaction(() => store.write([{ ...old, phase }]))();
    store.nextNumber = 500;
  });
  await pool.pass(2);
  expect((await pool.show(newcomer.name, "1")).map(({ id }) => id)).toEqual([running]);
  expect(await pool.states(newcomer.name, "h001-1")).toBe("completed");
  const after = await pool.submit(newcomer.name, work(1, { dependency: "afterok:1" }));
  await pool.pass(5);
  expect(pool.runsOf(after)).toEqual([]);
  const later = await pool.add();
  expect(Number((await pool.submit(later.name, work(1))).split("-")[1])).toBeGreaterThanOrEqual(500);
});

test.for(["restored", "wiped"])("when etcd is %s, nothing runs again, is lost or is forgotten", async (how) => {
  const pool = await openSimulatedPool(3);
  await pool.time.finish(pool.lab("m0").changeAccount("operator", { weight: 3 }));
  const gate = await pool.submit("m0", work(2));
  const done = await pool.submit("m0", work(1, { dependency: `afterok:${gate}`, requestedNode: "m2" }));
  const backup = pool.store.backup();
  await pool.pass(5);
  const running = await pool.submit("m1", work(60, { requestedNode: "m1" }));
  const waiting = await pool.submit("m1", work(1, { dependency: `afterok:${running}` }));
  const held = await pool.submit("m0", work(1, { hold: true }));
  await pool.pass(6);
  pool.member("m2").crash();
  pool.store.stop();
  pool.store.start(how === "wiped" ? EMPTY : backup);
  await pool.pass(10);
  expect(pool.member("m0").warnings.join() + pool.member("m1").warnings.join()).toContain(`etcd has been ${how}`);
  expect(await pool.states("m0", running)).toBe("running");

  // An earlier job waits for the machine that might have run it, and a new one does not.
  await pool.act("m0", held, { kind: "resume" });
  const fresh = await pool.submit("m1", work(1));
  await pool.pass(3);
  expect(await pool.show("m1", held)).toMatchObject([
    { cause: "etcd-restored", reason: expect.stringContaining("m2") },
  ]);
  expect(await pool.states("m0", fresh)).toBe("completed");
  await pool.time.finish(pool.member("m2").boot());
  await pool.pass(50);
  for (const id of [gate, done, running, waiting, held]) {
    expect([id, await pool.states("m2", id), pool.runsOf(id).length]).toEqual([id, "completed", 1]);
  }
  expect(pool.member("m2").services.users.settingsOf("operator").weight).toBe(3);
});

test.for(["m1", "m2"])(
  "forgetting %s settles its jobs, those that wait for them and those that need it",
  async (gone) => {
    const pool = await openSimulatedPool(3);
    const lost = await pool.submit(gone, work(100, { requestedNode: gone, memoryBytes: 16 * GIB }));
    const pinned = await pool.submit(gone, work(1, { requestedNode: gone, memoryBytes: GIB }));
    const [ok, any] = [`afterok:${lost}`, `afterany:${lost}`];
    const dependants = [
      await pool.submit("m0", work(1, { dependency: ok })),
      await pool.submit("m0", work(1, { dependency: any })),
    ];
    pool.member(gone).losePower();
    await pool.pass(30);
    expect(await pool.show("m0", pinned)).toMatchObject([{ reason: `It needs ${gone}, which is down.` }]);
    await pool.time.finish(pool.lab("m0").forget(gone));
    await pool.pass(6);
    const ends = [];
    for (const id of [lost, pinned, ...dependants]) ends.push(...(await pool.show("m0", id)));
    expect(ends.map(({ state, cause }) => [state, cause])).toEqual([
      ["lost", "machine-forgotten"],
      ["cancelled", "machine-forgotten"],
      ["cancelled", "dependency-failed"],
      ["completed", null],
    ]);
    expect(pool.store.readAll(PATHS.launches(""), 0).keyCount).toBe(0);
  },
);

test("without etcd a queued job is cancelled, and stays so even if the daemon that was asked dies", async () => {
  const pool = await openSimulatedPool(2);
  const id = await pool.submit("m0", work(1, { beginAt: new Date(Date.now() + 3000).toISOString() }));
  pool.store.stop();
  expect(await pool.act("m1", id, CANCEL)).toMatchObject([
    { state: "cancelled", reason: expect.stringContaining("etcd") },
  ]);
  pool.member("m1").crash();
  pool.store.start();
  await pool.pass(20);
  await pool.time.finish(pool.member("m1").boot());
  expect(await pool.show("m1", id)).toMatchObject([{ state: "cancelled", reason: "Cancelled by operator." }]);
  expect(pool.runs).toEqual([]);
});

test("a job that starts elsewhere while a cut-off machine cancels it is ended when that returns", async () => {
  const pool = await openSimulatedPool(2);
  const id = await pool.submit(
    "m0",
    work(100, { beginAt: new Date(Date.now() + 3000).toISOString(), requestedNode: "m0" }),
  );
  Object.assign(pool.member("m1"), { isCutFromEtcd: true, isCutFromPeers: true });
  await pool.act("m1", id, CANCEL);
  expect(await pool.states("m0", id)).toBe("running");
  Object.assign(pool.member("m1"), { isCutFromEtcd: false, isCutFromPeers: false });
  await pool.pass(8);
  expect(await pool.states("m0", id)).toBe("cancelled");
});

test("every machine lists every group's jobs in order of submission, in pages too, after a restart", async () => {
  const pool = await openSimulatedPool(4);
  pool.member("m1").crash();
  const ids = [];
  for (const at of ["m2", "m0", "m3", "m0", "m2"]) ids.push(await pool.submit(at, work(100)));
  await pool.time.finish(pool.member("m1").boot());
  for (const id of [ids[4], ids[0]]) await pool.show("m1", id);
  pool.member("m1").crash();
  await pool.time.finish(pool.member("m1").boot());
  for (const at of ["m1", "m3"]) {
    expect(await pool.list(at)).toEqual(ids);
    expect(await pool.list(at, { all: true, limit: 2, before: ids[3] })).toEqual(ids.slice(1, 3));
    expect(await pool.list(at, { all: true, limit: 2, after: ids[0] })).toEqual(ids.slice(1, 3));
  }
  expect((await pool.show("m1", "last"))[0].id).toBe(ids[4]);
});

test("a daemon keeps no job of another group's until it concerns it", async () => {
  const pool = await openSimulatedPool(4);
  const [home, away] = [await pool.submit("m0", work(50)), await pool.submit("m0", work(50, { requestedNode: "m3" }))];
  await pool.pass(2);
  expect([...pool.member("m2").services.jobs.active.keys()]).toEqual([away]);
  expect(await pool.states("m2", home)).toBe("running");
  await pool.pass(50);
  expect(pool.member("m2").services.jobs.active.size).toBe(0);
  await pool.pass(700);
  expect([...pool.store.keys.keys()].filter((path) => /jobs|guests|launches/.test(path))).toEqual([]);
  expect(pool.member("m2").services.pool.membership.state.scopes.size).toBe(2);
});

test("a user's limit and a singleton hold across groups", async () => {
  const pool = await openSimulatedPool(4);
  const first = await pool.submit("m0", work(10, { name: "one" }));
  const second = await pool.submit("m2", work(1, { name: "one", dependency: "singleton" }));
  await pool.time.finish(pool.lab("m0").changeAccount("operator", { maxRunning: 1 }));
  await pool.pass(1);
  const limited = await pool.submit("m3", work(1));
  await pool.pass(5);
  expect([...(await pool.show("m1", second)), ...(await pool.show("m1", limited))].map(({ cause }) => cause)).toEqual([
    "dependency",
    "user-limit",
  ]);
  await pool.pass(12);
  for (const id of [first, second, limited]) expect(await pool.states("m0", id)).toBe("completed");
});

test("a machine that does not lead says why a job waits, and when it will start", async () => {
  const pool = await openSimulatedPool(2);
  const whole = { memoryBytes: 16 * GIB, timeLimitSeconds: 60 };
  await pool.submit("m0", work(50, { ...whole, array: "1-2" }));
  const id = await pool.submit("m0", work(1, whole));
  await pool.pass(1);
  const { views, jobs } = pool.member("m1").services;
  expect(views.job(jobs.get(id), null)).toMatchObject({
    reason: expect.stringMatching(/memory/),
    timeLimitSeconds: 60,
    expectedStartAt: expect.any(String),
  });
});

test("jobs that were presumed lost get their true end when their machine returns", async () => {
  const pool = await openSimulatedPool(3);
  const id = await pool.submit("m0", work(20, { requestedNode: "m2" }));
  await pool.pass(2);
  pool.member("m2").crash();
  await pool.pass(30);
  expect(await pool.states("m1", id)).toBe("lost");
  await pool.time.finish(pool.member("m2").boot());
  await pool.pass(2);
  expect(await pool.states("m1", id)).toBe("completed");
});

test("a watch that falls silent is replaced, whether it missed a write or a deletion", async () => {
  const pool = await openSimulatedPool(1);
  const member = pool.member("m0");
  const path = PATHS.user("someone");
  const seen = [];
  for (const write of [{ path, value: "{}" }, { remove: path }]) {
    member.isDeaf = true;
    pool.store.transact([{ guards: [], writes: [write] }]);
    member.isDeaf = false;
    for (const seconds of [1, 15]) {
      await pool.pass(seconds);
      seen.push(member.services.pool.membership.state.users.has("someone"));
    }
  }
  expect(seen).toEqual([false, true, true, false]);
});

test("no machine links to another's monitor by loopback", async () => {
  const pool = await openSimulatedPool(3);
  for (const { name, services } of pool.members.values()) {
    services.machine.url = name === "m2" ? "https://m2.invalid:7470" : "http://127.0.0.1:7470";
  }
  const nodes = await pool.time.finish(pool.lab("m0").nodes());
  expect(nodes.map(({ url }) => url)).toEqual(["http://127.0.0.1:7470", "", "https://m2.invalid:7470"]);
});
