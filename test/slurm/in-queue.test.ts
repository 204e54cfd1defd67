import { expect, test } from "vitest";
import { accountOfProject } from "../../src/model/project.js";
import { member, virtualLab } from "../support/virtual-lab.js";

const [first, second] = ["first", "second"].map(member);

test("an account is the project of that name, for its members, and otherwise only a label", async () => {
  const lab = await virtualLab();
  lab.services.users.change(accountOfProject("vision"), { members: ["first"] });
  const projectOf = (account, caller) =>
    lab.job(lab.submit("idle", { slurm: { origin: "sbatch", account } }, caller)).project;
  expect([projectOf("Vision", first), projectOf("other", second)]).toEqual(["vision", null]);
  expect(() => projectOf("vision", second)).toThrow("not a member");
});

test("a step's end that a full disk keeps out of the store is refused, and its later report is not counted twice", async () => {
  const lab = await virtualLab();
  const id = lab.submit("idle");
  lab.pass(1);
  const step = { name: "x", tasks: 1, cpus: 1, pid: 101, overlaps: false };
  const outcome = { exitCode: 3, signal: null, cpuSeconds: 0, memoryBytes: 0 };
  await lab.call("startStep", { id, body: step });
  lab.services.database.pragma("query_only = ON");
  await expect(lab.call("endStep", { id, body: { number: 0, ...outcome } })).rejects.toThrow("cannot be stored");
  const [recorded] = lab.job(id).runs[0].steps;
  const report = { ...step, ...outcome, startedAt: recorded.startedAt, endedAt: recorded.endedAt };
  lab.services.runner.apply([id], { kind: "steps-missed", steps: [report] });
  expect(lab.job(id).runs[0].steps).toEqual([{ ...report, number: 0 }]);
});

test("steps that ask for GPUs get different ones, and wait when none is left", async () => {
  const lab = await virtualLab({ gpus: 2 });
  const id = lab.submit("idle", { gpus: 2 });
  lab.pass(1);
  const start = (pid) =>
    lab.services.runner.apply([id], {
      kind: "step-start",
      step: { name: "x", tasks: 1, cpus: 1, gpus: 1, pid, overlaps: false },
    });
  const positions = () => lab.job(id).runs[0].steps.map(({ gpuPositions }) => gpuPositions);
  [101, 102, 103].forEach(start);
  expect(positions()).toEqual([[0], [1]]);
  const outcome = { exitCode: 0, signal: null, cpuSeconds: 0, memoryBytes: 0 };
  lab.services.runner.apply([id], { kind: "step-end", number: 1, outcome });
  start(103);
  expect(positions()).toEqual([[0], [1], [1]]);
});
