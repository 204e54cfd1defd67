import { onTestFinished } from "vitest";
import { EtcdPool } from "../support/etcd.js";
import { needPrograms } from "../support/tools.js";

/** A lone etcd that lasts as long as the test. */
export async function openPool(context) {
  needPrograms(context, "etcd");
  const pool = new EtcdPool();
  onTestFinished(() => pool.close());
  return pool.start();
}
