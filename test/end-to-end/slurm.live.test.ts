import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { SlurmLab } from "../slurm/support.js";
import { until } from "../support/lab.js";
import { need } from "../support/tools.js";

const lab = new SlurmLab();
beforeAll(() => lab.open(["--max-running", "16"]));
afterAll(() => lab.close());

/** It has a worker that any signal would kill, and needs that worker to write its checkpoint. */
const TRAINER = `
import os, signal, subprocess, sys, time
worker = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
def save(number, frame):
    time.sleep(0.3)
    print(worker.communicate(b"saved on " + signal.Signals(number).name.encode())[0].decode(), flush=True)
    sys.exit(0)
signal.signal(signal.SIGUSR1, save)
signal.signal(signal.SIGTERM, save)
print("ready", flush=True)
time.sleep(0 if os.environ.get("SLURM_RESTART_COUNT") else 60)
`;

describe.concurrent("a checkpoint survives", () => {
  beforeAll(() => void lab.write("train.py", TRAINER));

  test.for(["python3", "srun python3"])("the warning before the time limit, with %s", async (python, { expect }) => {
    const log = `${python.length}.warned`;
    const id = await lab.sbatch("-t 1 --signal=USR1@56", `${python} train.py | tee ${log}`, `echo after >> ${log}`);
    expect((await lab.ended(id)).state).toBe("completed");
    expect(lab.read(log)).toBe("ready\nsaved on SIGUSR1\nafter\n");
  });

  test.for(["python3", "srun python3"])("a requeue's TERM, with %s", async (python, { expect }) => {
    const log = `${python.length}.requeued`;
    const id = await lab.sbatch("", `${python} train.py | tee -a ${log}`, `echo after >> ${log}`);
    await until(() => lab.read(log));
    await lab.output(`scontrol requeue ${id}`);
    expect((await lab.ended(id)).restarts).toBe(1);
    expect(lab.read(log)).toBe("ready\nsaved on SIGTERM\nready\nafter\n");
    expect(await lab.output(`sacct -DXnP -j ${id} -o state`)).toBe("REQUEUED\nCOMPLETED");
  });

  test("`fairwarp signal`", async ({ expect }) => {
    const id = await lab.submit("python3 train.py | tee signalled");
    await until(() => lab.read("signalled"));
    await lab.ok(["signal", "sigusr1", id]);
    await lab.ended(id);
    expect(lab.read("signalled")).toBe("ready\nsaved on SIGUSR1\n");
  });
});

test("a script that was never given the commands finds them, its output's folder and a scratch folder", async () => {
  const script =
    "echo first; srun sh -c 'echo step >/dev/stderr'; cd $SLURM_TMPDIR && mkdir a && touch a/b && chmod 500 a && pwd";
  const id = await lab.ok(["submit", "--wait", "--export=NONE", "-o", "logs/%j/out"], { input: `${script}\r\n` });
  const [first, step, scratch] = lab
    .read(`logs/${(await lab.job(id)).number}/out`)
    .trim()
    .split("\n");
  expect([first, step, scratch]).toEqual(["first", "step", expect.stringContaining("fairwarp-scratch-")]);
  await until(() => !existsSync(scratch!));
});

test("steps wait for the job's cores, and one can be cancelled alone", async (context) => {
  need(context, availableParallelism() >= 2, "two cores");
  const id = await lab.sbatch("-n2", "for i in 1 2 3; do srun -Q -n1 sleep 60 & done; wait");
  const states = () =>
    lab.output(`sacct -nP -j ${id} -o jobid,state | grep -F . | grep -v batch | cut -d. -f2 | xargs`);
  await until(async () => (await states()).includes("1|RUNNING"));
  expect(await states()).toBe("0|RUNNING 1|RUNNING");
  await until(async () => {
    await lab.shell(`scancel ${id}.0`);
    return (await states()) === "0|CANCELLED 1|RUNNING 2|RUNNING";
  });
  await lab.output(`scancel ${id}`);
  expect((await lab.ended(id)).state).toBe("cancelled");
});

test("tasks' lines stay whole, and their output can be opened by name", async () => {
  const task = "printf $SLURM_PROCID; sleep 0.2; echo $SLURM_PROCID; echo x >/dev/stderr";
  const { stdout, stderr } = await lab.cli(["run", "--ntasks", "3", "--", "sh", "-c", task]);
  expect([stdout.split("\n").sort().join(" "), stderr]).toEqual([" 00 11 22", "x\nx\nx\n"]);
});

