// Jobs that span machines, on the simulated pool.
import { expect, test } from "vitest";
import { GIB } from "../../src/model/units.js";
import { OPERATOR, work } from "./simulation/simulated-pool.js";
import { openSimulatedPool } from "./support.js";

const WHOLE = { memoryBytes: 16 * GIB };

async function open(size, flags = {}) {
  const pool = await openSimulatedPool(size, { groupSize: 16, ...flags });
  return Object.assign(pool, {
    /** The machines that have processes of the job. */
    holders: (id) => [...pool.members.values()].filter(({ host }) => host.live.has(id)).map(({ name }) => name),
    job: async (id, at = "m0") => (await pool.show(at, id))[0],
    async started(request) {
      const id = await pool.submit("m0", request);
      await pool.pass(2);
      return { id, nodes: (await pool.job(id)).runs.at(-1).nodeList };
    },
  });
}

test("it gets room on all its machines or on none, and room is held for it while short jobs go first", async () => {
  const pool = await open(3);
  for (const requestedNode of ["m0", "m1"])
    await pool.submit("m0", work(30, { ...WHOLE, requestedNode, timeLimitSeconds: 40 }));
  const id = await pool.submit("m2", work(5, { ...WHOLE, nodes: 3, timeLimitSeconds: 60 }));
  const long = await pool.submit("m0", work(5, { ...WHOLE, timeLimitSeconds: 100 }));
  await pool.pass(1);
  expect(await pool.job(id)).toMatchObject({
    reason: expect.stringContaining("only 1 of the 3 machines"),
    expectedStartAt: expect.any(String),
  });
  const short = await pool.submit("m0", work(5, { ...WHOLE, timeLimitSeconds: 10 }));
  await pool.pass(10);
  expect([pool.holders(id), (await pool.job(long)).cause, await pool.states("m0", short)]).toEqual([
    [],
    "held-for-job",
    "completed",
  ]);
  await pool.pass(21);
  expect(pool.holders(id)).toEqual(["m0", "m1", "m2"]);
  await pool.pass(15);
  expect([pool.holders(id), pool.runsOf(id).length]).toEqual([[], 1]);
  for (const at of ["m0", "m1", "m2"]) expect(await pool.states(at, id)).toBe("completed");
});

test("it is refused if no group has enough machines, goes to one that has, and counts for each against a limit", async () => {
  const pool = await open(0);
  for (const group of [0, 1, 1]) await pool.add({ group });
  await expect(pool.submit("m0", work(1, { nodes: 4 }))).rejects.toThrow(/4 machines at once, and only 3/);
  await expect(pool.submit("m0", work(1, { nodes: 3 }))).rejects.toThrow(/in one group/);
  const id = await pool.submit("m0", work(100, { nodes: 2 }));
  await pool.pass(8);
  expect(pool.holders(id)).toEqual(["m1", "m2"]);
  await pool.time.finish(pool.lab("m0").changeAccount("operator", { maxMemoryBytes: 10 * GIB }));
  await expect(pool.submit("m0", work(1, { nodes: 2, memoryBytes: 6 * GIB }))).rejects.toThrow(/12.*limit/);
});

test("it keeps clear of a reservation on any of its machines", async () => {
  const pool = await open(2);
  const [startAt, endAt] = [30, 60].map((seconds) => new Date(Date.now() + seconds * 1000).toISOString());
  await pool.time.finish(pool.lab("m0").reserve({ ...WHOLE, node: "m1", user: "other", startAt, endAt }, OPERATOR));
  const id = await pool.submit("m0", work(50, { ...WHOLE, nodes: 2, preempt: "never", timeLimitSeconds: 100 }));
  await pool.pass(55);
  expect([(await pool.job(id)).cause, pool.runs]).toEqual(["held-for-reservation", []]);
  await pool.pass(8);
  expect(pool.holders(id)).toEqual(["m0", "m1"]);
});

test("a reservation on several machines is booked on all or none, takes its job, and is given up on all", async () => {
  const pool = await open(3);
  const [startAt, endAt] = [10, 600].map((seconds) => new Date(Date.now() + seconds * 1000).toISOString());
  const book = () =>
    pool.time.finish(pool.lab("m0").reserve({ ...WHOLE, nodes: 2, user: "operator", startAt, endAt }, OPERATOR));
  const booked = await book();
  await expect(book()).rejects.toThrow(/No group has 2 machines/);
  const { reservations } = pool.member("m2").services;
  const others = await pool.submit("m0", work(500, { ...WHOLE, array: "1-3", preempt: "never" }));
  const id = await pool.submit("m1", work(100, { ...WHOLE, nodes: 2, reservation: booked.id }));
  await pool.pass(15);
  expect(pool.holders(id)).toEqual(reservations.all.map(({ node }) => node).sort());
  expect([pool.holders(id).length, await pool.states("m0", others)]).toEqual([2, "running queued queued"]);
  await pool.time.finish(pool.lab("m2").cancelReservation(booked, OPERATOR));
  expect(reservations.all).toEqual([]);
});

test("the cheapest victims are taken across machines, and none unless enough machines can be cleared", async () => {
  const pool = await open(4);
  const fill = (requestedNode, count, preempt = "requeue") =>
    pool.submit("m0", work(200, { requestedNode, array: `1-${count}`, memoryBytes: (16 * GIB) / count, preempt }));
  const fillers = [await fill("m0", 4), await fill("m1", 1), await fill("m2", 1, "never"), await fill("m3", 2)];
  await pool.pass(2);
  const preemptions = async () => {
    const counts = [];
    for (const id of fillers) counts.push((await pool.show("m0", id)).filter((job) => job.preemptions > 0).length);
    return counts;
  };
  const hopeless = await pool.submit("m0", work(1, { ...WHOLE, nodes: 4, priority: 1 }));
  await pool.pass(3);
  expect(await preemptions()).toEqual([0, 0, 0, 0]);
  await pool.act("m0", hopeless, { kind: "cancel", by: "operator", force: false });
  const urgent = await pool.submit("m0", work(100, { ...WHOLE, nodes: 2, priority: 1 }));
  await pool.pass(25);
  expect([pool.holders(urgent), await preemptions()]).toEqual([
    ["m1", "m3"],
    [0, 1, 0, 2],
  ]);
});

