import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { finish, Lab, until } from "../support/lab.js";

function openLab() {
  const lab = new Lab();
  onTestFinished(() => lab.close());
  return lab;
}

test.for(["auto", "signals"])("with %s, jobs outlive a killed daemon and the next one takes over", async (control) => {
  const flags = ["--cpu-control", control, "--max-running", "3"];
  const lab = await openLab().serve(flags);
  const paused = await lab.submit("while :; do echo >> beats; sleep 0.02; done");
  const endsMeanwhile = await lab.submit(
    "echo ran >> ledger; until [ -e go ]; do sleep 0.05; done; echo gone > gone; exit 7",
  );
  const endsLater = await lab.submit("echo ran >> ledger; until [ -e later ]; do sleep 0.05; done; exit 5");
  const queued = await lab.submit("echo ran >> ledger");
  const { pid } = await lab.reaches(endsLater, "running");
  await until(() => lab.read("beats"));
  await lab.ok(["pause", paused]);
  expect((await lab.job(queued)).state).toBe("queued");
  const waiting = finish(lab.spawn(["wait", endsLater]));
  await lab.ok(["ps"]);
  await lab.ok(["ps"]);

  await lab.killDaemon();
  const beats = lab.read("beats").length;
  lab.write("go", "");
  await until(() => lab.read("gone") && lab.read("beats").length > beats);

  await lab.serve(flags);
  expect(await lab.ended(endsMeanwhile)).toMatchObject({ state: "failed", exitCode: 7 });
  expect(await lab.ended(queued)).toMatchObject({ state: "completed" });
  expect(await lab.job(endsLater)).toMatchObject({ state: "running", pid });
  expect((await lab.job(paused)).state).toBe("paused");
  lab.write("later", "");
  expect((await waiting).status).toBe(5);
  expect(await lab.ok(["cancel", paused])).toBe(`${paused} cancelled`);
  expect(lab.read("ledger")).toBe("ran\n".repeat(3));
  await until(() => readdirSync(join(lab.home, "runs")).length === 0);
});

test("submits that race start one personal daemon, however deep its home lies", async () => {
  const lab = openLab();
  const env = { FAIRWARP_HOME: join(lab.root, "deep".repeat(40)) };
  try {
    const ids = await Promise.all([1, 2].map(() => lab.ok(["submit", "--", "true"], { env })));
    expect(new Set(ids).size).toBe(2);
    await lab.ok(["wait", ...ids], { env });
  } finally {
    await lab.ok(["stop", "--cancel"], { env });
  }
});
