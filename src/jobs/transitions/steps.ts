// The record of a run's steps.
import { sumOf } from "../../model/statistics.js";
import { ABANDONED, type JobStep, type MissedStep, type StepOutcome, type StepRequest } from "../../model/steps.js";
import type { Moment } from "../events.js";
import type { PlacedRecord } from "../record.js";
import { withRun } from "./runs.js";

/** A script can start any number of steps, and its record must stay small. */
const STEPS_KEPT = 1000;

function isOpen({ endedAt }: JobStep): boolean {
  return endedAt === null;
}

/** Null while the job's other steps leave too few of its cores or GPUs. */
export function stepStarted(job: PlacedRecord, request: StepRequest, now: Moment): PlacedRecord | null {
  const { steps = [] } = job.phase.run;
  // An open step with the same pid was left by an `srun` that has gone.
  const others = steps.filter((step) => !isOpen(step) || step.pid !== request.pid);
  const holdersOnEach = (request.nodeList ?? [job.phase.run.node]).map((node) =>
    others.filter((step) => isOpen(step) && !step.overlaps && (step.nodeList?.includes(node) ?? true)),
  );
  const heldCpus = Math.max(...holdersOnEach.map((holders) => sumOf(holders, ({ cpus }) => cpus)));
  const isCrowded =
    !request.overlaps && heldCpus > 0 && heldCpus + request.cpus > (job.settings.slurm?.cpus ?? Infinity);
  const forgotten = others.length < STEPS_KEPT ? null : others.find((step) => !isOpen(step));
  const heldGpus = request.overlaps ? [] : holdersOnEach.flat().flatMap((step) => step.gpuPositions ?? []);
  const freeGpus = [...job.phase.run.gpuUuids.keys()].filter((position) => !heldGpus.includes(position));
  const lacksGpus = heldGpus.length > 0 && freeGpus.length < (request.gpus ?? 0);
  if (isCrowded || lacksGpus || forgotten === undefined) return null;

  const step: JobStep = {
    ...request,
    ...(request.gpus && { gpuPositions: freeGpus.slice(0, request.gpus) }),
    number: (steps.at(-1)?.number ?? -1) + 1,
    startedAt: new Date(now.wallMs).toISOString(),
    endedAt: null,
    exitCode: null,
    signal: null,
    cpuSeconds: 0,
    memoryBytes: 0,
  };
  return withRun(job, { steps: [...others.filter((kept) => kept !== forgotten), step] });
}

/** Null for a step that is not open. */
export function stepEnded(job: PlacedRecord, number: number, outcome: StepOutcome, now: Moment): PlacedRecord | null {
  const { steps = [] } = job.phase.run;
  const at = steps.findIndex((step) => step.number === number && isOpen(step));
  if (at < 0) return null;
  return withRun(job, {
    steps: steps.with(at, { ...steps[at]!, ...outcome, endedAt: new Date(now.wallMs).toISOString() }),
  });
}

/** A report ends the step that was left open for it, or given up. Without one, it is a step of its own. */
export function withMissedSteps(job: PlacedRecord, reports: readonly MissedStep[]): PlacedRecord {
  const { missedStepCount = 0 } = job.phase.run;
  if (reports.length <= missedStepCount) return job;
  const steps = [...(job.phase.run.steps ?? [])];
  for (const report of reports.slice(missedStepCount)) {
    // The start times differ if the daemon died before it could answer the request to start.
    const at = steps.findLastIndex(
      (step) =>
        step.pid === report.pid &&
        (step.startedAt === report.startedAt || isOpen(step) || step.signal === ABANDONED.signal),
    );
    if (at >= 0) steps[at] = { ...steps[at]!, ...report };
    else steps.push({ ...report, number: (steps.at(-1)?.number ?? -1) + 1 });
  }
  const forgotten = new Set(steps.filter((step) => !isOpen(step)).slice(0, Math.max(0, steps.length - STEPS_KEPT)));
  return withRun(job, { steps: steps.filter((step) => !forgotten.has(step)), missedStepCount: reports.length });
}
