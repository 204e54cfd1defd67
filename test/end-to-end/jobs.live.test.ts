import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { CLI, finish, Lab, processState, until } from "../support/lab.js";

const lab = new Lab();
beforeAll(() => lab.serve(["--max-running", "20"], { env: { ONLY_THE_DAEMON_HAS: "this" } }));
afterAll(() => lab.close());

describe.concurrent("run", () => {
  test("passes on input, both outputs and the exit status", async () => {
    const result = await lab.cli(["run", "--", "sh", "-c", "tr a-z A-Z; echo oops >&2; exit 7"], { input: "hello\n" });
    expect(result).toEqual({ status: 7, stdout: "HELLO\n", stderr: "oops\n" });
  });

  test("gives the job the submitter's bytes, folder and umask, and nothing of the daemon's", async () => {
    mkdirSync(join(lab.work, "a folder"));
    const job = `printf '%s|' "$@" "$ODD" "$ONLY_THE_DAEMON_HAS" "$(umask)" "$(basename "$(pwd -P)")" | od -An -c -w999 | tr -d ' '`;
    const line = `umask 027; ODD="$(printf 'x\\377')" exec "$0" "$1" run -- sh -c "$2" sh 'a b' '$HOME' 'x;y' '' --json "$(printf '\\351')"`;
    const options = { cwd: join(lab.work, "a folder"), env: { ...process.env, FAIRWARP_HOME: lab.home } };
    const child = spawn("sh", ["-c", line, process.execPath, CLI, job], {
      ...options,
      stdio: ["ignore", "pipe", "pipe"],
    });
    expect((await finish(child)).stdout).toBe("ab|$HOME|x;y||--json|351|x377||0027|afolder|\n");
  });

  test("loses none of a large output", async () => {
    const { stdout } = await lab.cli(["run", "--", "head", "-c", "20000000", "/dev/zero"]);
    expect(stdout.length).toBe(20_000_000);
  });

  test("Ctrl-C reaches the job", async () => {
    const client = lab.spawn([
      "run",
      "--",
      "sh",
      "-c",
      "trap 'echo caught; exit 9' INT; touch trapping; echo yes > trapping; sleep 60",
    ]);
    const finished = finish(client);
    await until(() => lab.read("trapping"));
    client.kill("SIGINT");
    expect(await finished).toMatchObject({ status: 9, stdout: "caught\n" });
  });

  test("a client that is killed takes its job with it", async () => {
    const client = lab.spawn(["run", "--", "sh", "-c", "echo $FAIRWARP_JOB_ID > orphan; exec sleep 60"]);
    const id = (await until(() => lab.read("orphan"))).trim();
    client.kill("SIGKILL");
    expect((await lab.ended(id)).state).toBe("cancelled");
  });

  test("does not report success when its reader leaves first", async () => {
    const child = lab.spawn(["run", "--", "yes"]);
    child.stdout!.once("data", () => child.stdout!.destroy());
    expect(await once(child, "exit")).toEqual([141, null]);
  });

  test("names a missing program", async () => {
    const { status, stderr } = await lab.cli(["run", "--", "no-such-program"]);
    expect(status).toBe(127);
    expect(stderr).toContain("no-such-program");
  });
});

