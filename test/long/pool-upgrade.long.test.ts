import { once } from "node:events";
import { join } from "node:path";
import { expect, test } from "vitest";
import { openPool } from "../pool/support.js";
import { Lab, processState, until } from "../support/lab.js";
import { buildRelease, FIRST_RELEASE, isInHistory } from "../support/release.js";

test("a pool of the first release is upgraded as the manual says, and loses no job", {
  timeout: 400_000,
}, async (context) => {
  if (!isInHistory(FIRST_RELEASE)) context.skip(`needs commit ${FIRST_RELEASE} in the git history`);
  const cli = buildRelease(FIRST_RELEASE);
  const pool = await openPool(context);
  const [a, b] = [new Lab(), new Lab()];
  pool.labs.push(a, b);
  const flagsOf = (lab) => ["--etcd", pool.urls[0], "--node", lab === a ? "a" : "b", "--group", lab === a ? "0" : "1"];
  for (const lab of [a, b]) await lab.serve(flagsOf(lab), { cli });
  await until(async () => (await a.api.get("/nodes")).length === 2);

  const gated = (gate, requestedNode) =>
    a.submit(`echo $FAIRWARP_JOB_ID >> ran; until [ -e ${gate} ]; do sleep 0.1; done`, { requestedNode });
  const note = (settings) => a.submit("echo $FAIRWARP_JOB_ID >> ran", settings);
  const done = await note({ requestedNode: "b" });
  await a.ended(done);
  const running = [await gated("go", "a"), await gated("go", "b"), await gated("meanwhile", "b")];
  const before = await Promise.all(running.map((id) => a.reaches(id, "running")));
  const array = await note({ array: "1-3", dependency: `afterok:${done}:${running.join(":")}` });
  await a.ok(["pause", `${array}_2`], { cli });
  await a.ok(["cancel", `${array}_3`], { cli });
  await a.ok(["users", "set", "1", "--weight", "2"], { cli });

  const stop = (lab) => Promise.all([once(lab.daemon, "exit"), lab.ok(["stop"], { cli })]);
  await stop(a);
  await expect(a.serve(flagsOf(a))).rejects.toThrow();
  await until(() => a.daemonLog.includes("An older Fairwarp still runs on b"));
  await stop(b);
  a.write("meanwhile", "");
  await until(() => processState(before[2].pid) === null);
  await Promise.all([a, b].map((lab) => lab.serve(flagsOf(lab))));

  for (const { id, pid } of before.slice(0, 2)) expect(await b.reaches(id, "running")).toMatchObject({ pid });
  a.write("go", "");
  await b.reaches(`${array}_1`, "completed");
  expect(await b.job(`${array}_2`)).toMatchObject({ state: "queued", cause: "held" });
  await b.ok(["resume", `${array}_2`]);
  const completed = [done, ...running, `${array}_1`, `${array}_2`];
  for (const lab of [a, b]) {
    await lab.ended(array);
    const all = await lab.api.get("/jobs", { all: true });
    expect(all.map(({ id, state }) => `${id} ${state}`)).toEqual([
      ...completed.map((id) => `${id} completed`),
      `${array}_3 cancelled`,
    ]);
    expect((await lab.api.get("/users")).some(({ weight }) => weight === 2)).toBe(true);
  }
  expect(a.read("ran").trim().split("\n").sort()).toEqual(completed.sort());
  const old = await a.cli(["serve", "--port", "0", ...flagsOf(a)], {
    cli,
    env: { FAIRWARP_HOME: join(a.root, "old") },
  });
  expect(old).toMatchObject({ status: 1, stderr: expect.stringContaining("format is 2") });
});
