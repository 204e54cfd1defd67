import { expect, onTestFinished, test, vi } from "vitest";
import { Etcd } from "../../src/pool/etcd.js";
import { Membership } from "../../src/pool/membership.js";
import { Link } from "../support/etcd.js";
import { until } from "../support/lab.js";
import { openPool } from "./support.js";

function membershipOf(etcd, prefix) {
  const newcomer = { home: "home", machine: { name: "here" } };
  const membership = new Membership({ etcd, etcdPrefix: `/${prefix}/`, group: 0 }, null, () => newcomer);
  onTestFinished(() => membership.close());
  return membership;
}

test("a member of etcd that drops off the network is passed over, at the start and later", async (context) => {
  const pool = await openPool(context);
  const [first, second] = [await new Link().to(pool.urls), await new Link().to(pool.urls)];
  for (const link of [first, second]) onTestFinished(() => link.close());
  const membership = membershipOf([...first.urls, ...second.urls], "pool");
  first.cut();
  await membership.join();
  const { session } = membership;

  first.mend();
  second.cut();
  await until(() => membership.session && membership.session !== session);
  expect(await membership.commit([{ guards: [], writes: [{ path: "key", value: "" }] }])).toEqual([true]);
});

test("a watch that falls silent is replaced, whether it missed a write or a deletion", async (context) => {
  const pool = await openPool(context);
  const userKey = (prefix) => `/${prefix}/state/users/someone`;
  await pool.ask((etcd) => etcd.put(userKey("deletion")).value("{}").exec());

  const silent = vi.spyOn(Etcd.prototype, "watch").mockReturnValue();
  const [write, deletion] = ["write", "deletion"].map((prefix) => membershipOf(pool.urls, prefix));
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
