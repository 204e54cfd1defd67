import { once } from "node:events";
import { readlinkSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { readStart } from "../../src/host/process/run-files.js";
import type { Job } from "../../src/model/job.js";
import { Lab, processState, until } from "../support/lab.js";
import { buildRelease, FIRST_RELEASE, isInHistory } from "../support/release.js";

const untilFile = (name: string) => `until [ -e ${name} ]; do sleep 0.05; done`;

test.for(["auto", "signals"])(
  "a home of the first release is taken over with its running jobs and their supervisors (%s)",
  { timeout: 300_000 },
  async (cpuControl, { skip }) => {
    if (!isInHistory(FIRST_RELEASE)) skip(`needs commit ${FIRST_RELEASE} in the git history`);
    const cli = buildRelease(FIRST_RELEASE);
    const flags = ["--cpu-control", cpuControl, "--max-running", "5"];
    const lab = new Lab();
    onTestFinished(() => lab.close());
    await lab.serve(flags, { cli });

    const done = await lab.submit("echo history; exit 3");
    await lab.ended(done);
    const ids = {
      survivor: await lab.submit(`echo before; echo x >> starts; ${untilFile("go")}; echo after; exit 7`),
      orphan: await lab.submit(`${untilFile("meanwhile")}; exit 5`),
      paused: await lab.submit("while :; do echo >> ticks; sleep 0.05; done"),
      hog: await lab.submit("while :; do :; done", { maxCpus: 0.1 }),
      limited: await lab.submit("exec sleep 600", { timeLimitSeconds: 600 }),
    };
    const before = await Promise.all(Object.values(ids).map((id) => lab.reaches(id, "running")));
    const follower = await lab.submit("echo $FAIRWARP_ARRAY_INDEX >> followed", {
      array: "1-2%1",
      dependency: `afternotok:${ids.survivor}`,
    });
    await lab.ok(["pause", ids.paused], { cli });
    const { supervisorPid } = readStart(`${lab.home}/runs/${ids.survivor}.1`)!;

    lab.daemon!.kill();
    await once(lab.daemon!, "exit");
    lab.write("meanwhile", "");
    await until(() => processState(before[1]!.pid!) === null);
    await lab.serve(flags);

    expect(readlinkSync(`/proc/${supervisorPid}/exe`)).toContain(FIRST_RELEASE);
    expect(await lab.job(ids.survivor)).toMatchObject({ state: "running", pid: before[0]!.pid });
    expect(await lab.ended(ids.orphan)).toMatchObject({ state: "failed", exitCode: 5 });
    expect([(await lab.job(done)).exitCode, await lab.ok(["logs", done])]).toEqual([3, "history"]);

    // The pause and the ceiling hold again.
    await sleep(1000);
    const readings = async () => [lab.read("ticks").length, (await lab.job(ids.hog)).usage.cpuSeconds] as const;
    const [ticks, cpuSeconds] = await readings();
    await sleep(2000);
    expect((await readings())[0]).toBe(ticks);
    expect((await readings())[1] - cpuSeconds).toSatisfy((seconds: number) => seconds > 0 && seconds < 0.6);
    await lab.ok(["resume", ids.paused]);
    await until(() => lab.read("ticks").length > ticks);

    await lab.ok(["set", ids.limited, "--time", "1s"]);
    expect((await lab.ended(ids.limited)).state).toBe("timeout");
    const cancelled: Job[] = JSON.parse(await lab.ok(["cancel", "--json", ids.paused, ids.hog]));
    expect(cancelled.map(({ state }) => state)).toEqual(["cancelled", "cancelled"]);

    lab.write("go", "");
    expect(await lab.ended(ids.survivor)).toMatchObject({ exitCode: 7, restarts: 0 });
    await lab.ended(follower);
    expect([await lab.ok(["logs", ids.survivor]), lab.read("starts"), lab.read("followed")]).toEqual([
      "before\nafter",
      "x\n",
      "1\n2\n",
    ]);
  },
);
