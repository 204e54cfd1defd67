import { onTestFinished } from "vitest";
import { EtcdPool } from "../support/etcd.js";
import { needPrograms } from "../support/tools.js";
import { OPERATOR, SimulatedPool } from "./simulation/simulated-pool.js";

export const SEED = Number(process.env.TEST_SEED ?? 1);

/** A lone etcd that lasts as long as the test. */
export async function openPool(context) {
  needPrograms(context, "etcd");
  const pool = new EtcdPool();
  onTestFinished(() => pool.close());
  return pool.start();
}

/** A simulated pool that lasts as long as the test, in groups of two unless the flags say otherwise. */
export async function openSimulatedPool(size, flags = {}) {
  const pool = await SimulatedPool.open(SEED, size, { groupSize: 2, ...flags });
  onTestFinished(() => pool.close());
  const lab = (at) => pool.member(at).services.lab;
  return Object.assign(pool, {
    lab,
    pass: (seconds) => pool.time.pass(seconds),
    states: async (at, id) => (await pool.show(at, id)).map(({ state }) => state).join(" "),
    list: async (at, query = {}) => [...(await pool.time.finish(lab(at).list(query, OPERATOR)))].map(({ id }) => id),
  });
}
