import { NoDaemonError } from "../../model/errors.js";
import type { Backend } from "../backend.js";
import { SlurmError } from "../failure.js";
import { findJobs } from "../lookup.js";
import { printLines } from "../output.js";
import { runStep } from "../step/step.js";
import { attendJob } from "../submission/foreground.js";
import { type Asked, overlay } from "../submission/options.js";
import { readCommandLine, readVariables } from "../submission/read.js";
import { printTestOnly, requestFor } from "../submission/submit.js";
import { nodeCountOf, taskCountOf, totalTasksOf } from "../submission/totals.js";
import { SPAN_VARIABLES } from "../variables.js";

/** Carries the options of an srun that made a job to the srun that is that job's first process. */
const STEP_OPTIONS_VARIABLE = "FAIRWARP_STEP_OPTIONS";

/** Inside a job these describe the job, and are no request of the step's. */
const JOBS_TOTALS = /^SLURM_(MEM_PER_|GPUS$|GPUS_PER_NODE$|CPUS_PER_GPU$)/;

export async function main(backend: Backend, words: string[]): Promise<number> {
  const role = process.env[SPAN_VARIABLES.role];
  if (role) return (await import("../step/roles.js")).runInRole(role);
  const handedOver: Asked | null = JSON.parse(process.env[STEP_OPTIONS_VARIABLE] ?? "null");
  delete process.env[STEP_OPTIONS_VARIABLE];
  const { asked: typed, operands } = readCommandLine("srun", words);
  if (typed.mpi === "list") {
    printLines(["MPI plugin types are...", "\tnone"]);
    return 0;
  }
  if (operands.length === 0) throw new SlurmError("srun: fatal: No command given to execute.");

  const ownJob = await enclosingJob(backend, typed.jobId);
  const variables = Object.entries(process.env).filter(([name]) => ownJob === null || !JOBS_TOTALS.test(name));
  const inherited = readVariables("srun", Object.fromEntries(variables));
  // A step that names its own GPUs is not bound by the job's count for each task.
  const asked = overlay(inherited, typed.gpus === undefined ? {} : { gpusPerTask: undefined }, handedOver ?? typed);
  const tasks = taskCountOf(asked) ?? Number((ownJob && process.env.SLURM_NTASKS) || 1);
  if (asked.mpi && asked.mpi !== "none" && tasks > 1) {
    const explanation = "There is no PMI server, so start an MPI program with mpirun.";
    throw new SlurmError(`srun: error: Invalid MPI type '${asked.mpi}', --mpi=list for acceptable types`, explanation);
  }
  if (ownJob === null)
    return runAsJob(backend, operands.length, {
      ...asked,
      ntasks: nodeCountOf(asked) > 1 ? totalTasksOf(asked) : tasks,
    });
  if (asked.testOnly) throw new SlurmError("srun: error: --test-only is for a new job, and this is inside one");
  return runStep(backend, ownJob, operands, asked);
}

/** The id of the job that our tasks are to be a step of. Null if they need a job of their own. */
async function enclosingJob({ runningDaemon }: Backend, wanted: string | undefined): Promise<string | null> {
  const { FAIRWARP_JOB_ID: id, SLURM_JOB_ID: number } = process.env;
  if (wanted !== undefined && (wanted !== number || id === undefined)) {
    const heading = `srun: error: Unable to confirm allocation for job ${wanted}: Invalid job id specified`;
    throw new SlurmError(heading, "A step can be started only from inside its job.");
  }
  if (id === undefined || number === undefined) return null;
  try {
    // A job that was queued from inside a batch script inherits that script's variables.
    return (await findJobs(runningDaemon, id)).some((job) => String(job.number) === number) ? id : null;
  } catch (error) {
    if (error instanceof NoDaemonError) return id;
    throw error;
  }
}

async function runAsJob(backend: Backend, wordCount: number, asked: Asked): Promise<number> {
  const { output, error, input, openMode, label, unbuffered, pty, killOnBadExit, waitSeconds, multiProgram } = asked;
  const ofStep: Asked = {
    output,
    error,
    input,
    openMode,
    label,
    unbuffered,
    pty,
    killOnBadExit,
    waitSeconds,
    multiProgram,
  };
  const variables = { [STEP_OPTIONS_VARIABLE]: JSON.stringify({ ...ofStep, name: asked.name }) };
  const program = { words: backend.trailingWords(wordCount), variables };
  const request = await requestFor(backend, "srun", program, { ...asked, output: undefined, error: undefined });
  if (asked.testOnly) return printTestOnly(backend, "srun", request).then(() => 0);
  return attendJob(backend, "srun", request, asked);
}
