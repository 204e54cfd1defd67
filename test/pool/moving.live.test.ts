import { once } from "node:events";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { Client } from "../../src/cli/client.js";
import { loadConfig } from "../../src/daemon/config.js";
import { startDaemon } from "../../src/daemon/daemon.js";
import { SimulatedMachine } from "../../src/demo/simulated-machine.js";
import { Home } from "../../src/host/home.js";
import { finish, processState, until } from "../support/lab.js";
import { openPool } from "./support.js";

test("only a restartable job is run again for an absent machine, which ends its stale runs when it returns", async (context) => {
  const pool = await openPool(context);
  const flags = ["--lost-after", "0s"];
  const away = await pool.add("away", flags);
  const ids = [];
  for (const preempt of ["requeue", "suspend", "suspend"]) ids.push(await away.submit("exec sleep 60", { preempt }));
  const [restartable, kept, cancelled] = await Promise.all(ids.map((id) => away.reaches(id, "running")));
  const dependant = await away.submit("true", { dependency: `afterany:${kept.id}` });
  const other = await pool.add("other", flags);
  await away.ok(["stop"]);

  await other.reaches(kept.id, "lost");
  expect(await other.reaches(restartable.id, "running")).toMatchObject({ node: "other", restarts: 1 });
  expect(await other.ok(["cancel", cancelled.id])).toBe(`${cancelled.id} cancelled`);
  expect((await other.job(dependant)).state).toBe("queued");

  await away.restart();
  await until(() => processState(restartable.pid) === null && processState(cancelled.pid) === null);
  expect(await other.reaches(kept.id, "running")).toMatchObject({ pid: kept.pid });
  await away.reaches(cancelled.id, "cancelled");
  await until(async () => (await away.reaches(restartable.id, "running")).node === "other");
  await other.ok(["cancel", kept.id]);
  expect((await other.ended(dependant)).state).toBe("completed");
});

test("logs -f follows a job to the machine of each retry, and repeats nothing when it returns to one", async (context) => {
  const pool = await openPool(context);
  const first = await pool.add("first");
  const line =
    "echo run $FAIRWARP_RESTART_COUNT; until [ -e drained$FAIRWARP_RESTART_COUNT ]; do sleep 0.1; done; [ $FAIRWARP_RESTART_COUNT = 2 ]";
  const id = await first.submit(line, { retries: 2 });
  await first.reaches(id, "running");
  const second = await pool.add("second");
  const followers = [first, second].map((lab) => lab.spawn(["logs", "-f", id]));
  await Promise.all(followers.map(({ stdout }) => once(stdout, "readable")));
  await first.ok(["drain", "first"]);
  const results = Promise.all(followers.map(finish));
  first.write("drained0", "");
  await until(async () => (await first.job(id)).node === "second");
  await Promise.all([first.ok(["drain", "first", "--undo"]), first.ok(["drain", "second"])]);
  for (const gate of ["drained1", "drained2"]) first.write(gate, "");
  expect(await results).toEqual(followers.map(() => ({ status: 0, stdout: "run 0\nrun 1\nrun 2\n", stderr: "" })));
  expect(await first.job(id)).toMatchObject({ state: "completed", node: "first" });
});

/** A daemon in this process on a simulated machine, since real ones here would all feel the same cores' load. */
async function simulatedMember(pool, node, rebalance) {
  const home = new Home(join(pool.root, node));
  // Each policy gets one of the two modes.
  const rebalancePolicy = rebalance === "advise" ? "rl" : undefined;
  const flags = { port: 0, etcd: pool.urls, node, rebalance, rebalancePolicy, rebalanceEvery: "200ms" };
  const config = await loadConfig(flags, { path: home.config, required: false });
  const programs = { busy: { workload: { cpuSeconds: 1, gpuSeconds: 0, threads: 3 } } };
  const openHost = (events) => new SimulatedMachine({ cores: 4, gpus: 0, programs }, events);
  const { services, stopped } = await startDaemon(config, home, { openHost, logLevel: "error" });
  onTestFinished(() => services.stopping.abort() ?? stopped);
  return new Client(home);
}

test.for(["advise", "move"])("--rebalance %s, on a stressed machine beside an idle one", async (mode, context) => {
  const pool = await openPool(context);
  const first = await simulatedMember(pool, "first", mode);
  const jobs = ["suspend", "requeue"].map((preempt) => ({ command: ["busy"], cwd: "/", preempt }));
  const [fixed, restartable] = await first.call("POST", "/jobs", { jobs });
  const adviceFor = async (node) => (await first.get("/nodes")).find(({ name }) => name === node).advice;
  await until(async () => (await adviceFor("first")) === "Stressed, and no job can be moved.");

  await simulatedMember(pool, "second", mode);
  if (mode === "advise")
    await until(async () => (await adviceFor("first")) === `Stressed: move ${restartable.id} to second.`);
  else await until(async () => (await first.get(`/jobs/${restartable.id}`)).node === "second");
  expect(await first.get("/jobs")).toMatchObject([
    { id: fixed.id, node: "first", restarts: 0 },
    mode === "advise" ? { node: "first", restarts: 0 } : { node: "second", restarts: 1 },
  ]);
  await first.call("POST", `/jobs/${restartable.id}/cancel`);
  await until(async () => (await adviceFor("second")) === "Could be powered down.");
});
