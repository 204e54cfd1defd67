import { mkdtempSync, rmSync } from "node:fs";
import { release, tmpdir } from "node:os";
import { join } from "node:path";
import { packageVersion } from "../host/install.js";
import { describeCpu } from "../host/inventory.js";
import { messageOf, RefusedError } from "../model/errors.js";
import { sumOf } from "../model/statistics.js";
import { plural } from "../model/text.js";
import { archiveResults } from "./archive.js";
import { type CheckProgram, candidates, DRIVER_JOB, type OptionalProgram, requireDriverJob } from "./programs.js";
import type { CheckReport, Result } from "./report.js";
import { Rig } from "./rig.js";
import { nowSeconds } from "./run.js";
import { refusal } from "./steps/memory.js";
import { injection } from "./steps/records.js";
import { STEP_NAMES, STEPS, type StepName } from "./steps.js";
import { Absent, type CheckPlan, type CheckTrial, type TrialOutcome } from "./trial.js";

/** Finding the programs takes this part of the time limit at most: a first import from a cold disk is slow. */
const SEARCH_FRACTION = 0.2;
/** Kept back from the time limit, for ending the jobs and writing the archive. */
const CLOSING_FRACTION = 0.03;
const LONGEST_TRIAL_WINDOWS = 20;
const QUICK_TRIAL_SECONDS = 20;

export interface CheckOptions {
  /** By default, the first. */
  gpu?: number;
  python: string;
  steps: readonly StepName[];
  windowSeconds: number;
  limitSeconds: number;
  /** The archive to write. */
  output: string;
  signal: AbortSignal;
  onResult(result: Result): void;
}

async function withRig<T>(gpu: number | undefined, use: (rig: Rig) => Promise<T>): Promise<T> {
  const folder = mkdtempSync(join(tmpdir(), "fairwarp-results-"));
  try {
    const rig = new Rig(folder, gpu);
    try {
      return await use(rig);
    } finally {
      await rig.close();
    }
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

/** However a trial goes wrong, the next one starts on an empty rig. */
async function attempt(
  rig: Rig,
  trial: CheckTrial,
  seconds: number,
  interruption?: AbortSignal,
): Promise<TrialOutcome> {
  if (interruption?.aborted) return { verdict: "skipped", detail: "The check was interrupted." };
  if (seconds < 1) return { verdict: "failed", detail: "There was no time left to try it. Raise --time-limit." };
  const timeout = AbortSignal.timeout(Math.ceil(seconds * 1000));
  rig.signal = AbortSignal.any(interruption ? [timeout, interruption] : [timeout]);
  rig.setPolicy("fea");
  try {
    return await trial.run(rig);
  } catch (error) {
    if (interruption?.aborted) return { verdict: "skipped", detail: "The check was interrupted." };
    if (error instanceof Absent && !timeout.aborted) return { verdict: "skipped", detail: error.message };
    const late = `It did not finish in the ${plural(Math.round(seconds), "second")} that it had.`;
    if (!(error instanceof RefusedError)) rig.trace({ error: error instanceof Error ? error.stack : error });
    return { verdict: "failed", detail: timeout.aborted ? late : messageOf(error) };
  } finally {
    await rig.stopAll();
  }
}

/** With no hook, so that a fault of ours cannot pass for a program that is missing. */
function greeting({ name, command, build }: CheckProgram & Pick<OptionalProgram, "build">): CheckTrial {
  return {
    name,
    async run(rig): Promise<TrialOutcome> {
      if (build) await rig.finished(rig.start(build, { bare: true }));
      const run = rig.start([...command, "hello"], { bare: true });
      await rig.finished(run);
      return { verdict: "passed", detail: `Version ${run.last("version")}.` };
    },
  };
}

function idleness(rig: Rig): TrialOutcome {
  const { outsidePids, utilization } = rig.gpuStatus();
  const others = outsidePids.length > 0 || (utilization ?? 0) > 0.05;
  const detail = others ? "Other programs use this GPU, and may spoil the figures." : "Nothing else uses this GPU.";
  return { verdict: "measured", detail };
}

export function checkGpuHost(options: CheckOptions): Promise<CheckReport> {
  return withRig(options.gpu, async (rig) => {
    const { name: gpu } = rig.gpu;
    requireDriverJob();
    const [startedAt, startSeconds] = [new Date().toISOString(), nowSeconds()];
    const endSeconds = startSeconds + options.limitSeconds * (1 - CLOSING_FRACTION);
    const results: Result[] = [];
    const perform = async (
      step: Result["step"],
      trial: CheckTrial,
      bySeconds: number,
      optional = false,
    ): Promise<boolean> => {
      const beganSeconds = nowSeconds();
      const allowed = Math.min(bySeconds - beganSeconds, Math.max(60, LONGEST_TRIAL_WINDOWS * options.windowSeconds));
      rig.trace({ step, trial: trial.name });
      const outcome = await attempt(rig, trial, allowed, options.signal);
      const verdict = optional && outcome.verdict === "failed" ? "skipped" : outcome.verdict;
      results.push({ step, name: trial.name, ...outcome, verdict, seconds: nowSeconds() - beganSeconds });
      options.onResult(results.at(-1)!);
      return verdict === "passed";
    };

    const plan: CheckPlan = { python: options.python, windowSeconds: options.windowSeconds };
    const searchEndSeconds = startSeconds + options.limitSeconds * SEARCH_FRACTION;
    await perform("programs", { name: gpu, run: async () => idleness(rig) }, searchEndSeconds);
    await perform("programs", greeting(DRIVER_JOB), searchEndSeconds);
    for (const candidate of candidates(options.python, rig.scratch.folder)) {
      if (await perform("programs", greeting(candidate), searchEndSeconds, true)) plan[candidate.key] = candidate;
    }

    const steps = STEP_NAMES.filter((name) => options.steps.includes(name));
    for (const [position, step] of steps.entries()) {
      const fraction = STEPS[step].part / sumOf(steps.slice(position), (later) => STEPS[later].part);
      const bySeconds = nowSeconds() + (endSeconds - nowSeconds()) * fraction;
      for (const trial of STEPS[step].trials(plan)) await perform(step, trial, bySeconds);
    }

    const report: CheckReport = {
      format: 2,
      simulated: rig.simulated,
      ok: !options.signal.aborted && results.every(({ verdict }) => verdict !== "failed"),
      fairwarp: packageVersion(),
      kernel: release(),
      cpu: await describeCpu(),
      gpu,
      startedAt,
      seconds: nowSeconds() - startSeconds,
      windowSeconds: options.windowSeconds,
      results,
    };
    archiveResults(report, rig.traceFolder, options.output);
    return report;
  });
}

/** The short form: whether a job is metered, and whether it is refused memory over its cap. */
export function checkGpuQuickly(): Promise<{ meter: TrialOutcome; memory: TrialOutcome }> {
  requireDriverJob();
  return withRig(undefined, async (rig) => ({
    meter: await attempt(rig, injection(DRIVER_JOB), QUICK_TRIAL_SECONDS),
    memory: await attempt(rig, refusal(DRIVER_JOB), QUICK_TRIAL_SECONDS),
  }));
}