test("a step's MaxRSS counts what its task has started", async () => {
  lab.write("hold.py", "import time\nheld = b'x' * (64 << 20)\ntime.sleep(1.2)\n");
  const id = await lab.sbatch("--wait", "srun sh -c 'python3 hold.py; true'");
  const shown = await lab.output(`sacct -nP -j ${id}.0 --units=M -o MaxRSS`);
  expect(Number.parseFloat(shown)).toBeGreaterThan(64);
});

test.for([
  ["scontrol show config | grep SchedulerTimeSlice", "SchedulerTimeSlice      = 5 sec"],
  ["sacctmgr -P show qos format=Name,MaxTRESPerJob,MaxJobsPA | head -1", "Name|MaxTRES|MaxJobsPA"],
  ["squeue -n none -O NTPerCore:0,Origin:.7 2>&1", "NTASKS_PER_CORE ORIGIN"],
])("`%s` has what clients look for", async ([line, answer]) => {
  expect(await lab.output(line!)).toBe(answer);
});

test("the output of a job that times out says so in Slurm's words too", async () => {
  const id = await lab.sbatch("-o late", "sleep 60");
  await lab.reaches(id, "running");
  await lab.ok(["set", id, "--time", "1s"]);
  const { number, node } = await lab.ended(id);
  expect(lab.read("late").replace(/AT \d{4}-\d\d-\d\dT\d\d:\d\d:\d\d/, "AT NOW")).toBe(
    `fairwarp: The job is being ended. It reached its time limit of 1s. *** JOB ${number} ON ${node} CANCELLED AT NOW DUE TO TIME LIMIT ***\n`,
  );
});

test("sacct selects by time limit and by the number of machines", async () => {
  const ids = await Promise.all(["5", "10"].map((minutes) => lab.sbatch(`--hold -t ${minutes}`, "true")));
  const limitsWith = (flags: string) =>
    lab.output(`sacct -nP --whole-hetjob -j ${ids.join()} -o TimelimitRaw ${flags} | sort -n | xargs`);
  const found = await Promise.all(["-k 5", "-k 6 -K 10", "-K 1 -i 1", "-i 2-4"].map(limitsWith));
  expect(found).toEqual(["5", "10", "5 10", ""]);
  await lab.output(`scancel ${ids.join(" ")}`);
});

test("an array's task requeues only itself by its own number", async () => {
  const line =
    "[ $SLURM_ARRAY_TASK_ID$SLURM_RESTART_COUNT = 0 ] && scontrol requeuehold $SLURM_JOB_ID && sleep 60; sleep 1";
  const id = await lab.sbatch("-a 0-1", line);
  await until(async () => (await lab.output(`squeue -h -j ${id} -o '%i %r'`)) === `${id}_0 JobHeldUser`);
  expect((await lab.job(`${id}_1`)).restarts).toBe(0);
  await lab.output(`scancel ${id}`);
});

test("held jobs can be changed, listed and cancelled by name", async () => {
  const submit = (name: string) => lab.ok(["submit", "--hold", "--name", name, "--", "true"]);
  const [kept, dropped] = await Promise.all([submit("kept"), submit("dropped")]);
  await lab.ok(["set", kept, "--mem", "64M", "--gpus", "0", "--begin", "now"]);
  expect(await lab.ok(["cancel", "--name", "dropped", "--state", "queued"])).toBe(`${dropped} cancelled`);
  expect(JSON.parse(await lab.ok(["ps", "--json", "--name", "kept"]))).toMatchObject([
    { id: kept, memoryBytes: 2 ** 26 },
  ]);
  expect(JSON.parse(await lab.ok(["ps", "--json", "--name", "dropped", "--since", "1m ago"]))).toHaveLength(1);
  expect((await lab.cli(["cancel"])).status).toBe(2);
  await lab.ok(["resume", kept]);
  expect((await lab.ended(kept)).state).toBe("completed");
});

