// One contract, which the real etcd and the simulated one must both keep.
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { MIB } from "../../src/model/units.js";
import { SYSTEM_CLOCK } from "../../src/pool/clock.js";
import { putIfAbsent } from "../../src/pool/etcd.js";
import { clientOptions, EtcdClient } from "../../src/pool/etcd-client.js";
import { EtcdPool, Link } from "../support/etcd.js";
import { until } from "../support/lab.js";
import { findProgram, needPrograms } from "../support/tools.js";
import { EMPTY, EtcdStore } from "./simulation/etcd-store.js";
import { SimulatedEtcd } from "./simulation/simulated-etcd.js";

const connectTo = (etcd) => EtcdClient.connect(clientOptions({ etcd }), "/contract/");

const SERVERS = {
  async real() {
    const pool = await new EtcdPool().start();
    return {
      urls: pool.urls,
      connect: () => connectTo(pool.urls),
      backup: () => pool.backup(),
      restore: (backup) => pool.restore(backup),
      close: () => pool.close(),
    };
  },
  async simulated() {
    const clock = SYSTEM_CLOCK;
    const store = new EtcdStore(clock);
    const wire = { clock, networkClock: clock, delayMs: () => 1, isCut: () => false, isDeaf: () => false, onRead() {} };
    return {
      connect: async () => new SimulatedEtcd(store, wire),
      backup: () => store.backup(),
      restore: (backup = EMPTY) => store.stop() ?? store.start(backup),
      close: () => store.stop(),
    };
  },
};

const put = (path, value = "x", ...guards) => ({ guards, writes: [{ path, value }] });
const brief = ({ path, value, revision }) => `${path} ${value} ${revision}`;

describe.for(Object.keys(SERVERS))("the %s etcd", (kind) => {
  let server = null;
  let etcd = null;
  beforeAll(async () => {
    if (kind === "real" && !findProgram("etcd")) return;
    server = await SERVERS[kind]();
    etcd = await server.connect();
  });
  afterAll(() => etcd?.close() ?? server?.close());
  const check = (name, body) =>
    test(name, (context) => (kind === "real" && needPrograms(context, "etcd")) || body(context));

  check("counts revisions by transaction, and lists keys oldest first", async () => {
    const [first, same] = await etcd.commit([put("a/z"), put("a/y")]);
    const [second] = await etcd.commit([put("a/b"), put("ab")]);
    const [third] = await etcd.commit([put("a/z", "new")]);
    expect([same, second, third]).toEqual([first, first + 1, first + 2]);
    expect(await etcd.read("a/z")).toEqual({
      entry: { path: "a/z", value: Buffer.from("new"), revision: third, createdRevision: first },
      revision: third,
    });
    expect(await etcd.read("a/none")).toEqual({ entry: null, revision: third });
    expect((await etcd.readAll("a/")).entries.map(({ path }) => path)).toEqual(["a/y", "a/z", "a/b"]);
    expect(await etcd.readAll("a/", second)).toMatchObject({
      entries: [{ path: "a/z" }],
      keyCount: 3,
      revision: third,
    });
    expect(await etcd.commit([{ guards: [], writes: [{ remove: "a/none" }] }])).toEqual([third]);
  });

  check("judges each step by its own guards, and all of them before any write", async () => {
    const [created] = await etcd.commit([put("b/key")]);
    const [revision] = await etcd.commit([put("b/key")]);
    const path = "b/key";
    const guards = [
      [{ path, revision }, true],
      [{ path, revision: created }, false],
      [{ path, createdRevision: created }, true],
      [{ path, createdRevision: revision }, false],
      [{ path, exists: true }, true],
      [{ path: "b/none", exists: true }, false],
      [{ path: "b/none", revision: 0 }, true],
      [{ path: "b/0", exists: true }, false],
    ];
    const written = await etcd.commit(guards.map(([guard], at) => put(`b/${at}`, "x", guard)));
    expect(written).toEqual(guards.map(([, holds]) => (holds ? revision + 1 : null)));
    await expect(etcd.commit([putIfAbsent("b/twice", "1"), putIfAbsent("b/twice", "2")])).rejects.toThrow(/duplicate/);
  });

  check("takes any number of steps, however wide or large, but no step that is too large", async () => {
    const wide = Array.from({ length: 70 }, (_, at) => ({ path: `c/none${at}`, revision: 0 }));
    const steps = Array.from({ length: 300 }, (_, at) =>
      put(`c/${at}`, "x".repeat(10_000), ...(at === 200 ? wide : [])),
    );
    expect(await etcd.commit(steps)).not.toContain(null);
    await expect(etcd.commit([put("c/huge", "x".repeat(1.6 * MIB))])).rejects.toThrow(/too large/);
  });

  check("watches from a revision, in order, with deletions, until told to stop", async () => {
    const [first] = await etcd.commit([put("d/seen")]);
    await etcd.commit([put("d/missed", "1"), put("elsewhere")]);
    const [seen, other] = [[], []];
    const stop = etcd.watch("d/", first, (entries) => seen.push(...entries.map(brief)), expect.fail);
    const stopOther = etcd.watch(
      "d/",
      first,
      (entries) => other.push(...entries),
      () => {},
    );
    await etcd.commit([{ guards: [], writes: [{ removeAll: "d/" }] }]);
    await until(() => seen.length === 3);
    stop();
    await etcd.commit([put("d/late")]);
    await until(() => other.length === 4);
    stopOther();
    expect(seen).toEqual([`d/missed 1 ${first + 1}`, `d/missed null ${first + 2}`, `d/seen null ${first + 2}`]);
  });

  check("keeps a key while its lease is kept, and its age when it moves to another lease", async () => {
    const [kept, dropped, revoked] = await Promise.all([2, 2, 2].map((seconds) => etcd.lease(seconds, () => {})));
    const under = (path, { id }) => ({ guards: [], writes: [{ path, value: "", lease: id }] });
    const [created] = await etcd.commit([
      under("e/moved", dropped),
      under("e/dropped", dropped),
      under("e/r", revoked),
    ]);
    await etcd.commit([under("e/moved", kept)]);
    await revoked.revoke();
    expect((await etcd.read("e/r")).entry).toBe(null);
    await expect(etcd.commit([under("e/r", revoked)])).rejects.toThrow(/lease/i);
    dropped.release();
    await until(async () => (await etcd.readAll("e/")).keyCount === 1);
    expect((await etcd.read("e/moved")).entry.createdRevision).toBe(created);
    await kept.revoke();
  });

  check("breaks its watches when it is restored, and goes back to the backup's revision", async () => {
    const [backedUp] = await etcd.commit([put("f/key", "old")]);
    const backup = await server.backup();
    await etcd.commit([put("f/key", "new")]);
    const events = [];
    etcd.watch(
      "f/",
      backedUp,
      () => events.push("changed"),
      () => events.push("broken"),
    );
    await until(() => events.length > 0);
    await server.restore(backup);
    await until(() => events.includes("broken"));
    etcd.close();
    etcd = await server.connect();
    expect(await etcd.read("f/key")).toMatchObject({ entry: { value: Buffer.from("old") }, revision: backedUp });
  });

  if (kind !== "real") return;
  check("is reached through whichever member answers", async () => {
    const [silent, sound] = [await new Link().to(server.urls), await new Link().to(server.urls)];
    silent.cut();
    const client = await connectTo([...silent.urls, ...sound.urls]);
    expect(await client.commit([put("g/key")])).not.toContain(null);
    for (const part of [client, silent, sound]) part.close();
  });
});
