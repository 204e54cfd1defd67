// Real tasks on two real daemons. The pool's side of a job that spans machines is in gangs.test.ts.
import { afterAll, beforeAll, beforeEach, expect, test } from "vitest";
import { SlurmLab } from "../slurm/support.js";
import { EtcdPool } from "../support/etcd.js";
import { processState, until } from "../support/lab.js";
import { findProgram, needPrograms } from "../support/tools.js";

const pool = new EtcdPool();
const labs: SlurmLab[] = [];
const sortedLines = (text) => text.trim().split("\n").sort();

beforeAll(async () => {
  if (!findProgram("etcd")) return;
  await pool.start();
  labs.push(new SlurmLab(), new SlurmLab());
  pool.labs.push(...labs);
  await Promise.all(labs.map((lab, at) => lab.open(["--etcd", pool.urls[0]!, "--node", `n${at + 1}`])));
  await until(async () => (await labs[0].api.get("/nodes")).length === 2);
});
beforeEach((context) => needPrograms(context, "etcd"));
afterAll(() => pool.close());

test.concurrent("a script's steps run on every machine, with their ranks, input and output", async () => {
  const [lab] = labs;
  const number = await lab.sbatch(
    "-W -N 2 -n 3 -O -o steps.out",
    'set -- $(scontrol show hostnames); echo "job $SLURM_NNODES $SLURM_TASKS_PER_NODE $# $MASTER_ADDR"',
    "echo in | srun -O -l sh -c 'echo $SLURM_NODEID $SLURM_LOCALID $SLURM_NTASKS $(cat) > /dev/stderr'",
    'test "$(srun -N1 -n1 -w $2 printenv SLURMD_NODENAME)" = $2 && echo named',
  );
  expect(sortedLines(lab.read("steps.out"))).toEqual([
    "0: 0 0 3 in",
    "1: 0 1 3 in",
    "2: 1 0 3 in",
    "job 2 2,1 2 127.0.0.1",
    "named",
  ]);
  expect(await labs[1].output(`sacct -j ${number} -X -n -P -o nnodes,nodelist`)).toMatch(/^2\|n\[(1-2|2,1)\]$/);
});

test.concurrent("a rank that fails ends the job, and leaves no process on any machine", async () => {
  const [lab] = labs;
  const line =
    "echo $$ > pid$SLURM_PROCID; [ $SLURM_PROCID = 0 ] && exec sleep 600; until [ -s pid0 ]; do sleep 0.1; done; echo broken; exit 3";
  const { status, stdout, stderr } = await lab.cli(["run", "--nodes", "2", "--", "sh", "-c", line]);
  expect([status > 0, stdout, stderr]).toEqual([
    true,
    "broken\n",
    expect.stringContaining("task 1: Exited with exit code 3"),
  ]);
  expect(processState(Number(lab.read("pid0")))).toBe(null);
});

test.concurrent("the warning before a requeue reaches every rank once", async () => {
  const [, lab] = labs;
  const line = `[ $FAIRWARP_RESTART_COUNT = 1 ] && exit; trap "echo saved $SLURM_PROCID; sleep 1; exit" USR1; echo >> up; while :; do sleep 0.1; done`;
  const signal = { name: "USR1", beforeSeconds: 1, toShell: false };
  const number = await lab.sbatch("-N 2 --requeue --signal=USR1@1 -o warned.out", `srun bash -c '${line}'`);
  await until(() => lab.read("up").length === 2, 60_000);
  await lab.ok(["requeue", number]);
  expect(await lab.ended(number)).toMatchObject({ state: "completed", restarts: 1, signal });
  expect(sortedLines(lab.read("warned.out")).filter((text) => text.startsWith("saved"))).toEqual([
    "saved 0",
    "saved 1",
  ]);
});
