import { once } from "node:events";
import { existsSync, readdirSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { finish, Lab, until } from "../support/lab.js";
import { needPrograms } from "../support/tools.js";

function openLab() {
  const lab = new Lab();
  onTestFinished(() => lab.close());
  return lab;
}

test("the demo measures real programs twice, and leaves nothing behind", async (context) => {
  needPrograms(context, "xz", "make", "c++", "python3");
  const lab = openLab();
  const { url, shares } = JSON.parse(
    await lab.ok(["demo", "--duration", "1s", "--json"], { env: { TMPDIR: lab.work } }),
  );
  expect(url).toMatch(/^http:\/\/127\.0\.0\.1:\d+/);
  for (const policy of ["none", "fea"]) {
    expect(shares[policy].filter(({ cpu }) => cpu > 0).map(({ user }) => user)).toEqual(
      expect.arrayContaining(["archive", "build", "analysis"]),
    );
  }
  expect(readdirSync(lab.work)).toEqual([]);
});

test("the simulated demo says that it is simulated, shares two GPUs, and tidies up on Ctrl-C", async () => {
  const demo = openLab().spawn(["demo", "--simulated", "--json"]);
  onTestFinished(() => void demo.kill());
  const [line] = await once(demo.stdout!, "data");
  const { url, home } = JSON.parse(line);
  const get = async (path) => (await fetch(`${url}/api/v1${path}`)).json();
  expect((await get("/status")).simulated).toBe(true);
  await until(async () => (await get("/nodes"))[0].gpus.every((gpu) => gpu.utilization > 0.5));
  demo.kill("SIGINT");
  expect((await finish(demo)).status).toBe(0);
  expect(existsSync(home)).toBe(false);
});

test("doctor runs a job, and says when there is no daemon", async () => {
  const { ok, checks } = JSON.parse(await openLab().ok(["doctor", "--json"]));
  expect(ok).toBe(true);
  expect(Object.fromEntries(checks.map(({ name, state }) => [name, state]))).toMatchObject({
    jobs: "ok",
    daemon: "off",
  });
});
