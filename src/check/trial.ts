import type { JobGpuDetail } from "../model/gpu.js";
import { DRIVER_JOB, type Program, type Programs } from "./programs.js";
import type { Rig, RunOptions } from "./rig.js";

export interface Outcome {
  /** "measured" is a figure that has no target. */
  verdict: "passed" | "failed" | "measured" | "skipped";
  detail: string;
  figures?: Record<string, number>;
}

/** One experiment. It has the rig to itself, and whatever it leaves running is killed. */
export interface Trial {
  name: string;
  run(rig: Rig): Promise<Outcome>;
}

export interface Plan extends Programs {
  /** How long each rate is measured for. */
  windowSeconds: number;
}

/** A program with the numbers that follow a mode's seconds. */
export interface Load extends Program {
  mode?: "graph";
  shape?: number[];
}

const WARM_UP_FRACTION = 0.2;

export function verdictOf(passed: boolean): Outcome["verdict"] {
  return passed ? "passed" : "failed";
}

export function present(...programs: (Program | undefined)[]): Program[] {
  return programs.filter((program) => program !== undefined);
}

/** The driver job, saturating the GPU with kernels of about this length. */
export function kernelsOf(milliseconds: number): Load {
  const shape = [milliseconds / 1000, Math.ceil(40 / milliseconds)];
  return { ...DRIVER_JOB, name: `${milliseconds} ms kernels`, shape };
}

export function commandOf({ command, mode, shape = [] }: Load, seconds: number): (string | number)[] {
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

export async function runSolo(rig: Rig, load: Load, seconds: number, options: RunOptions = {}): Promise<Solo> {
  const run = rig.start(commandOf(load, seconds * (1 + WARM_UP_FRACTION)), options);
  const { gpu } = await rig.finished(run);
  return { rate: run.rateBetween((await rig.working(run)) + seconds * WARM_UP_FRACTION, Infinity), gpu };
}
