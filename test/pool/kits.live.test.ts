import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { loadConfig } from "../../src/daemon/config.js";
import { Home } from "../../src/host/home.js";
import { installKit, makeKits } from "../../src/upkeep/pool-kits.js";
import { Lab, until } from "../support/lab.js";
import { needPrograms } from "../support/tools.js";

function openLab() {
  const lab = new Lab();
  onTestFinished(() => lab.close());
  return lab;
}

/** Addresses of loopback that nothing else uses, so that any port is free on them. */
async function ownAddresses() {
  const server = createServer();
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address();
  onTestFinished(() => void server.close());
  return [1, 2, 3, 4].map((last) => `127.${port >> 8}.${port & 255}.${last}`);
}

test("the kits of `pool init` make a working pool under TLS, and admit a machine that is added later", async (context) => {
  needPrograms(context, "etcd", "openssl");
  const addresses = await ownAddresses();
  const [first, later] = [openLab(), openLab()];
  const machines = ["a", "b", "c"].map((name, at) => `${name}=${addresses[at]}`);
  await first.ok(["pool", "init", "lab", ...machines]);
  await first.ok(["pool", "join", "lab/a"]);
  const [added] = makeKits(join(first.work, "lab"), [`d=${addresses[3]}`], undefined);
  expect(installKit(added.folder, new Home(later.home))).toMatchObject({ node: "d", runsEtcd: false });

  const logs = [join(first.home, "pool"), join(first.work, "lab/b")].map((cwd) => {
    const etcd = spawn("etcd", ["--config-file", "etcd.yaml"], { cwd, stdio: ["ignore", "ignore", "pipe"] });
    onTestFinished(() => void etcd.kill("SIGKILL"));
    const log = [];
    etcd.stderr.on("data", (chunk) => log.push(chunk));
    return log;
  });
  await until(() => logs.every((log) => /serving client (requests|traffic)/.test(log.join(""))), 60_000);
  await Promise.all([first.serve(), later.serve()]);
  await until(async () => (await first.api.get("/nodes")).length === 2);
  expect(await first.ok(["run", "--node", "d", "--", "echo", "hello"])).toBe("hello");
});

test("joining keeps the rest of the configuration, hides the keys, and refuses another pool's kit", async (context) => {
  needPrograms(context, "openssl");
  const lab = openLab();
  const home = new Home(lab.home);
  const [one, two] = makeKits(join(lab.work, "lab"), ["one", "two=::1"], 9000);
  expect([one.runsEtcd, two.runsEtcd]).toEqual([true, false]);
  mkdirSync(home.path);
  for (const text of ["# Nothing is set.\n", "# Ours.\nmaxRunning: 3\nnode: old\n"]) {
    writeFileSync(home.config, text);
    installKit(two.folder, home);
    expect(readFileSync(home.config, "utf8")).toContain(text.split("\n")[0]);
    const { node, pool } = await loadConfig({}, { path: home.config, required: true });
    expect([node, pool.etcd, pool.peerAddress]).toEqual(["two", ["https://one:9001"], "::1"]);
  }
  expect(readFileSync(home.config, "utf8")).toContain("maxRunning: 3");
  expect(statSync(join(home.path, "pool/machine.key")).mode & 0o077).toBe(0);

  const [stranger] = makeKits(join(lab.work, "other"), ["two"], undefined);
  expect(() => installKit(stranger.folder, home)).toThrow("in another pool");
  expect(() => makeKits(join(lab.work, "lab"), ["ONE"], undefined)).toThrow("two machines with the name");
  expect(() => makeKits(join(lab.work, "new"), ["../up"], undefined)).toThrow("is not a machine");
  expect(() => makeKits(lab.work, ["one"], undefined)).toThrow("is not empty");
});
