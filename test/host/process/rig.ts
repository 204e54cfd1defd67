import { chmodSync, mkdirSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { openProcesses } from "../../../src/host/cpu/open.js";
import { type KernelRoots, SYSTEM_ROOTS } from "../../../src/host/cpu/own-cgroup.js";
import { shortHash } from "../../../src/host/cpu/short-hash.js";
import { readLog } from "../../../src/host/job-log.js";
import { readStart } from "../../../src/host/process/run-files.js";
import type {
  AttachedStreams,
  CpuControl,
  ProcessExit,
  Processes,
  ProcessLaunch,
} from "../../../src/host/processes.js";
import { plainV2, writeFiles } from "./plain-cgroups.js";

export interface RigJob {
  id: string;
  launch: ProcessLaunch;
  streams: AttachedStreams | null;
  started: Promise<number>;
  ended: Promise<ProcessExit>;
  log(): string;
}

/** "cgroup" is whichever version holds this machine's cpu controller. "plain-v2" records settings and enforces none. */
export type RigKind = "cgroup" | "signals" | "plain-v2";

export function newHome(): string {
  const home = mkdtempSync(join(tmpdir(), "fairwarp-cpu-"));
  chmodSync(home, 0o711);
  return home;
}

/** Plays the daemon's part: a home, a `Processes`, and promises for its events. */
export class Rig {
  processes: Processes;
  private readonly roots: KernelRoots;
  private readonly onStarted = new Map<string, (pid: number) => void>();
  private readonly onEnded = new Map<string, (exit: ProcessExit) => void>();
  private readonly unfinished = new Map<string, RigJob>();
  private count = 0;

  constructor(
    private readonly kind: RigKind,
    readonly home: string = newHome(),
    plainFiles: Record<string, string> = {},
  ) {
    this.roots = kind === "plain-v2" ? plainV2(mkdtempSync(join(home, "kernel-")), plainFiles) : SYSTEM_ROOTS;
    this.processes = this.open();
  }

  /** As a restart of the daemon. */
  reopen(): void {
    this.processes.close();
    this.processes = this.open();
  }

  shell(script: string, overrides: Partial<ProcessLaunch> = {}): RigJob {
    return this.start(["bash", "-c", script], overrides);
  }

  start(command: string[], overrides: Partial<ProcessLaunch> = {}): RigJob {
    const job = this.follow({ ...this.launchOf(command), ...overrides });
    job.streams = this.processes.start(job.launch);
    return job;
  }

  /** Awaits the events of a run, and ends it on disposal. */
  follow(launch: ProcessLaunch): RigJob {
    const { id } = launch;
    const job: RigJob = {
      id,
      launch,
      started: new Promise((resolve) => this.onStarted.set(id, resolve)),
      ended: new Promise((resolve) => this.onEnded.set(id, resolve)),
      streams: null,
      log: () => readLog(launch.logDirectory, 0, 1 << 24).bytes.toString(),
    };
    this.unfinished.set(id, job);
    return job;
  }

  launchOf(command: string[]): ProcessLaunch {
    const id = `job${++this.count}`;
    const runDirectory = join(this.home, id);
    mkdirSync(runDirectory, { mode: 0o711, recursive: true });
    if (this.kind === "plain-v2") {
      // The files that the kernel would give the job's group.
      const group = `unit/fairwarp-${shortHash(this.home)}/job-${shortHash(runDirectory)}`;
      writeFiles(join(this.roots.cgroupRoot, group), { "cgroup.procs": "", "cpu.max": "max", "cpu.weight": "100" });
    }
    return {
      id,
      runDirectory,
      command: command.map((argument) => Buffer.from(argument)),
      environment: [Buffer.from("PATH=/usr/local/bin:/usr/bin:/bin")],
      cwd: Buffer.from(this.home),
      umask: 0o022,
      owner: null,
      logDirectory: join(this.home, "logs", id),
      logLimitBytes: 1 << 24,
      stdoutPath: null,
      stderrPath: null,
      appendOutput: false,
      attached: false,
      memoryLimitBytes: null,
    };
  }

  /** Runs the control loop with fixed controls, and returns the cores that each job used and waited for. */
  async control(
    seconds: number,
    controls: [RigJob, Partial<CpuControl>][],
  ): Promise<{ used: number; waited: number }[]> {
    const map = new Map(controls.map(([job, control]) => [job.id, { weight: null, ceilingCores: null, ...control }]));
    const before = this.processes.measure().jobs;
    const beganMs = performance.now();
    let after = before;
    for (let left = seconds; left > 0; left -= 0.25) {
      this.processes.enforce(map);
      await sleep(Math.min(left, 0.25) * 1000);
      after = this.processes.measure().jobs;
    }
    const elapsed = (performance.now() - beganMs) / 1000;
    return controls.map(([{ id }]) => ({
      used: (after.get(id)!.cpuSeconds - before.get(id)!.cpuSeconds) / elapsed,
      waited: (after.get(id)!.cpuWaitedSeconds - before.get(id)!.cpuWaitedSeconds) / elapsed,
    }));
  }

  async dispose(): Promise<void> {
    this.reopen();
    const running = [...this.unfinished.values()].filter(
      (job) => this.processes.adopt(job.id, job.launch.runDirectory).state === "running",
    );
    for (const job of running) this.processes.terminate(job.id, "SIGKILL", 0);
    await Promise.all(running.map((job) => job.ended));
    this.processes.close();
    rmSync(this.home, { recursive: true, force: true });
  }

  private open(): Processes {
    return openProcesses({
      ...this.roots,
      cpuControl: this.kind === "signals" ? "signals" : "auto",
      stateDirectory: this.home,
      events: {
        started: (id, pid) => this.onStarted.get(id)?.(pid),
        ended: (id, exit) => {
          this.unfinished.delete(id);
          this.onEnded.get(id)?.(exit);
        },
      },
    });
  }
}

/** The letter that ps shows, or null for a process that has exited. */
export function stateOf(pid: number): string | null {
  try {
    const state = readFileSync(`/proc/${pid}/stat`, "latin1").split(") ").at(-1)![0]!;
    return state === "Z" || state === "X" ? null : state;
  } catch {
    return null;
  }
}

export function startOf(job: RigJob) {
  return readStart(job.launch.runDirectory)!;
}

/** Whether the job's cgroup, if it has one, holds a quota. */
export function hasQuota(job: RigJob): boolean {
  const { cgroup } = startOf(job);
  if (!cgroup) return false;
  return /^\d/.test(readFileSync(join(cgroup.path, cgroup.version === 2 ? "cpu.max" : "cpu.cfs_quota_us"), "latin1"));
}

/** Waits for the job's first line of output, and reads it as PIDs. */
export async function printedPids(job: RigJob): Promise<number[]> {
  while (!job.log().includes("\n")) await sleep(10);
  return job.log().split("\n")[0]!.split(" ").map(Number);
}
