// Turns a log and the user's choices into the machines, jobs and reservations that every run of a sweep shares.
import { InputError } from "../../model/errors.js";
import type { PreemptMode } from "../../model/job.js";
import { Random } from "../../model/random.js";
import { DAY_SECONDS, GIB, MIB } from "../../model/units.js";
import { neverFits } from "../../schedule/admission.js";
import type { BookingRequest } from "../../schedule/booking.js";
import { describeNeverFits } from "../../schedule/explain.js";
import { DEFAULT_HALF_LIFE_SECONDS } from "../../schedule/fair-share.js";
import { shapeKey } from "../../schedule/placement.js";
import { DEFAULT_QUEUE_SETTINGS, type QueueSettings, type SwapSpeeds } from "../../schedule/settings.js";
import type { Machine, Needs, QueueJob } from "../../schedule/snapshot.js";
import { withEstimatedLimits } from "./estimates.js";
import { generateReservations } from "./generate.js";
import { type JobLog, type LoggedJob, MOST_GPUS, peakOf } from "./workload.js";

/** Haizea's measurements of suspending and resuming virtual machines. */
export const HAIZEA_SPEEDS: SwapSpeeds = { suspendBytesPerSecond: 62 * MIB, resumeBytesPerSecond: 66 * MIB };

const DEFAULT_GRACE_SECONDS = 30;
const DEFAULT_GPU_BYTES = 24 * GIB;

/** Sizes are for each machine. What is left out follows from the log. */
export interface ScenarioOptions {
  seed: number;
  /** How many to take from the start of the log. */
  jobs?: number;
  machines?: number;
  cores?: number;
  memory?: number;
  gpus?: number;
  gpuMemory?: number;
  memoryPerCore?: number;
  /** The core-hours to reserve, as a fraction of the log's. */
  reservations?: number;
  notice?: number;
  /** The fraction of jobs that are raised to a higher priority. */
  urgent?: number;
  victims?: PreemptMode;
  suspension?: "swap" | "freeze";
  order?: "fair-share" | "fifo";
  halfLife?: number;
  /** False leaves a log that has no time limits without any. */
  estimates?: boolean;
}

export interface ScenarioJob {
  job: QueueJob;
  /** The job's user in the log, which is kept even where the order ignores users. */
  user: string;
  runSeconds: number;
  loggedWaitSeconds: number | null;
}

export interface QueueScenario {
  machines: Machine[];
  /** In order of submission, from time 0. */
  jobs: ScenarioJob[];
  reservations: BookingRequest[];
  noticeSeconds: number;
  halfLifeSeconds: number;
  settings: QueueSettings;
  hasEstimatedLimits: boolean;
  /** Why each job that was left out could never start. */
  unfit: string[];
}

function machinesFor(jobs: readonly LoggedJob[], workload: JobLog, options: ScenarioOptions): Machine[] {
  const count = options.machines ?? workload.machines;
  const largest = (amountOf: (needs: Needs) => number): number =>
    jobs.reduce((most, { needs }) => Math.max(most, amountOf(needs)), 0);
  const each = (amountOf: (needs: Needs) => number): number =>
    Math.max(largest(amountOf), Math.ceil(peakOf(jobs, amountOf) / count));

  const cores = options.cores ?? (workload.cores ? Math.ceil(workload.cores / count) : each((needs) => needs.cores));
  const loggedBytes = jobs.some((job) => job.knowsMemory) ? each((needs) => needs.memoryBytes) : 0;
  const memoryBytes = options.memory ?? Math.max(cores * (options.memoryPerCore ?? GIB), loggedBytes);
  const cardBytes =
    options.gpuMemory ??
    Math.max(
      DEFAULT_GPU_BYTES,
      largest((needs) => needs.gpuMemoryBytes),
    );
  const cardsOf = (needs: Needs): number => needs.gpus * (needs.exclusive ? 1 : needs.gpuMemoryBytes / cardBytes);
  const gpuCount =
    options.gpus ??
    Math.ceil(
      Math.max(
        largest((needs) => needs.gpus),
        each(cardsOf),
      ),
    );
  if (gpuCount > MOST_GPUS) {
    throw new InputError(`The log needs ${gpuCount} GPUs on a machine, and the limit is ${MOST_GPUS}. Use --machines.`);
  }
  const card = { model: "", memoryBytes: cardBytes, outsideMemoryBytes: 0, load: 0 };
  const gpus = Array.from({ length: gpuCount }, (_, index) => ({ uuid: `gpu${index}`, ...card }));
  return Array.from({ length: count }, (_, index) => {
    return { name: `m${index + 1}`, draining: false, slots: cores, cores, memoryBytes, gpus, cpuLoad: 0 };
  });
}

