// Programs that were written for Slurm, unchanged. FAIRWARP_TEST_PYTHON names a Python that has the libraries.
import { spawnSync } from "node:child_process";
import { availableParallelism } from "node:os";
import { fileURLToPath } from "node:url";
import { afterEach, beforeEach, expect, type TestContext, test } from "vitest";
import { SlurmLab } from "../slurm/support.js";
import { Screen } from "../support/screen.js";
import { need, needPrograms } from "../support/tools.js";

const PYTHON = process.env.FAIRWARP_TEST_PYTHON ?? "python3";
const program = (name: string) => `'${PYTHON}' '${fileURLToPath(new URL(`slurm/${name}`, import.meta.url))}'`;

function needLibrary(context: TestContext, name: string) {
  const probe = `import importlib.util, sys; sys.exit(importlib.util.find_spec("${name}") is None)`;
  need(context, spawnSync(PYTHON, ["-c", probe]).status === 0, `${name} in FAIRWARP_TEST_PYTHON`);
}

let lab: SlurmLab;
beforeEach(async () => {
  lab = await new SlurmLab().open();
});
afterEach(() => lab.close());

test("submitit runs an array, reports a failure, and checkpoints and requeues at the time limit", async (context) => {
  needLibrary(context, "submitit");
  const report = JSON.parse(await lab.output(program("with_submitit.py")));
  expect(report).toMatchObject({
    cluster: "slurm",
    squares: [4, 9, 16],
    failure: expect.stringContaining("ValueError: as planned"),
    states: ["COMPLETED", "COMPLETED", "COMPLETED", "FAILED"],
    resumed: "resumed",
  });
  expect((await lab.ended(report.resumedJob)).runs.map(({ state }) => state)).toEqual(["requeued", "completed"]);
});

test("dask-jobqueue scales up, computes and scales down", async (context) => {
  needLibrary(context, "dask_jobqueue");
  expect(JSON.parse(await lab.output(program("with_dask.py")))).toEqual({
    listed: ["1", "2"],
    workers: ["1", "2"],
    total: 328_350,
  });
  expect(await lab.output("sacct -XnP -o partition,account")).toBe("work|lab\nwork|lab");
});

test("Open MPI's mpirun starts a rank for each task, under sbatch and under submit", async (context) => {
  needPrograms(context, "mpirun");
  need(context, availableParallelism() >= 2, "two cores");
  const loopback = "--allow-run-as-root --mca oob_tcp_if_include lo";
  const mpirun = `mpirun ${loopback} sh -c 'echo $OMPI_COMM_WORLD_RANK of $OMPI_COMM_WORLD_SIZE' | sort`;
  lab.write("asks.sh", `#!/bin/sh\n#SBATCH -n 2 -o asks.out\n${mpirun}\n`);
  lab.write("plain.sh", `#!/bin/sh\n#SBATCH -o plain.out\n${mpirun.replace("mpirun", "mpirun -np 2")}\n`);
  await Promise.all([lab.output("sbatch -W asks.sh"), lab.ok(["submit", "--wait", "plain.sh"])]);
  expect([lab.read("asks.out"), lab.read("plain.out")]).toEqual(["0 of 2\n1 of 2\n", "0 of 2\n1 of 2\n"]);
});

test("PyTorch's DistributedDataParallel averages the gradients of srun's tasks", async (context) => {
  needLibrary(context, "torch");
  need(context, availableParallelism() >= 2, "two cores");
  await lab.sbatch("-W --ntasks-per-node=2 -o ddp.out", `GLOO_SOCKET_IFNAME=lo srun -l ${program("ddp.py")}`);
  expect(
    lab
      .read("ddp.out")
      .match(/^.*gradient.*$/gm)
      ?.sort(),
  ).toEqual(["0: gradient 2.0", "1: gradient 2.0"]);
  expect(await lab.output("sacct -nP -j 1.0 -o state,ntasks")).toBe("COMPLETED|2");
});

test("srun --pty and salloc give a shell on the user's terminal, in which srun starts steps", async (context) => {
  needPrograms(context, "tmux");
  const screen = new Screen();
  context.onTestFinished(() => screen.close());
  await screen.open(lab, 90, 40);
  lab.write("inner", "PS1='inside$ '\n");
  await screen.enter(`PATH=${lab.commands}:$PATH; srun --pty bash --rcfile inner; echo "srun gave $?"`);
  await screen.shows("inside$");
  await screen.enter('echo "step $SLURM_STEP_ID on $(stty size)"; sleep 600');
  await screen.shows("step 0 on 40 90");
  await screen.press("C-c");
  await screen.enter("exit 3");
  await screen.shows("srun gave 3");

  await screen.enter('clear; salloc -n1 bash --rcfile inner; echo "salloc gave $?"');
  await screen.shows(/Granted job allocation 2\n.*inside\$/s);
  await screen.enter(`srun --pty sh -c 'echo "ready $SLURM_STEP_ID"; read word; echo "got $word"'; exit`);
  await screen.shows("ready 0");
  await screen.enter("typed");
  await screen.shows(/got typed\n.*Relinquishing job allocation 2\nsalloc gave 0/s);
  expect(await lab.output("sacct -nP -o jobid,state | xargs")).toBe("1|FAILED 1.0|FAILED 2|COMPLETED 2.0|COMPLETED");
});
