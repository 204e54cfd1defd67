// What sbatch, srun and salloc share in making a job.
import { FairwarpError, InputError, NoDaemonError } from "../../model/errors.js";
import type { DryRun, JobRequest, SlurmDetails } from "../../model/job.js";
import type { NodeStatus } from "../../model/lab.js";
import { mayUse, projectNamed } from "../associations.js";
import type { Backend, JobProgram } from "../backend.js";
import { SlurmError } from "../failure.js";
import { formatMoment } from "../format/values.js";
import { findJobs, ownName } from "../lookup.js";
import { readRules } from "../node-view.js";
import { printDiagnostic } from "../output.js";
import { DEFAULT_PARTITION, KILL_WAIT_SECONDS } from "../site.js";
import { parseArray, parseDependency } from "../syntax.js";
import { propagatedLimits } from "./inheritance.js";
import { type Asked, type Submitter, variablesOf } from "./options.js";
import { settle } from "./totals.js";

const FAILURE_HEADINGS: Record<Submitter, string> = {
  sbatch: "sbatch: error: Batch job submission failed",
  srun: "srun: error: Unable to allocate resources",
  salloc: "salloc: error: Job submit/allocate failed",
};

export function refusal(command: Submitter, asked: Asked, slurmWords: string, explanation: string): SlurmError {
  if (asked.testOnly) return new SlurmError(`allocation failure: ${slurmWords}`, explanation);
  return new SlurmError(`${FAILURE_HEADINGS[command]}: ${slurmWords}`, explanation);
}

export async function requestFor(
  backend: Backend,
  command: Submitter & SlurmDetails["origin"],
  program: JobProgram,
  asked: Asked,
): Promise<JobRequest> {
  const object = (slurmWords: string, explanation: string): never => {
    throw refusal(command, asked, slurmWords, explanation);
  };
  const check = (text: string | undefined, parse: (text: string) => unknown, slurmWords: string): void => {
    try {
      if (text !== undefined) parse(text);
    } catch (error) {
      object(slurmWords, (error as InputError).message);
    }
  };
  check(asked.array, parseArray, "Invalid job array specification");
  check(asked.dependency, parseDependency, "Job dependency problem");
  if ((asked.leastTimeSeconds ?? 0) > (asked.timeLimitSeconds ?? Infinity)) {
    object("Invalid time-min specification (exceeds job's time or other limits)", "--time-min is more than --time.");
  }
  const machines = await backend.get<NodeStatus[]>("/nodes");
  const options = settle(asked, command, machines, object);
  const name = options.name?.slice(0, 200);
  const variables = { ...variablesOf(asked), ...program.variables };
  const request = backend.buildRequest(
    { ...program, variables },
    {
      graceSeconds: KILL_WAIT_SECONDS,
      gpuNames: "index",
      ...options,
      ...(name === undefined ? {} : { name: name || command }),
    },
  );
  return asked.propagated ? { ...request, limits: propagatedLimits(request.limits, asked.propagated) } : request;
}

/** Puts the daemon's refusal of a request into Slurm's words. */
export async function refusalOf(backend: Backend, command: Submitter, asked: Asked, error: unknown): Promise<unknown> {
  if (!(error instanceof FairwarpError) || error instanceof NoDaemonError || error instanceof SlurmError) return error;
  const worded = (slurmWords: string): SlurmError => refusal(command, asked, slurmWords, error.message);
  for (const { target } of asked.dependency ? parseDependency(asked.dependency).clauses.flat() : []) {
    if ((await findJobs(backend, target)).length === 0) return worded("Job dependency problem");
  }
  const project = asked.account === undefined ? undefined : await projectNamed(backend, asked.account);
  if (project && !mayUse(ownName(), project))
    return worded("Invalid account or account/partition combination specified");
  if ((asked.timeLimitSeconds ?? 0) > ((await readRules(backend)).maxTimeSeconds ?? Infinity)) {
    return worded("Requested time limit is invalid (missing or exceeds some limit)");
  }
  if (asked.reservation) return worded("Requested reservation is invalid");
  if (error instanceof InputError) return worded("Invalid argument");
  return worded("Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)");
}

export async function printTestOnly(backend: Backend, command: Submitter, request: JobRequest): Promise<void> {
  const [outcome] = await backend.call<DryRun[]>("POST", "/jobs/dry-run", { jobs: [{ ...request, hold: false }] });
  const { startsNow, expectedStartAt, node } = outcome!;
  const start = formatMoment(startsNow ? new Date().toISOString() : expectedStartAt, "Unknown");
  const where = `on nodes ${node ?? "(null)"} in partition ${request.slurm?.partition ?? DEFAULT_PARTITION}`;
  // No number is set aside for a job that is not submitted.
  printDiagnostic(`${command}: Job 0 to start at ${start} using ${request.slurm?.cpus} processors ${where}`);
}