test("steps run while the daemon is away, and each is recorded once when it is back", async () => {
  const own = await new SlurmLab().open();
  onTestFinished(() => own.close());
  const wait = (file) => `until [ -e ${file} ]; do sleep 0.05; done`;
  const id = await own.sbatch(
    "-o out",
    `srun -J across sh -c 'echo began; ${wait("go")}; exit 3'`,
    "echo junk >> $FAIRWARP_MISSED_STEPS; srun -J unseen sh -c 'exit 4'",
    `echo ran; ${wait("back")}; srun -J after true`,
  );
  await until(() => own.read("out"));
  await own.killDaemon();
  own.write("go", "");
  await until(() => own.read("out").includes("ran"));
  await own.restart();
  const stepsOf = ({ runs }) => runs[0].steps.map(({ number, name, exitCode }) => `${number} ${name} ${exitCode}`);
  expect(stepsOf(await own.job(id))).toEqual(["0 across 3", "1 unseen 4"]);
  own.write("back", "");
  expect(stepsOf(await own.ended(id))).toEqual(["0 across 3", "1 unseen 4", "2 after 0"]);
});

test("a script with --mem-per-cpu can start steps under `submit` too", async () => {
  await lab.ok(["submit", "--wait", "-o", "per-cpu"], { input: "#SBATCH --mem-per-cpu=500\nsrun echo ran\n" });
  expect(lab.read("per-cpu")).toBe("ran\n");
});

test("a script under a login shell finds the commands, though its profile sets PATH afresh", async () => {
  lab.write("profiled", "export OWN=kept\n");
  const home = join(lab.root, "profile");
  mkdirSync(home);
  writeFileSync(join(home, ".bash_profile"), "PATH=/usr/bin:/bin\n");
  const env = { HOME: home, BASH_ENV: join(lab.work, "profiled") };
  await lab.ok(["submit", "--wait", "-o", "after-profile"], { input: "#!/bin/bash -l\nexec srun echo $OWN\n", env });
  expect(lab.read("after-profile")).toBe("kept\n");
});

test("a job that exports nothing starts from a login's variables", async () => {
  lab.write(".bash_profile", "echo welcome; module() { echo loaded $1; }; export -f module\n");
  const line = "printf '#!/bin/bash\\nmodule x; echo \"[$OWN]\"' | sbatch -W --export=NONE -o login";
  await lab.output(line, { HOME: lab.work, SHELL: "/bin/bash", OWN: "1" });
  expect(lab.read("login")).toBe("loaded x\n[]\n");
});

test("mail, accounts and time limits are the site's notifications, projects and rules", async () => {
  const own = new SlurmLab();
  onTestFinished(() => own.close());
  const notify = `echo $FAIRWARP_EVENT $FAIRWARP_NOTIFY_ADDRESS $FAIRWARP_JOB_PROJECT >> ${own.work}/told`;
  await own.open(["--max-time", "2h", "--notify-command", notify]);
  await own.api.call("PATCH", "/projects/vision", {});
  await own.sbatch("-A vision --mail-type=BEGIN --mail-type=FAIL --mail-user=me@lab.example", "exit 1");
  await until(() => own.read("told").includes("fail"));
  expect(own.read("told")).toBe("start me@lab.example vision\nfail me@lab.example vision\n");
  expect(await own.output("sinfo -ho %l")).toBe("2:00:00");
  expect((await own.shell("sbatch -t 121 --wrap true")).stderr).toContain("Requested time limit is invalid");
});

test("installing hides or replaces a real Slurm only when told to", async () => {
  const [real, ahead] = [join(lab.root, "real"), join(lab.root, "ahead")];
  mkdirSync(real);
  writeFileSync(join(real, "sbatch"), "#!/bin/sh\necho real\n", { mode: 0o755 });
  const env = { PATH: `${ahead}:${real}:${process.env.PATH}` };
  for (const folder of [real, ahead]) expect((await lab.cli(["slurm", "install", folder], { env })).status).toBe(1);
  expect([existsSync(ahead), readFileSync(join(real, "sbatch"), "utf8")]).toEqual([false, "#!/bin/sh\necho real\n"]);
  await lab.ok(["submit", "--wait", "-o", "which", "--wrap", "sbatch"], { env });
  expect(lab.read("which")).toBe("real\n");
  await lab.ok(["slurm", "install", ahead, "--force"], { env });
  expect(await lab.output("sbatch -V", env)).toMatch(/^slurm \d/);
});
