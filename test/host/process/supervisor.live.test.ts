import { execFileSync, spawnSync } from "node:child_process";
import { chmodSync, mkdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { describe, expect, vi } from "vitest";
import { readLog } from "../../../src/host/job-log.js";
import { need } from "../../support/tools.js";
import { printedPids, startOf, stateOf } from "./rig.js";
import { PATIENCE, testWith } from "./rig-test.js";

const test = testWith("signals");
const NOBODY = { uid: 65534, gid: 65534 };
const isRoot = process.getuid!() === 0;

test("a job that keeps its supervisor from running is paused and killed all the same", async ({ rig }) => {
  const job = rig.shell("echo $$; while :; do sleep 0.01; done");
  const [pid] = await printedPids(job);
  await job.started;
  // No job wins the race with CONT every time, so here the supervisor is never woken while the job lives.
  const kill = process.kill.bind(process);
  const wakes = vi.spyOn(process, "kill").mockImplementation((target, signal) => {
    return signal === "SIGCONT" && stateOf(pid!) !== null ? true : kill(target, signal);
  });
  kill(startOf(job).supervisorPid, "SIGSTOP");
  const steps = setInterval(() => rig.processes.measure(), 100);
  try {
    rig.processes.setPaused(job.id, true);
    await vi.waitFor(() => expect(stateOf(pid!)).toBe("T"), PATIENCE);
    rig.processes.terminate(job.id, "SIGTERM", 0);
    expect(await job.ended).toMatchObject({ signal: "SIGKILL" });
  } finally {
    clearInterval(steps);
    wakes.mockRestore();
  }
});

describe("starting", () => {
  test("arguments, environment, folder and umask arrive byte for byte", async ({ rig }) => {
    const notUtf8 = Buffer.from([0x66, 0xff, 0xfe]);
    const words = ["a b", "$HOME", "x;y", "", "line\nbreak", "owner=0 0"].map((word) => Buffer.from(word));
    const environment = [Buffer.from("A=1=2"), Buffer.concat([Buffer.from("B="), notUtf8]), Buffer.from("EMPTY=")];
    const printf = rig.start([], { command: [Buffer.from("printf"), Buffer.from("%s\\0"), ...words, notUtf8] });
    const env = rig.start(["/usr/bin/env", "-0"], { environment });
    const place = rig.shell("pwd; umask", { cwd: Buffer.from("/usr/lib"), umask: 0o027 });
    await Promise.all([printf.ended, env.ended, place.ended]);
    const joined = (parts: Buffer[]) => Buffer.concat(parts.flatMap((part) => [part, Buffer.alloc(1)]));
    expect(readLog(printf.launch.logDirectory, 0, 1000).bytes).toEqual(joined([...words, notUtf8]));
    expect(readLog(env.launch.logDirectory, 0, 1000).bytes).toEqual(joined(environment));
    expect(place.log()).toBe("/usr/lib\n0027\n");
  });

  test("the job inherits no descriptor, and no blocked or ignored signal", async ({ rig }) => {
    const jobs = [rig.start(["ls", "/proc/self/fd"]), rig.start(["grep", "^Sig[BI]", "/proc/self/status"])];
    await Promise.all(jobs.map((job) => job.ended));
    expect(jobs[0]!.log()).toBe("0\n1\n2\n3\n");
    expect(jobs[1]!.log()).toMatch(/^SigBlk:\s0+\nSigIgn:\s0+\n$/);
  });

  test("says why a program could not start", async ({ rig }) => {
    writeFileSync(join(rig.home, "windows.sh"), "#!/bin/sh\r\n", { mode: 0o755 });
    const cases = [
      [rig.start(["no-such-program"]), 127, "not found in the job's PATH"],
      [rig.start(["./windows.sh"]), 127, "Windows line endings"],
      [rig.start(["/etc/passwd"]), 126, "Permission denied"],
      [rig.start(["true"], { cwd: Buffer.from("/no/such") }), 126, 'working folder "/no/such"'],
      [rig.start(["true"], { stdoutPath: "windows.sh/out" }), 126, 'output file "windows.sh/out"'],
      [rig.start(["echo", "a\0owner=0 0"]), 126, "NUL"],
    ] as const;
    for (const [job, exitCode, reason] of cases) {
      expect(await job.ended).toMatchObject({ exitCode, failure: expect.stringContaining(reason) });
    }
  });
});

describe("signals", () => {
  test("each scope reaches its own processes", async ({ rig }) => {
    const expected = { leader: "TSS", group: "TTS", tree: "TTT", descendants: "STT" } as const;
    for (const [scope, states] of Object.entries(expected)) {
      const job = rig.shell('sleep 60 & setsid bash -c "echo $$ $! \\$\\$; exec sleep 60" & wait');
      const pids = await printedPids(job);
      rig.processes.signal(job.id, "SIGSTOP", scope as keyof typeof expected);
      await vi.waitFor(() => expect(pids.map(stateOf).join("")).toBe(states), PATIENCE);
    }
  });

  test("a deadline can be set without a signal and brought forward, and outlives the daemon", async ({ rig }) => {
    const job = rig.start(["sleep", "60"]);
    const pid = await job.started;
    rig.processes.terminate(job.id, "SIGCONT", 60);
    rig.processes.terminate(job.id, "SIGCONT", 0.3);
    rig.reopen();
    expect(stateOf(pid)).not.toBeNull();
    await vi.waitFor(() => expect(stateOf(pid)).toBeNull(), PATIENCE);
  });

  test("what the first process leaves behind is ended", async ({ rig }) => {
    const job = rig.shell("setsid sleep 60 & echo $!");
    expect(await job.ended).toMatchObject({ exitCode: 0 });
    expect((await printedPids(job)).map(stateOf)).toEqual([null]);
  });
});

describe("output", () => {
  test("two spellings of one file share it, and a restart can append", async ({ rig }) => {
    await rig.shell("echo 1; echo 2 >&2; echo 3", { stdoutPath: "out", stderrPath: "./out" }).ended;
    await rig.shell("echo 4", { stdoutPath: "out", appendOutput: true }).ended;
    expect(readFileSync(join(rig.home, "out"), "utf8")).toBe("1\n2\n3\n4\n");
  });

  test("a note goes where standard error does, ahead of the answer to the signal", async ({ rig }) => {
    const script = "trap 'echo bye >&2; exit' TERM; echo $$; echo hello >&2; : >$0; sleep 60 & wait";
    const logged = rig.start(["bash", "-c", script, "ready1"]);
    const filed = rig.start(["bash", "-c", script, "ready2"], { stderrPath: "errors" });
    await vi.waitFor(() => ["ready1", "ready2"].map((name) => statSync(join(rig.home, name))), PATIENCE);
    for (const { id } of [logged, filed]) rig.processes.terminate(id, "SIGTERM", 30, "Time is up.\nsignal-tree 9");
    await Promise.all([logged.ended, filed.ended]);
    const expected = /hello\nfairwarp: Time is up\..+signal-tree 9\nbye\n$/;
    expect(logged.log()).toMatch(expected);
    expect(readFileSync(join(rig.home, "errors"), "utf8")).toMatch(expected);
  });

  test("an attached caller gets both streams whole, past the log's cap", async ({ rig }) => {
    const job = rig.shell("cat; echo done >&2", { attached: true, logLimitBytes: 1000 });
    const input = "0123456789".repeat(200_000);
    job.streams!.stdin.end(input);
    const [out, err] = await Promise.all([text(job.streams!.stdout), text(job.streams!.stderr)]);
    expect(out === input).toBe(true);
    expect(err).toBe("done\n");
  });

  test("a capped log keeps its start and its latest output, and carries on over a restart", async ({ rig }) => {
    const first = rig.start(["seq", "100000"], { logLimitBytes: 8000 });
    await first.ended;
    const { logDirectory } = first.launch;
    await rig.start(["echo", "again"], { logDirectory, logLimitBytes: 8000 }).ended;
    const head = readLog(logDirectory, 0, 1e6);
    const tail = readLog(logDirectory, head.nextOffset, 1e6);
    expect(head.bytes.toString()).toMatch(/^1\n2\n3\n/);
    expect(tail.nextOffset).toBe(588_895 + 6);
    expect(head.bytes.length + tail.bytes.length).toBeLessThanOrEqual(8000);
    expect(tail.bytes.length).toBeGreaterThan(5000);
    expect(readLog(logDirectory, -13, 1e6).bytes.toString()).toBe("100000\nagain\n");
  });

  test("a job that fills the disk runs on, and its status is kept", async ({ rig, skip }) => {
    const disk = join(rig.home, "disk");
    mkdirSync(disk);
    need({ skip }, spawnSync("mount", ["-t", "tmpfs", "-o", "size=64k", "tmpfs", disk]).status === 0, "to mount");
    try {
      const job = rig.shell("seq 100000 && exit 5", { runDirectory: disk, logDirectory: join(disk, "log") });
      expect(await job.ended).toMatchObject({ exitCode: 5 });
      expect(rig.processes.adopt(job.id, disk)).toMatchObject({ state: "ended", exit: { exitCode: 5 } });
      expect(job.log()).toMatch(/^1\n2\n/);
    } finally {
      execFileSync("umount", ["--lazy", disk]);
    }
  });
});

describe("a job with an owner", () => {
  test("has the owner's identity and cannot signal its supervisor", async ({ rig, skip }) => {
    need({ skip }, isRoot, "root");
    const job = rig.shell("id -u; id -G; kill -0 $PPID 2>/dev/null || echo refused >/dev/stderr", { owner: NOBODY });
    await job.ended;
    expect(job.log()).toBe("65534\n65534\nrefused\n");
  });

  test("writes its output only where the owner could", async ({ rig, skip }) => {
    need({ skip }, isRoot, "root");
    const [secret, open] = [join(rig.home, "secret"), join(rig.home, "open")];
    writeFileSync(secret, "kept", { mode: 0o600 });
    mkdirSync(open);
    chmodSync(open, 0o777);
    symlinkSync(secret, join(open, "link"));
    for (const stdoutPath of [secret, "open/link", "new", "/dev/fd/4/new"]) {
      const exit = await rig.start(["echo", "lost"], { owner: NOBODY, stdoutPath }).ended;
      expect(exit).toMatchObject({ exitCode: 126, failure: expect.stringContaining("output file") });
    }
    expect(readFileSync(secret, "utf8")).toBe("kept");
    await rig.start(["true"], { owner: NOBODY, stdoutPath: "open/mine" }).ended;
    expect(statSync(join(open, "mine")).uid).toBe(NOBODY.uid);
  });

  test("loads its LD_PRELOAD only as the owner", async ({ rig, skip }) => {
    need({ skip }, isRoot, "root");
    const [library, seen] = [join(rig.home, "note.so"), join(rig.home, "seen")];
    const source = `#include <stdio.h>\n#include <unistd.h>
      __attribute__((constructor)) void note(void) { FILE* f = fopen("${seen}", "a"); fprintf(f, "%d\\n", geteuid()); fclose(f); }`;
    execFileSync("cc", ["-shared", "-fPIC", "-xc", "-o", library, "-"], { input: source });
    writeFileSync(seen, "");
    chmodSync(seen, 0o666);
    await rig.start(["/bin/true"], { owner: NOBODY, environment: [Buffer.from(`LD_PRELOAD=${library}`)] }).ended;
    expect(readFileSync(seen, "utf8")).toBe("65534\n");
  });
});
