// Starts a step's tasks and sees them to their end.
import { type ChildProcess, type StdioOptions, spawn } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { constants } from "node:os";
import { resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { codeOf } from "../../model/errors.js";
import type { StepOutcome } from "../../model/steps.js";
import { formatRanges } from "../hostlist.js";
import { printDiagnostic } from "../output.js";
import { KILL_WAIT_SECONDS } from "../site.js";
import type { Asked } from "../submission/options.js";
import { peakMemoryBytesOf } from "./memory.js";

/** Tasks that fail in the same way within this time share a line. */
const REPORT_DELAY_MS = 200;
/** Time for a helper such as `tee` to finish by itself after its task has exited. */
const STRAGGLER_MS = 200;
const MEMORY_SAMPLE_MS = 1000;
const CLOCK_TICKS_PER_SECOND = 100;

const SIGNAL_DESCRIPTIONS: Partial<Record<NodeJS.Signals, string>> = {
  SIGHUP: "Hangup",
  SIGINT: "Interrupt",
  SIGQUIT: "Quit",
  SIGILL: "Illegal instruction",
  SIGABRT: "Aborted",
  SIGBUS: "Bus error",
  SIGFPE: "Floating point exception",
  SIGKILL: "Killed",
  SIGUSR1: "User defined signal 1",
  SIGSEGV: "Segmentation fault",
  SIGUSR2: "User defined signal 2",
  SIGPIPE: "Broken pipe",
  SIGALRM: "Alarm clock",
  SIGTERM: "Terminated",
};

const EXEC_FAILURES: Record<string, string> = { ENOENT: "No such file or directory", EACCES: "Permission denied" };

export interface TaskLaunch {
  /** Null for the link to the tasks on other machines, which report for themselves. */
  rank: number | null;
  command: string[];
  environment: NodeJS.ProcessEnv;
  stdio: StdioOptions;
}

/** Slurm also looks in the working folder, so that `srun a.out` runs. */
function locate(program: string, path: string, folder: string): string {
  const isIn = (searched: string): boolean => existsSync(resolve(folder, searched, program));
  return program.includes("/") || path.split(":").some(isIn) || !isIn(".") ? program : resolve(folder, program);
}

function sendSignal(target: number, signal: NodeJS.Signals): void {
  try {
    process.kill(target, signal);
  } catch {
    // It has gone already.
  }
}

function cpuSecondsOfChildren(): number {
  const fields = readFileSync("/proc/self/stat", "latin1").split(") ").at(-1)!.split(" ");
  return (Number(fields[13]) + Number(fields[14])) / CLOCK_TICKS_PER_SECOND;
}

export class Tasks {
  private readonly running: Set<ChildProcess> = new Set();
  private readonly ends: Promise<void>[];
  private readonly unreported: Map<string, number[]> = new Map();
  private readonly finishedGroups: Set<number> = new Set();
  private worst: Pick<StepOutcome, "exitCode" | "signal"> = { exitCode: 0, signal: null };
  private peakMemoryBytes: number = 0;
  private terminating: boolean = false;

  constructor(
    launches: readonly TaskLaunch[],
    private readonly options: Asked,
    private readonly names: { node: string; step: string },
  ) {
    this.ends = launches.map((launch) => this.run(launch));
    if (options.timeLimitSeconds) this.after(options.timeLimitSeconds, () => this.terminate("DUE TO TIME LIMIT "));
  }

  /** `wholeGroups` includes what the tasks have started, as a terminal would. */
  signal(signal: NodeJS.Signals, wholeGroups: boolean): void {
    for (const { pid } of this.running) if (pid) sendSignal(wholeGroups && !this.options.pty ? -pid : pid, signal);
  }

  terminate(why: string = ""): void {
    if (this.terminating || this.running.size === 0) return;
    this.terminating = true;
    const { node, step } = this.names;
    printDiagnostic(`srun: error: *** STEP ${step} ON ${node} CANCELLED ${why}***`);
    this.signal("SIGTERM", true);
    this.after(KILL_WAIT_SECONDS, () => this.signal("SIGKILL", true));
  }

  async ended(outputDrained: Promise<unknown>): Promise<StepOutcome> {
    const sampler = setInterval(() => this.sampleMemory(), MEMORY_SAMPLE_MS);
    this.sampleMemory();
    await Promise.all(this.ends);
    clearInterval(sampler);
    // A wrapper often dies of a signal while the program under it checkpoints, and that program's output still counts.
    const patienceMs = this.worst.signal === null ? 2 * STRAGGLER_MS : KILL_WAIT_SECONDS * 1000;
    await Promise.race([outputDrained, sleep(patienceMs).then(() => sleep(STRAGGLER_MS))]);
    for (const group of this.finishedGroups) sendSignal(-group, "SIGTERM");
    this.report();
    return { ...this.worst, cpuSeconds: cpuSecondsOfChildren(), memoryBytes: this.peakMemoryBytes };
  }

  private async run({ rank, command, environment, stdio }: TaskLaunch): Promise<void> {
    const [program, ...words] = command as [string, ...string[]];
    const cwd = (rank !== null && this.options.chdir) || ".";
    const [code, signal] = await new Promise<[number, NodeJS.Signals | null]>((done) => {
      // A task has a process group of its own, so that a signal to the script's group reaches it once, through us.
      const how = { cwd, env: environment, stdio, argv0: program, detached: !this.options.pty };
      const child = spawn(locate(program, environment.PATH ?? "", cwd), words, how);
      this.running.add(child);
      child.on("error", (error) => {
        const name = codeOf(error) as keyof typeof constants.errno;
        printDiagnostic(`slurmstepd: error: execve(): ${program}: ${EXEC_FAILURES[name] ?? name}`);
        this.running.delete(child);
        done([constants.errno[name], null]);
      });
      child.on("exit", (exitCode, killedBy) => {
        this.running.delete(child);
        if (!killedBy && !this.options.pty) this.endLeftovers(child.pid!);
        done([exitCode ?? 128 + constants.signals[killedBy!], killedBy]);
      });
    });

    if (code > this.worst.exitCode) this.worst = { exitCode: code, signal: signal && constants.signals[signal] };
    const { killOnBadExit, waitSeconds } = this.options;
    if (waitSeconds) this.after(waitSeconds, () => this.signal("SIGKILL", true));
    if (code === 0) return;
    const how = signal ? (SIGNAL_DESCRIPTIONS[signal] ?? signal) : `Exited with exit code ${code}`;
    if (rank !== null) this.unreported.set(how, [...(this.unreported.get(how) ?? []), rank]);
    this.after(REPORT_DELAY_MS / 1000, () => this.report());
    if (!killOnBadExit) return;
    this.report();
    this.terminate();
  }

  /** Soon, because the group's number can name another once it is empty. */
  private endLeftovers(group: number): void {
    this.finishedGroups.add(group);
    this.after(STRAGGLER_MS / 1000, () => {
      if (this.finishedGroups.delete(group)) sendSignal(-group, "SIGTERM");
    });
  }

  private report(): void {
    for (const [how, ranks] of this.unreported) {
      const which = `task${ranks.length > 1 ? "s" : ""} ${formatRanges(ranks.sort((first, second) => first - second))}`;
      printDiagnostic(`srun: error: ${this.names.node}: ${which}: ${how}`);
    }
    this.unreported.clear();
  }

  private sampleMemory(): void {
    for (const { pid } of this.running) this.peakMemoryBytes = Math.max(this.peakMemoryBytes, peakMemoryBytesOf(pid!));
  }

  private after(seconds: number, action: () => void): void {
    // A longer delay would overflow Node's timers, which then fire at once.
    setTimeout(action, Math.min(seconds * 1000, 2 ** 31 - 1)).unref();
  }
}
