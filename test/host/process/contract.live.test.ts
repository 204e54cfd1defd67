import { spawn } from "node:child_process";
import { existsSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, vi } from "vitest";
import { revokeIfUnstarted } from "../../../src/host/process/run-files.js";
import { isHeld } from "../../support/held.js";
import { hasQuota, printedPids, type RigKind, startOf, stateOf } from "./rig.js";
import { PATIENCE, testWith } from "./rig-test.js";

const SPIN = "while :; do :; done";
const MIB = 1 << 20;

describe.each<RigKind>(["cgroup", "plain-v2", "signals"])("processes under %s", (kind) => {
  const test = testWith(kind);
  const onKernel = test.skipIf(kind === "plain-v2");

  test.concurrent("reports the job's own status, or the signal that ended it", async ({ rig, expect }) => {
    const [failed, killed] = [rig.shell("echo out; echo err >&2; exit 7"), rig.shell("kill -USR1 $$")];
    expect(await failed.ended).toMatchObject({ exitCode: 7, signal: null, failure: null, memoryKill: null });
    expect(await killed.ended).toMatchObject({ exitCode: 138, signal: "SIGUSR1" });
    expect(failed.log()).toBe("out\nerr\n");
  });

  test.concurrent("a job that stops its supervisor is still seen to end, and told to", async ({ rig, expect }) => {
    const [leaves, stays] = [rig.shell("kill -STOP $PPID; exit 5"), rig.shell("kill -STOP $PPID; echo $$; sleep 100")];
    const steps = setInterval(() => rig.processes.measure(), 100);
    try {
      await printedPids(stays);
      process.kill(startOf(stays).supervisorPid, "SIGSTOP");
      rig.processes.terminate(stays.id, "SIGTERM", 60);
      expect(await stays.ended).toMatchObject({ signal: "SIGTERM" });
      expect(await leaves.ended).toMatchObject({ exitCode: 5 });
    } finally {
      clearInterval(steps);
    }
  });

  test.concurrent("counts children that came and went between samples", async ({ rig, expect }) => {
    const job = rig.shell("for i in {1..40}; do (for j in {1..4000}; do :; done); done; times; exec sleep 60");
    await vi.waitFor(() => expect(job.log().split("\n")).toHaveLength(3), PATIENCE);
    const reported = [...job.log().matchAll(/0m([\d.]+)s/g)].reduce((sum, [, seconds]) => sum + Number(seconds), 0);
    const measured = () => rig.processes.measure().jobs.get(job.id)!.cpuSeconds;
    await vi.waitFor(() => expect(Math.abs(measured() - reported)).toBeLessThan(0.035), PATIENCE);
    expect(reported).toBeGreaterThan(0.07);
  });

  test.concurrent("ends every descendant, also one that called setsid and ignores TERM", async ({ rig, expect }) => {
    const job = rig.shell(`setsid -f bash -c 'trap "" TERM; echo $$; exec sleep 60'; sleep 60`);
    const [[escaped]] = await Promise.all([printedPids(job), job.started]);
    expect(rig.processes.pidsOf(job.id)).toContain(escaped);
    rig.processes.terminate(job.id, "SIGTERM", 0.1);
    expect(await job.ended).toMatchObject({ signal: "SIGTERM" });
    expect(stateOf(escaped!)).toBeNull();
  });

  test.concurrent("pauses and resumes, and wakes a paused job to end it", async ({ rig, expect }) => {
    const job = rig.shell("trap 'exit 3' TERM; sleep 60 & echo $$ $!; wait");
    const pids = await printedPids(job);
    for (const paused of [true, false, true]) {
      rig.processes.setPaused(job.id, paused);
      await vi.waitFor(() => expect(pids.map(isHeld)).toEqual([paused, paused]), PATIENCE);
    }
    rig.processes.terminate(job.id, "SIGTERM", 30);
    expect(await job.ended).toMatchObject({ exitCode: 3 });
  });

  test.concurrent("a later daemon adopts a running job, and learns how another ended", async ({ rig, expect }) => {
    const running = rig.start(["sleep", "60"]);
    const ending = rig.shell("until [ -e go ]; do sleep 0.02; done; exit 9");
    const [pid] = await Promise.all([running.started, ending.started]);
    rig.reopen();
    await rig.start(["touch", "go"]).ended;
    await vi.waitFor(() => expect(stateOf(startOf(ending).supervisorPid)).toBeNull(), PATIENCE);
    for (const _twice of [1, 2]) {
      expect(rig.processes.adopt(running.id, running.launch.runDirectory)).toEqual({ state: "running", pid });
      expect(rig.processes.adopt(ending.id, ending.launch.runDirectory)).toMatchObject({ exit: { exitCode: 9 } });
    }
    rig.processes.signal(running.id, "SIGINT", "leader");
    expect(await running.ended).toMatchObject({ signal: "SIGINT" });
  });

  test.concurrent("a run that a later daemon found unstarted never begins", async ({ rig, expect }) => {
    // Each adoption races with a supervisor that is just starting, so either may win.
    const races = Array.from({ length: 10 }, (_, index) => {
      const job = rig.start(["touch", `ran${index}`]);
      return { job, revoked: revokeIfUnstarted(job.launch.runDirectory) };
    });
    for (const [index, { job, revoked }] of races.entries()) {
      expect(await job.ended).toMatchObject({ exitCode: revoked ? 126 : 0, unstarted: revoked });
      expect(existsSync(join(rig.home, `ran${index}`))).toBe(!revoked);
    }
    const { id, runDirectory } = rig.launchOf([]);
    expect(rig.processes.adopt(id, runDirectory)).toEqual({ state: "unstarted" });
  });

  test.concurrent("kills a job that passes its memory limit, and spares one that does not", async ({ rig, expect }) => {
    const fill = "{ head -c 40M /dev/zero; sleep $0; } | tail -n 1 >/dev/null";
    const over = rig.start(["bash", "-c", fill, "60"], { memoryLimitBytes: 20 * MIB });
    const under = rig.start(["bash", "-c", fill, "0.4"], { memoryLimitBytes: 200 * MIB });
    expect(await over.ended).toMatchObject({ memoryKill: "own-limit", signal: "SIGKILL" });
    expect(await under.ended).toMatchObject({ memoryKill: null, exitCode: 0 });
  });

  onKernel.concurrent("ends the job and says so when its supervisor is killed", async ({ rig, expect }) => {
    const job = rig.shell("sleep 60 & a=$!; setsid sleep 60 & echo $$ $a $!; wait");
    const pids = await printedPids(job);
    await vi.waitFor(() => expect(rig.processes.pidsOf(job.id)).toHaveLength(3), PATIENCE);
    const { supervisorPid, cgroup } = startOf(job);
    process.kill(supervisorPid, "SIGKILL");
    expect(await job.ended).toMatchObject({ exitCode: null, failure: expect.stringContaining("supervisor") });
    await vi.waitFor(() => expect(pids.map(stateOf)).toEqual([null, null, null]), PATIENCE);
    if (cgroup) expect(existsSync(cgroup.path)).toBe(false);
  });

  for (const signal of ["SIGKILL", "SIGSTOP"] as const) {
    test.concurrent(`frees every job after the daemon gets ${signal}`, async ({ rig, expect }) => {
      const [held, paused] = [rig.follow(rig.launchOf([])), rig.follow(rig.launchOf([]))];
      const script = join(import.meta.dirname, "stand-in-daemon.ts");
      const daemon = spawn(process.execPath, ["--import", "tsx", script, kind, rig.home], { stdio: "inherit" });
      const restricted = () => [held, paused].map((job) => hasQuota(job) || isHeld(startOf(job).pid));
      try {
        await vi.waitFor(() => expect(restricted()).toEqual([true, true]), { ...PATIENCE, timeout: 60_000 });
        daemon.kill(signal);
        // Two seconds, and one more for a busy machine.
        await vi.waitFor(() => expect(restricted()).toEqual([false, false]), { ...PATIENCE, timeout: 3000 });
        await sleep(100);
        expect(restricted()).toEqual([false, false]);
      } finally {
        daemon.kill("SIGKILL");
      }
    });
  }

  onKernel("shares the cores by weight, whatever the number of processes", async ({ rig, expect }) => {
    const { cores } = rig.processes;
    const spinning = (count: number) => rig.shell(`for i in {1..${count}}; do ${SPIN} & done; wait`);
    const [wide, narrow] = [spinning(4 * Math.ceil(cores)), spinning(2 * Math.ceil(cores))];
    await Promise.all([wide.started, narrow.started]);
    const controls: Parameters<typeof rig.control>[1] = [
      [wide, { weight: 1 }],
      [narrow, { weight: 3 }],
    ];
    await rig.control(0.5, controls);
    const [light, heavy] = await rig.control(1.5, controls);
    expect(Math.abs(heavy!.used / (light!.used + heavy!.used) - 0.75)).toBeLessThan(0.12);
    expect(light!.waited).toBeGreaterThan(cores);
  });

  onKernel("holds a ceiling, also after the daemon has stalled, and counts it as waiting", async ({ rig, expect }) => {
    const job = rig.shell(SPIN);
    await job.started;
    await rig.control(0.25, [[job, { ceilingCores: 0.1 }]]);
    await sleep(1900);
    await rig.control(0.25, [[job, { ceilingCores: 0.1 }]]);
    const [held] = await rig.control(1, [[job, { ceilingCores: 0.1 }]]);
    expect(held!.used).toBeGreaterThan(0.04);
    expect(held!.used).toBeLessThan(0.16);
    expect(held!.waited).toBeGreaterThan(0.5);
  });

  onKernel("leaves no descriptor, process or cgroup behind", async ({ rig, expect }) => {
    await rig.start(["true"]).ended;
    const descriptors = () => readdirSync("/proc/self/fd").length;
    const before = descriptors();
    const jobs = Array.from({ length: 10 }, (_, index) => rig.start(index % 2 ? ["sleep", "0.1"] : ["missing"]));
    await jobs[1]!.started;
    rig.processes.measure();
    rig.processes.enforce(new Map(jobs.map(({ id }) => [id, { weight: 1, ceilingCores: 0.5 }])));
    await Promise.all(jobs.map((job) => job.ended));
    await vi.waitFor(() => expect(descriptors()).toBeLessThanOrEqual(before), PATIENCE);
    for (const { supervisorPid, cgroup } of jobs.map(startOf)) {
      await vi.waitFor(() => expect(existsSync(`/proc/${supervisorPid}`)).toBe(false), PATIENCE);
      if (cgroup) expect(existsSync(dirname(cgroup.path))).toBe(false);
    }
  });
});