const FAILURES = {
  "its first machine loses power": (pool, { nodes }) => pool.member(nodes[0]).losePower(),
  "both other machines lose power": (pool, { nodes }) => nodes.slice(1).map((name) => pool.member(name).losePower()),
  "another machine is unplugged": (pool, { nodes }) =>
    Object.assign(pool.member(nodes[2]), { isCutFromEtcd: true, isCutFromPeers: true }),
  "an agent is killed": (pool, { id, nodes }) => {
    const { host } = pool.member(nodes[1]);
    host.end(host.live.get(id), 137);
  },
};

test.for(Object.keys(FAILURES).flatMap((failure) => ["requeue", "never"].map((preempt) => [failure, preempt])))(
  "when %s, a job that may %s is requeued once or ends, and nothing is left of the run",
  async ([failure, preempt]) => {
    const pool = await open(5);
    const first = await pool.started(work(500, { nodes: 3, preempt, graceSeconds: 2 }));
    const firstRuns = [...pool.runs];
    FAILURES[failure](pool, first);
    await pool.pass(30);
    for (const member of pool.members.values()) {
      Object.assign(member, { isCutFromEtcd: false, isCutFromPeers: false });
      if (!member.services) await pool.time.finish(member.boot());
    }
    await pool.pass(10);
    expect(firstRuns.filter(({ endedAtMs }) => endedAtMs === null)).toEqual([]);
    const { state, restarts } = await pool.job(first.id);
    const ending = failure.includes("first") ? "lost" : "failed";
    expect([state, restarts, pool.holders(first.id).length]).toEqual(
      preempt === "never" ? [ending, 0, 0] : ["running", 1, 3],
    );
  },
);

test("it outlives restarts of its daemons, and a restore of etcd", async () => {
  const pool = await open(2);
  const backup = pool.store.backup();
  const { id } = await pool.started(work(100, { nodes: 2 }));
  for (const member of pool.members.values()) {
    member.crash();
    await pool.pass(3);
    await pool.time.finish(member.boot());
  }
  await pool.pass(6);
  pool.store.stop();
  pool.store.start(backup);
  await pool.pass(30);
  expect([await pool.states("m1", id), pool.runs.length, pool.holders(id)]).toEqual(["running", 2, ["m0", "m1"]]);
});

test("it is paused, suspended, timed and cancelled as a whole, from any of its machines", async () => {
  const pool = await open(2, { maxRunning: 1 });
  const { id, nodes } = await pool.started(work(500, { nodes: 2, timeLimitSeconds: 20 }));
  const pausedAfter = async (seconds) => {
    await pool.pass(seconds);
    return nodes.map((name) => pool.member(name).host.live.get(id).paused);
  };
  await pool.act(nodes[1], id, { kind: "pause", by: "operator" });
  expect(await pausedAfter(1)).toEqual([true, true]);
  await pool.act(nodes[1], id, { kind: "resume" });
  expect(await pausedAfter(1)).toEqual([false, false]);
  for (const requestedNode of nodes) {
    await pool.submit("m0", work(30, { priority: 1, requestedNode }));
    expect([await pausedAfter(3), await pausedAfter(30)]).toEqual([
      [true, true],
      [false, false],
    ]);
  }
  await pool.pass(15);
  expect([await pool.states(nodes[1], id), pool.holders(id)]).toEqual(["timeout", []]);
});

test("its tasks are held to the pace of the most crowded machine, for as long as that is crowded", async () => {
  const pool = await open(2);
  const { id, nodes } = await pool.started(work(500, { nodes: 2 }));
  const [free, crowded] = nodes.map((name) => pool.member(name).host);
  const report = (share, limit, rate = null) => {
    const shares = { cpu: share };
    return { wanted: { cpu: 1 }, allocated: shares, measured: shares, limit, rate, unitKind: rate && "launches" };
  };
  const ceilingsAfter = async (ofFree, ofCrowded) => {
    free.reports.set(id, ofFree);
    crowded.reports.set(id, ofCrowded);
    await pool.pass(6);
    return [free, crowded].map(({ live }) => [live.get(id).terms.maxCpus, live.get(id).terms.maxRate]);
  };
  const [satisfied, contended, none] = [{ kind: "satisfied" }, { kind: "contended", resource: "cpu" }, [null, null]];
  expect(await ceilingsAfter(report(1, { kind: "max-cpus" }), report(0.25, contended))).toEqual([[1.1, null], none]);
  expect((await pool.job(id)).share.explanation).toContain(`pace of its tasks on ${nodes[1]}`);
  expect(await ceilingsAfter(report(1, satisfied, 900), report(0.5, contended, 400))).toEqual([
    [null, expect.closeTo(440)],
    none,
  ]);
  expect(await ceilingsAfter(report(1, satisfied), report(1, satisfied))).toEqual([none, none]);
  expect(await ceilingsAfter(report(0.5, contended), report(1, satisfied))).toEqual([none, [2.2, null]]);
  pool.member(nodes[0]).crash();
  await pool.pass(7);
  expect(crowded.live.get(id).terms.maxCpus).toBe(null);
});