/** In order of submission and from time 0, with memory for those whose log has none. */
function completed(logged: readonly LoggedJob[], bytesPerCore: number): LoggedJob[] {
  const jobs = logged.toSorted((first, second) => first.submitSeconds - second.submitSeconds);
  return jobs.map((job) => ({
    ...job,
    submitSeconds: job.submitSeconds - jobs[0]!.submitSeconds,
    needs: job.knowsMemory ? job.needs : { ...job.needs, memoryBytes: job.needs.cores * bytesPerCore },
  }));
}

function queueJobOf(logged: LoggedJob, id: string, options: ScenarioOptions, isUrgent: boolean): QueueJob {
  const preempt = options.victims ?? logged.preempt ?? "suspend";
  return {
    id,
    user: options.order === "fifo" ? "" : logged.user,
    priority: logged.priority + Number(isUrgent),
    submittedAtSeconds: logged.submitSeconds,
    needs: logged.needs,
    // The log's run time is what happened, so a job that was let run past its limit is let do so again.
    timeLimitSeconds: logged.timeLimitSeconds === null ? null : Math.max(logged.timeLimitSeconds, logged.runSeconds),
    preempt,
    graceSeconds: logged.graceSeconds ?? (preempt === "requeue" || preempt === "cancel" ? DEFAULT_GRACE_SECONDS : 0),
    preemptions: 0,
    lastPreemptedAtSeconds: null,
    reservation: null,
  };
}

export function scenarioOf(workload: JobLog, options: ScenarioOptions): QueueScenario {
  const random = new Random(options.seed);
  const [urgency, booking] = [random.fork(), random.fork()];
  const bytesPerCore = options.memoryPerCore ?? GIB;
  const given = completed(workload.jobs, bytesPerCore).slice(0, options.jobs);
  // Fairwarp's own jobs really ran with no limits, so its history is replayed as it was.
  const hasEstimatedLimits =
    options.estimates !== false &&
    workload.format !== "fairwarp" &&
    given.every((job) => job.timeLimitSeconds === null);
  const logged = hasEstimatedLimits ? withEstimatedLimits(given) : given;
  const machines = machinesFor(logged, workload, options);
  const swaps = (options.suspension ?? (workload.format === "fairwarp" ? "freeze" : "swap")) === "swap";
  const settings = { ...DEFAULT_QUEUE_SETTINGS, swap: swaps ? HAIZEA_SPEEDS : null };

  const vacant = { machines: machines.slice(0, 1), waiting: [], placed: [], users: [], reservations: [], settings };
  const jobs: ScenarioJob[] = [];
  const fitting: LoggedJob[] = [];
  const unfit: string[] = [];
  const causesByShape = new Map<string, ReturnType<typeof neverFits>>();
  for (const [index, one] of logged.entries()) {
    const job = queueJobOf(one, String(index + 1), options, urgency.chance(options.urgent ?? 0));
    const shape = shapeKey(job.needs);
    if (!causesByShape.has(shape)) causesByShape.set(shape, neverFits(job, vacant, 0));
    const cause = causesByShape.get(shape);
    if (cause) {
      unfit.push(describeNeverFits(cause));
      continue;
    }
    jobs.push({ job, user: one.user, runSeconds: one.runSeconds, loggedWaitSeconds: one.waitSeconds });
    fitting.push(one);
  }
  if (jobs.length === 0)
    throw new InputError(`No job fits the machines. For the first, ${unfit[0]}. Make them larger.`);

  // Freezing frees no memory, so a reservation that booked some would only measure that.
  const reservedPerCore = swaps ? bytesPerCore : 0;
  return {
    machines,
    jobs,
    reservations: generateReservations(fitting, machines[0]!, options.reservations ?? 0, reservedPerCore, booking),
    noticeSeconds: options.notice ?? DAY_SECONDS,
    halfLifeSeconds: options.halfLife ?? DEFAULT_HALF_LIFE_SECONDS,
    settings,
    hasEstimatedLimits,
    unfit,
  };
}