describe.concurrent("submitted jobs", () => {
  test("are waited for, shown and logged", async () => {
    const id = await lab.ok([
      "submit",
      "--name",
      "a\x1b[2Jb",
      "--",
      "sh",
      "-c",
      "echo out; echo err >&2; kill -TERM $$",
    ]);
    expect((await lab.cli(["wait", id])).status).toBe(143);
    expect((await lab.ok(["logs", id])).split("\n").sort()).toEqual(["err", "out"]);
    expect(JSON.parse(await lab.ok(["show", id, "--json"]))).toMatchObject({
      id,
      state: "failed",
      exitCode: 143,
      restarts: 0,
    });
    expect(await lab.ok(["ps", "--all"])).toContain("a\\x1b[2Jb");
  });

  test("logs -f follows to the end", async () => {
    const id = await lab.submit("echo one; sleep 0.7; echo two");
    expect(await lab.ok(["logs", "-f", id])).toBe("one\ntwo");
  });

  test("cancel ends every descendant, also one that left the session and ignores TERM", async () => {
    const id = await lab.submit(
      `(setsid sh -c 'trap "" TERM; echo $$ > stray; while :; do sleep 1; done' &); sleep 60`,
      { graceSeconds: 0.3 },
    );
    const stray = Number(await until(() => lab.read("stray")));
    expect(await lab.ok(["cancel", id])).toBe(`${id} cancelled`);
    expect(processState(stray)).toBeNull();
  });

  test("pause stops the work, and resume lets it go on", async () => {
    const id = await lab.submit("while :; do echo >> beats; sleep 0.02; done");
    await until(() => lab.read("beats"));
    expect(await lab.ok(["pause", id])).toBe(`${id} paused`);
    await lab.ok(["show", id]);
    const beats = lab.read("beats").length;
    expect(await lab.ok(["why", id])).toContain("Paused by");
    expect(lab.read("beats").length).toBe(beats);
    await lab.ok(["resume", id]);
    await until(() => lab.read("beats").length > beats);
  });

  test("a time limit warns, then sends TERM, then KILL", async () => {
    const line = "trap 'echo USR1' USR1; trap 'echo TERM' TERM; while :; do sleep 0.05; done 2>/dev/null";
    const id = await lab.ok([
      "submit",
      "--time",
      "2s",
      "--signal",
      "USR1@1",
      "--grace",
      "500ms",
      "--",
      "sh",
      "-c",
      line,
    ]);
    expect(await lab.ended(id)).toMatchObject({ state: "timeout", exitCode: 137 });
    expect((await lab.ok(["logs", id])).split("\n").sort()).toEqual([
      "TERM",
      "USR1",
      "fairwarp: The job is being ended. It reached its time limit of 2s.",
    ]);
  });

  test("--mem ends a job that passes it", async () => {
    const hog = "const held = Buffer.alloc(400e6, 1); setTimeout(() => held.length, 30000)";
    const id = await lab.ok(["submit", "--mem", "100M", "--", process.execPath, "-e", hog]);
    expect(await lab.ended(id)).toMatchObject({
      state: "failed",
      reason: expect.stringContaining("memory limit of 100 MiB"),
    });
  });

  test("a batch script gets Slurm's variables and output files, as it stood when submitted", async () => {
    const lines = [
      "#!/bin/bash",
      "#SBATCH -J sweep --array=2-3",
      "#SBATCH --mem=100 --time=5",
      "#SBATCH --partition gpu --colour red",
      "#SBATCH -o %x-%a.txt",
    ];
    lab.write(
      "sweep.sh",
      [...lines, 'echo "$1 $SLURM_JOB_NAME $SLURM_ARRAY_TASK_ID $SLURM_MEM_PER_NODE"', ""].join("\r\n"),
    );
    const { stdout, stderr } = await lab.cli(["submit", "--begin", "+1s", "sweep.sh", "first"]);
    lab.write("sweep.sh", "exit 1");
    const ids = stdout.trim().split("\n");
    expect(stderr).toContain("line 4: --colour is not supported");
    expect((await lab.cli(["wait", ...ids])).status).toBe(0);
    expect([lab.read("sweep-2.txt"), await lab.ok(["logs", ids[1]!])]).toEqual([
      "first sweep 2 100\n",
      "first sweep 3 100",
    ]);
    expect((await lab.job(ids[0]!)).timeLimitSeconds).toBe(300);
  });

  test.for([
    ["", "0\n1\n"],
    ["--open-mode=append", "before\n0\n1\n"],
    ["--open-mode=truncate", "1\n"],
  ])("with #SBATCH %j, the output file of a job that is retried holds %j", async ([flag, expected]) => {
    const output = lab.write(`retried${flag}.txt`, "before\n");
    const lines = ["#!/bin/sh", `#SBATCH -o ${output} ${flag}`, "echo $FAIRWARP_RESTART_COUNT; exit 1"];
    await lab.cli(["submit", "--wait", "--retries", "1", lab.write(`retried${flag}.sh`, lines.join("\n"))]);
    expect(lab.read(output)).toBe(expected);
  });

  test("a mix starts its jobs in the order that it asks for", async () => {
    const mix = [
      "defaults: {env: {FILE: mix.txt}}",
      "jobs:",
      "  - {name: a, command: 'sleep 0.3; echo a >> $FILE', maxCpus: 1}",
      "  - {name: b, command: 'echo b >> $FILE', after: a}",
    ];
    await lab.ok(["submit", "--wait", lab.write("mix.yaml", mix.join("\n"))]);
    expect(lab.read("mix.txt")).toBe("a\nb\n");
  });
});

describe.concurrent("mistakes", () => {
  test.for([
    [["submit", "--wieght", "2", "--", "true"], 2, "Did you mean --weight?"],
    [["submit", "--mem", "lots", "--", "true"], 2, "is not a size"],
    [["submit", "--mem", "900T", "--", "true"], 1, "900 TiB of memory"],
    [["submit", "--dependency", "afterok:nothing", "--", "true"], 1, 'no job "nothing"'],
    [["submit", "missing.sh"], 2, "missing.sh"],
    [["policy", "fae"], 2, "fea"],
    [["serve", "--port", "0"], 1, "already running"],
  ] as const)("%j is refused", async ([args, status, message]) => {
    const result = await lab.cli([...args]);
    expect(result).toMatchObject({ status, stdout: "", stderr: expect.stringContaining(message) });
    expect(result.stderr).not.toContain("    at ");
  });

  test("a busy port is named", async () => {
    const { port } = new URL(lab.url);
    const result = await lab.cli(["serve", "--port", port], { env: { FAIRWARP_HOME: join(lab.root, "other") } });
    expect(result).toMatchObject({ status: 1, stderr: expect.stringContaining(`port ${port}`) });
  });

  test("a command with no daemon exits with 3, and makes no home", async () => {
    const home = join(lab.root, "absent");
    expect((await lab.cli(["ps"], { env: { FAIRWARP_HOME: home } })).status).toBe(3);
    expect(existsSync(home)).toBe(false);
  });
});

test("the database, which holds environments, is private", () => {
  for (const file of ["fairwarp.db", "fairwarp.db-wal"]) expect(statSync(join(lab.home, file)).mode & 0o077).toBe(0);
});
