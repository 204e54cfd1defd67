import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { Pool } from "../../src/pool/pool.js";
import { EtcdPool } from "../support/etcd.js";
import { needPrograms } from "../support/tools.js";
import { virtualLab } from "../support/virtual-lab.js";

function openPool() {
  const pool = new EtcdPool();
  onTestFinished(() => pool.close());
  return pool;
}

test("a pool works over TLS with a client certificate and a key of its own, and admits nobody without them", async (context) => {
  needPrograms(context, "etcd", "openssl");
  const pool = openPool();
  const [cert, key, poolKey] = ["cert.pem", "key.pem", "pool.key"].map((name) => join(pool.root, name));
  const request =
    "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext subjectAltName=DNS:localhost,IP:127.0.0.1";
  execFileSync("openssl", [...request.split(" "), "-keyout", key, "-out", cert], { stdio: "ignore" });
  writeFileSync(poolKey, "not very random, but long enough");
  await pool.start(1, "https", [
    "--client-cert-auth",
    `--trusted-ca-file=${cert}`,
    `--cert-file=${cert}`,
    `--key-file=${key}`,
  ]);

  const [trust, identity] = [
    ["--etcd-ca", cert],
    ["--etcd-cert", cert, "--etcd-key", key],
  ];
  const lab = await pool.add("a", [...trust, ...identity, "--pool-key", poolKey]);
  expect((await lab.ended(await lab.submit("exit 3"))).exitCode).toBe(3);
  const refusalOf = async (flags, home) => {
    const serve = ["serve", "--port", "0", "--etcd", pool.urls[0], "--node", "b", ...flags];
    return (await lab.cli(serve, { env: { FAIRWARP_HOME: join(lab.root, home) } })).stderr;
  };
  expect(await Promise.all([refusalOf(trust, "b"), refusalOf([...trust, ...identity], "c")])).toEqual([
    expect.stringContaining("Cannot use etcd"),
    expect.stringContaining("Give --pool-key"),
  ]);
});

test("a pool works as an etcd user who may touch only its prefix", async (context) => {
  needPrograms(context, "etcd");
  const pool = await openPool().start(1, "http", ["--bcrypt-cost=4"]);
  await pool.ask(async (client) => {
    await (await client.user("root").create("root")).addRole(await client.role("root").create());
    const role = await client.role("pool").create();
    await role.grant({ permission: "Readwrite", range: client.range({ prefix: "/fairwarp/" }) });
    await (await client.user("daemon").create("word")).addRole(role);
    await client.auth.authEnable();
  });
  writeFileSync(join(pool.root, "password"), "word\n");
  const lab = await pool.add("a", ["--etcd-user", "daemon", "--etcd-password-file", join(pool.root, "password")]);
  expect((await lab.ended(await lab.submit("exit 3"))).exitCode).toBe(3);
});

test("--multi-user refuses an open etcd beyond loopback, before anything connects", async () => {
  const { services } = await virtualLab({ multiUser: true, etcd: ["https://etcd.invalid"] });
  expect(() => new Pool(services, services.config.pool)).toThrow("run jobs as anyone");
});
