// A stand-in for NVIDIA's driver, CUPTI and NVML. Programs given `environment` find it in their place.
import { type ChildProcessByStdio, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import type { Readable, Writable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { packagePath } from "../../src/host/install.js";
import { sumOf } from "../../src/model/statistics.js";

const FOLDER = packagePath("build-hooks/gpu-double");
const JOB = join(FOLDER, "gpu-job");

/** It is built wherever CMake and the CUDA headers are found. */
export const DOUBLE_BUILT: boolean = existsSync(JOB);
export const DOUBLE_NEEDS: string = "the GPU double (CMake and the CUDA headers)";

/** Each is something that NVIDIA does not promise, or that has been seen to go wrong. */
export interface Faults {
  /** The driver ignores a callback's change to a call's parameters, or to its result. */
  sizeChangeIgnored?: boolean;
  resultChangeIgnored?: boolean;
  lateSeconds?: number;
  lostFraction?: number;
  untimedFraction?: number;
  /** Records that CUPTI refuses to step over, with CUPTI_ERROR_INVALID_KIND. */
  invalidFraction?: number;
  /** The fraction by which a kernel or graph takes longer while it is traced. */
  tracingCost?: number;
  /** Tracing leaks host memory. */
  leakedBytesPerRecord?: number;
  /** An exit handler that was registered after the hook's takes the driver apart, and a flush then crashes. */
  teardownAtExit?: boolean;
  /** Graphs have wrong correlation ids once tracing has been switched off and on, as in CUPTI 13.0. */
  graphIdsWrongAfterRestart?: boolean;
  shuffled?: boolean;
  /** 208 in CUDA 12.9, 216 in 13.0 and 224 in 13.2. */
  kernelRecordBytes?: number;
  /** The driver is for CUDA 12, whose CUPTI has one buffer for all threads and cannot name its holder. */
  cuda12?: boolean;
  /** Another tool has subscribed first. */
  profiler?: boolean;
  cuptiTooNew?: boolean;
  /** As cupti_version.h numbers them. Up to 22, which is CUDA 12.4, tracing a graph as a whole crashes. */
  cuptiVersion?: number;
  /** CUPTI shuts itself down. */
  fatalAtLaunch?: number;
  /** A profiler in the job replaces the buffer callbacks. */
  buffersTakenAtLaunch?: number;
  /** A context takes this much more than its usual 300 MiB, as with many libraries and graphs. */
  extraContextBytes?: number;
  /** CUDA numbers the fastest card first unless told to follow the bus, and here that is the bus's last. */
  fastestLast?: boolean;
  /** Every card's compute mode is EXCLUSIVE_PROCESS, so a second context fails. NVML needs this too. */
  exclusiveMode?: boolean;
  /** Moving a process's memory to the host fails, or loses what was in it. */
  checkpointFails?: boolean;
  restoreLosesContents?: boolean;
  /** A call blocks on a checkpoint's lock before CUPTI hears of it. */
  lockedBeforeCallbacks?: boolean;
  /** The rest are NVML's, and belong in the daemon's environment. */
  prohibitedMode?: boolean;
  foreignPids?: boolean;
  absurdSamples?: boolean;
  noProcessSamples?: boolean;
  countersForbidden?: boolean;
}

export interface DoubleOptions {
  gpus?: number;
  memoryBytes?: number;
  sliceSeconds?: number;
  switchSeconds?: number;
  faults?: Faults;
}

const LAUNCH_CALLS = ["plain", "ex", "cooperative", "perThread", "multiDevice"] as const;
const LENGTHS = ["even", "layers", "random", "rarelyLong"] as const;

/** Each thread of each process repeats a unit of work on every visible GPU: compute, launch, wait, pause. */
export interface JobOptions {
  /** 0.001 by default. */
  kernelSeconds?: number;
  /**
   * How the one kernel's runs differ, as multiples of `kernelSeconds`: not at all; 0.25, 0.75, 1.5 and 1.5 in turn;
   * at random from 0.1 to 1.9; or 0.25, with 15.25 for one in twenty.
   */
  lengths?: (typeof LENGTHS)[number];
  /** In a unit. */
  kernels?: number;
  /** Ends each unit with a collective among all the job's GPUs, whose exchange takes this long. */
  collectiveSeconds?: number;
  /** Each of the `processes` keeps to one GPU, as under torchrun. */
  rankProcesses?: boolean;
  /** A further pause, on the first GPU only. */
  stragglerSeconds?: number;
  /** Times each unit between two events, as an autotuner does, and prints the longest. */
  timed?: boolean;
  cpuSeconds?: number;
  pauseSeconds?: number;
  copyBytes?: number;
  /** It stops at the first of these, and by default never. */
  units?: number;
  seconds?: number;
  /** Keeps the context and its memory after the last unit. */
  lingerSeconds?: number;
  processes?: number;
  threads?: number;
  /** Units between waits for the GPU: 1 by default, and 0 for never. */
  syncEvery?: number;
  /** Computes while the unit's kernels run, instead of before. */
  overlap?: boolean;
  /** Launches each unit as one graph, captured once or, with `recapture`, every time. */
  graph?: boolean;
  recapture?: boolean;
  /** Spins while it waits for the GPU, as CUDA does by default. */
  spin?: boolean;
  /** Writes each unit to FAIRWARP_PROGRESS. */
  progress?: boolean;
  /** Forks a child after starting CUDA. */
  fork?: boolean;
  launch?: (typeof LAUNCH_CALLS)[number];
  /** Run first: alloc, managed, pitch, async, array, mapped or mappedHost with "=BYTES"; free; freeUnknown; reset. */
  memorySteps?: string[];
}

export interface LedgerEntry {
  /** The process's GPU_DOUBLE_LABEL, or else its FAIRWARP_JOB_ID. */
  label: string;
  pid: number;
  gpu: number;
  alive: boolean;
  /** Useful time, which leaves out spinning in collectives. */
  busySeconds: number;
  spinSeconds: number;
  /** The longest time without useful work, since the last ledger. */
  longestStallSeconds: number;
  /** How often the context's process has flushed CUPTI. */
  flushes: number;
  launches: number;
  queued: number;
  memoryBytes: number;
}

/** What the simulator really ran, for every context that there has been. */
export interface Ledger {
  atSeconds: number;
  contexts: LedgerEntry[];
}

export function gpuJob({
  launch = "plain",
  lengths = "even",
  memorySteps = [],
  ...numbers
}: JobOptions = {}): string[] {
  const options = Object.entries({
    ...numbers,
    launch: LAUNCH_CALLS.indexOf(launch),
    lengths: LENGTHS.indexOf(lengths),
  });
  return [JOB, ...options.map(([name, value]) => `--${name}=${Number(value)}`), ...memorySteps];
}

export function faultsEnvironment(faults: Faults): { GPU_DOUBLE_FAULTS: string } {
  const switches = Object.entries(faults).map(([name, value]) => `${name}=${Number(value)}`);
  return { GPU_DOUBLE_FAULTS: switches.join(",") };
}

/** The total of one column of the ledger, for a label and, if given, one GPU. */
export function ledgerTotal(
  { contexts }: Ledger,
  column: "busySeconds" | "spinSeconds" | "launches" | "queued" | "memoryBytes" | "flushes",
  label: string,
  gpu?: number,
): number {
  return sumOf(contexts, (each) => (each.label === label && each.gpu === (gpu ?? each.gpu) ? each[column] : 0));
}

/** The fraction of the time between two ledgers for which `label` had the GPU. */
export function busyFraction(before: Ledger, after: Ledger, label: string, gpu?: number): number {
  const seconds = ledgerTotal(after, "busySeconds", label, gpu) - ledgerTotal(before, "busySeconds", label, gpu);
  return seconds / (after.atSeconds - before.atSeconds);
}

export class GpuDouble {
  /** For the daemon and for jobs. */
  readonly environment: Record<string, string>;
  readonly nvmlLibrary: string = join(FOLDER, "libnvidia-ml.so.1");
  private readonly folder = mkdtempSync(join(tmpdir(), "gpu-double-"));
  private readonly simulator: ChildProcessByStdio<Writable, Readable, null>;
  private readonly ended: Promise<unknown>;
  private readonly answers: AsyncIterator<string>;

  private constructor(options: DoubleOptions) {
    const { gpus = 1, memoryBytes = 16 * 2 ** 30, sliceSeconds = 0.002, switchSeconds = 20e-6, faults = {} } = options;
    const file = join(this.folder, "machine");
    chmodSync(this.folder, 0o755);
    this.environment = { LD_LIBRARY_PATH: FOLDER, GPU_DOUBLE: file, ...faultsEnvironment(faults) };
    const numbers = [gpus, memoryBytes, sliceSeconds * 1e9, switchSeconds * 1e9].map((each) => each.toFixed(0));
    this.simulator = spawn(join(FOLDER, "gpu-simulator"), [file, ...numbers], { stdio: ["pipe", "pipe", "inherit"] });
    this.ended = once(this.simulator, "close");
    this.answers = createInterface(this.simulator.stdout)[Symbol.asyncIterator]();
  }

  /** The simulator also ends with the process that started it. */
  static async start(options: DoubleOptions = {}): Promise<GpuDouble> {
    const double = new GpuDouble(options);
    await double.ledger();
    return double;
  }

  async ledger(): Promise<Ledger> {
    this.simulator.stdin.write("\n");
    return JSON.parse((await this.answers.next()).value) as Ledger;
  }

  /** Watches the ledger for a while. The result gives the fraction of a GPU's time that a label had. */
  async watch(seconds: number): Promise<(label: string, gpu?: number) => number> {
    const before = await this.ledger();
    await sleep(seconds * 1000);
    const after = await this.ledger();
    return (label, gpu) => busyFraction(before, after, label, gpu);
  }

  async stop(): Promise<void> {
    this.simulator.stdin.end();
    await this.ended;
    rmSync(this.folder, { recursive: true, force: true });
  }
}
