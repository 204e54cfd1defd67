import { expect, onTestFinished, test, vi } from "vitest";
import { Etcd } from "../../src/cluster/etcd.js";
import { Membership } from "../../src/cluster/membership.js";
import { EtcdPool } from "../support/etcd.js";
import { until } from "../support/lab.js";
import { needPrograms } from "../support/tools.js";

test("a watch that falls silent is replaced, whether it missed a write or a deletion", async (context) => {
  needPrograms(context, "etcd");
  const pool = new EtcdPool();
  onTestFinished(() => pool.close());
  await pool.start();
  const userKey = (prefix) => `/${prefix}/state/users/someone`;
  await pool.ask((etcd) => etcd.put(userKey("deletion")).value("{}").exec());

  const silent = vi.spyOn(Etcd.prototype, "watch").mockReturnValue();
  const [write, deletion] = ["write", "deletion"].map((prefix) => {
    const newcomer = { home: "home", machine: { name: "here" } };
    const membership = new Membership({ etcd: pool.urls, etcdPrefix: `/${prefix}/`, group: 0 }, null, () => newcomer);
    onTestFinished(() => membership.close());
    return membership;
  });
  await Promise.all([write.join(), deletion.join()]);
  silent.mockRestore();
  await pool.ask(async (etcd) => {
    await etcd.put(userKey("write")).value("{}");
    await etcd.delete().key(userKey("deletion"));
  });

  const knowing = () => [write, deletion].map(({ state }) => state.users.has("someone"));
  expect(knowing()).toEqual([false, true]);
  await until(() => knowing().join() === "true,false", 40_000);
});
