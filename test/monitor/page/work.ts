import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { eventually, it } from "./support.js";

it("shows a job's steps, its project, and what it holds once it is idle", async ({ tab, lab }) => {
  await lab.ok(["slurm", "install", join(lab.work, "bin")]);
  await lab.api.call("PATCH", "/projects/vision", { weight: 3, maxRunning: 2 });
  onTestFinished(() => lab.api.call("DELETE", "/projects/vision"));
  const id = await lab.submit("true", {
    name: "stepper",
    project: "vision",
    memoryBytes: 2 ** 30,
    script: Buffer.from("#!/bin/sh\nbin/srun -J prepare false\nbin/srun -J train sleep 600\n").toString("base64"),
    environment: { PATH: process.env.PATH, FAIRWARP_HOME: lab.home },
  });
  await tab.open(lab, `/jobs/${id}`);
  await eventually(async () =>
    expect(await tab.table("steps")).toMatchObject([
      { Step: "0", Name: "prepare", State: "failed (1)" },
      { Step: "1", Name: "train", State: "running" },
    ]),
  );
  await tab.follow("Users");
  await eventually(async () =>
    expect(await tab.table("projects")).toMatchObject([
      { Project: "vision", Rules: "weight 3, at most 2 running jobs", Running: "1", Waiting: "0" },
    ]),
  );

  const configure = (yaml: string) => {
    writeFileSync(join(lab.home, "config.yaml"), yaml);
    return lab.api.call("POST", "/reload");
  };
  await configure("idleAfter: 1s");
  onTestFinished(() => configure("{}"));
  await tab.follow("Overview");
  await eventually(async () =>
    expect(await tab.table("idle")).toMatchObject([{ Job: `stepper${id}`, Holds: "a running slot, 1 GiB of memory" }]),
  );
});

it("sets each user's jobs, login and outside programs side by side", async ({ tab, lab }) => {
  // Real logins need other users, which the tests of --govern make. Here the stream is rewritten.
  await lab.reaches(await lab.submit("sleep 600"), "running");
  const real = await lab.api.get("/overview");
  const [user, job] = [real.users[0], real.jobs.find(({ state }) => state === "running")];
  const portion = (cpu: number) => ({
    colour: 0,
    wanted: {},
    allocated: {},
    measured: { cpu },
    memoryBytes: cpu * 2 ** 32,
  });
  const program = { user: "first", container: null, processes: 1, gpus: 0, memoryBytes: 2 ** 20, gpuMemoryBytes: 0 };
  const snapshot = {
    ...real,
    type: "snapshot",
    node: {
      ...real.node,
      cores: 4,
      outside: [{ ...program, program: "make", cores: 0.5 }],
      inLogins: [{ ...program, program: "python3", cores: 0.9 }],
    },
    users: [{ ...user, name: "first" }],
    jobs: [
      { ...job, user: "first" },
      { ...job, id: "login-1", user: "first", kind: "login" },
    ],
    sample: {
      ...real.sample,
      users: [{ ...portion(0.75), name: "first" }],
      jobs: [{ ...portion(0.25), id: "login-1" }],
    },
  };
  await tab.page.routeWebSocket(/stream/, (socket) => socket.send(JSON.stringify(snapshot)));
  await tab.open(lab, "/users");
  await eventually(async () =>
    expect(await tab.table("work")).toEqual([
      { Work: "Jobs: 1 running, 0 waiting", Cores: "2.00", Memory: "2 GiB" },
      { Work: "Login: python3", Cores: "1.00", Memory: "1 GiB" },
      { Work: "Outside: make", Cores: "0.50", Memory: "1 MiB" },
    ]),
  );
});
