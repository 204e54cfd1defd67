import { messageOf } from "../model/errors.js";
import type { GpuDevice, JobGpuDetail } from "../model/gpu.js";
import { type CheckProgram, DRIVER_JOB, type Programs } from "./programs.js";
import type { Rig, RunOptions } from "./rig.js";
import type { CheckRun } from "./run.js";

export interface TrialOutcome {
  /** "measured" is a figure that has no target. */
  verdict: "passed" | "failed" | "measured" | "skipped";
  detail: string;
  figures?: Record<string, number>;
}

/** One experiment. It has the rig to itself, and whatever it leaves running is killed. */
export interface CheckTrial {
  name: string;
  run(rig: Rig): Promise<TrialOutcome>;
}

export interface CheckPlan extends Programs {
  python: string;
  /** How long each rate is measured for. */
  windowSeconds: number;
}

/** A program with the numbers that follow a mode's seconds. */
export interface TrialLoad extends CheckProgram {
  mode?: "graph" | "soak";
  shape?: number[];
}

const WARM_UP_FRACTION = 0.2;
/** The rig kills the jobs long before. This ends them if the check itself is killed. */
export const ORPHAN_SECONDS: number = 120;
/** A job that has its GPU to itself is otherwise traced only in brief samples. */
export const ALWAYS_TRACED: Record<string, string> = { FAIRWARP_TRACING: "always" };

/** This machine lacks what the trial needs, so it is skipped. */
export class Absent extends Error {}

/** Runs a command to its end with no hook, so that a fault of ours cannot pass for a program that is missing. */
export async function unlessAbsent(
  rig: Rig,
  command: (string | number)[],
  options: RunOptions = {},
): Promise<CheckRun> {
  const run = rig.start(command, { ...options, bare: true });
  await rig.finished(run).catch((error: unknown) => {
    throw new Absent(`It cannot run here, even with no hook. ${messageOf(error)}`);
  });
  return run;
}

export function verdictOf(passed: boolean): TrialOutcome["verdict"] {
  return passed ? "passed" : "failed";
}

export function present(...programs: (CheckProgram | undefined)[]): CheckProgram[] {
  return programs.filter((program) => program !== undefined);
}

/** The driver job, saturating the GPU with kernels of about this length. */
export function kernelsOf(milliseconds: number): TrialLoad {
  const shape = [milliseconds / 1000, Math.ceil(40 / milliseconds)];
  return { ...DRIVER_JOB, name: `${milliseconds} ms kernels`, shape };
}

export function commandOf({ command, mode, shape = [] }: TrialLoad, seconds: number): (string | number)[] {
  return [...command, mode ?? "work", seconds, ...shape];
}

/** Empty while the meter is sound. */
export function meterProblem({ meter, meterReason }: JobGpuDetail): string {
  if (meter === "unused") return " The driver never loaded the hook.";
  return meter === "metered" ? "" : ` The job was ${meter}. ${meterReason}`;
}

export interface Solo {
  rate: number;
  gpu: JobGpuDetail;
}

function warmRateOf(run: CheckRun, seconds: number): number {
  return run.rateBetween((run.ticks()[0]?.atSeconds ?? 0) + seconds * WARM_UP_FRACTION, Infinity);
}

export async function runSolo(rig: Rig, load: TrialLoad, seconds: number, options: RunOptions = {}): Promise<Solo> {
  const run = rig.start(commandOf(load, seconds * (1 + WARM_UP_FRACTION)), options);
  const { gpu } = await rig.finished(run);
  return { rate: warmRateOf(run, seconds), gpu };
}

/** Units a second with no hook and no rival. It is measured once for each load and set of GPUs. */
export async function rateAlone(
  rig: Rig,
  load: TrialLoad,
  seconds: number,
  gpus: GpuDevice[] = [rig.gpu],
): Promise<number> {
  const key = JSON.stringify([commandOf(load, 0), gpus.map(({ index }) => index)]);
  if (!rig.ratesAlone.has(key)) {
    const run = await unlessAbsent(rig, commandOf(load, seconds * (1 + WARM_UP_FRACTION)), { gpus });
    rig.ratesAlone.set(key, warmRateOf(run, seconds));
  }
  return rig.ratesAlone.get(key)!;
}
