import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { packagePath } from "../../src/host/install.js";
import { SlurmLab } from "../slurm/support.js";
import { processState, until } from "../support/lab.js";
import { NamespaceNetwork } from "../support/network.js";
import { need, needPrograms } from "../support/tools.js";

const PATIENCE_MS = 200_000;
const PYTHON = process.env.FAIRWARP_TEST_PYTHON;

test("PyTorch trains on two of three machines under TLS, and goes on from its checkpoint when one is unplugged", {
  timeout: 400_000,
}, async (context) => {
  if (!NamespaceNetwork.isPossible) context.skip("needs root, and network namespaces");
  needPrograms(context, "etcd", "openssl", "nsenter");
  need(context, PYTHON, "FAIRWARP_TEST_PYTHON");
  const network = new NamespaceNetwork();
  const labs = [new SlurmLab(), new SlurmLab(), new SlurmLab()];
  const members = [];
  onTestFinished(async () => {
    await Promise.allSettled(labs.map((lab) => lab.stop()));
    await Promise.all(members.map((member) => member.kill("SIGKILL") && once(member, "exit")));
    await Promise.allSettled(labs.map((lab) => Object.assign(lab, { stop() {} }).close()));
    network.close();
  }, PATIENCE_MS);
  network.open(3);
  const [lab] = labs;
  await lab.ok(["pool", "init", "kits", ...[1, 2, 3].map((machine) => `n${machine}=${network.addressOf(machine)}`)]);
  const joining = labs.map(async (own, at) => {
    const { folder } = JSON.parse(await own.ok(["pool", "join", "--json", join(lab.work, "kits", `n${at + 1}`)]));
    const [program, ...words] = [...network.on(at + 1), "etcd", "--config-file", "etcd.yaml"];
    members.push(spawn(program, words, { cwd: folder, stdio: "ignore" }));
    const serve = () => own.serve(["--lost-after", "3s"], { through: network.on(at + 1) }).catch(() => null);
    await until(serve, PATIENCE_MS);
  });
  await Promise.all([...joining, lab.ok(["slurm", "install", lab.commands])]);
  await until(async () => (await lab.api.get("/nodes")).length === 3);

  const number = await lab.sbatch(
    "-N 2 --requeue -o train.out",
    "export GLOO_SOCKET_IFNAME=eth0",
    `srun ${PYTHON} ${packagePath("test/clients/slurm/ddp_resuming.py")}`,
  );
  const starts = () =>
    [...lab.read("train.out").matchAll(/rank (\d) on n(\d) pid (\d+) from step (\d+)/g)].map((match) => {
      const [rank, machine, pid, step] = match.slice(1).map(Number);
      return { rank, machine, pid, step };
    });
  await until(() => starts().length === 2 && readdirSync(lab.work).includes("checkpoint"), PATIENCE_MS);
  const first = starts();
  const unplugged = first.find(({ rank }) => rank === 1).machine;
  network.setPlugged(unplugged, false);

  await until(() => starts().length === 4, PATIENCE_MS);
  const second = starts().slice(2);
  expect(second.map(({ machine }) => machine).sort()).toEqual([1, 2, 3].filter((machine) => machine !== unplugged));
  expect(second.map(({ step }) => step > 0)).toEqual([true, true]);
  lab.write("enough", "");
  const job = await labs[second[0].machine - 1].ended(number);
  expect(job).toMatchObject({ state: "completed", restarts: 1, runs: [{ cause: "part-failed" }, {}] });
  const ends = [...lab.read("train.out").matchAll(/ended at step (\d+) with weight (\d+)/g)];
  expect(ends.map(([, step, weight]) => weight / step)).toEqual([2, 2]);

  network.setPlugged(unplugged, true);
  await until(() => first.every(({ pid }) => processState(pid) === null), PATIENCE_MS);
  await until(async () => (await labs[unplugged - 1].job(number)).state === "completed", PATIENCE_MS);
  for (const own of labs) await until(async () => (await own.api.get("/nodes")).every(({ running }) => running === 0));
});
