import { constants } from "node:os";
import { z } from "zod";
import { MAX_BETA, MAX_EFFICIENCY, MIN_BETA } from "../allocate/problem.js";
import { GPU_NAMES } from "../model/gpu.js";
import {
  type AdoptionRequest,
  JOB_STATES,
  type JobChanges,
  type JobRequest,
  MAX_JOBS_PER_REQUEST,
  MAX_NODES,
  OPEN_MODES,
  PREEMPT_MODES,
  SIGNAL_SCOPES,
  SLURM_ORIGINS,
} from "../model/job.js";
import {
  type PolicySettings,
  type ReservationRequest,
  USAGE_PERIODS,
  USAGE_SUBJECTS,
  type UserSettings,
} from "../model/lab.js";
import { NOTICE_EVENTS } from "../model/notices.js";
import type { ProjectSettings } from "../model/project.js";
import { RESOURCE_LIMITS } from "../model/resource-limits.js";
import { DAY_SECONDS } from "../model/units.js";
import { WARNING_SIGNALS } from "../slurm/syntax.js";

export const MAX_PAGE_SIZE: number = 1000;
const LONGEST_SECONDS = 3650 * DAY_SECONDS;

const withoutNul = z.string().refine((text) => !text.includes("\0"), "must not hold a NUL character");
const label = withoutNul.min(1).max(200);
const path = withoutNul.min(1).max(4096);
const time = z.iso.datetime({ offset: true });
const bytes = z.int().min(1);
const rate = z.number().min(0.001).max(1e9).nullable();
const resourceLimit = z.int().min(0).nullable();
const priority = z.int().min(-1e6).max(1e6);
const weight = z.number().min(0.001).max(1e6);
// z.base64() tests by a regular expression that overflows the stack on megabytes.
const base64 = z.string().regex(/^[A-Za-z0-9+/=]*$/, "must be base64");

export const beta: z.ZodNumber = z.number().min(MIN_BETA).max(MAX_BETA);
export const efficiency: z.ZodNumber = z.number().min(0).max(MAX_EFFICIENCY);

const count = z.int().min(1).max(1e5);
const remark = withoutNul.max(1024);

export const slurmDetails = z
  .strictObject({
    partition: remark,
    account: remark,
    qos: remark,
    comment: remark,
    wckey: remark,
    constraint: remark,
    nice: z.int(),
    requeue: z.boolean(),
    cpus: z.int().min(1),
    cpusPerTask: count,
    tasksPerNode: count,
    gpusPerTask: z.int().min(0),
    memoryPerCpuBytes: bytes,
    arrayLimit: count,
    eligibleNodes: z.array(remark).max(4096),
  })
  .partial()
  .extend({ origin: z.enum(SLURM_ORIGINS) });

const changeable = {
  name: label,
  weight,
  priority,
  preempt: z.enum(PREEMPT_MODES),
  maxCpus: z.number().min(0.01).max(1e5).nullable(),
  targetRate: rate,
  maxRate: rate,
  timeLimitSeconds: z.number().positive().max(LONGEST_SECONDS).nullable(),
  gpus: z.int().min(0).max(64).nullable(),
  gpuMemoryBytes: bytes.nullable(),
  memoryBytes: bytes.nullable(),
  beginAt: time.nullable(),
  slurm: slurmDetails.nullable(),
};

export const jobChanges: z.ZodType<JobChanges> = z.strictObject(changeable).partial();

const ending = {
  graceSeconds: z.number().min(0).max(DAY_SECONDS),
  signal: z
    .strictObject({ name: z.enum(WARNING_SIGNALS), beforeSeconds: z.number().min(0), toShell: z.boolean() })
    .nullable(),
};

export const adoptionRequest: z.ZodType<AdoptionRequest> = z
  .strictObject(changeable)
  .pick({ name: true, weight: true, priority: true, maxCpus: true, timeLimitSeconds: true })
  .extend({ ...ending, project: label.nullable() })
  .partial()
  .extend({ pid: z.int32().min(1) });

const jobRequest: z.ZodType<JobRequest> = z
  .strictObject({
    ...changeable,
    ntasks: count.nullable(),
    nodes: z.int().min(1).max(MAX_NODES),
    exclusive: z.boolean(),
    frames: z.boolean(),
    profiling: z.boolean(),
    gpuNames: z.enum(GPU_NAMES).nullable(),
    pty: z.boolean(),
    windowSize: z.strictObject({ rows: z.int().min(1).max(65_535), columns: z.int().min(1).max(65_535) }),
    ...ending,
    retries: z.int().min(0).max(100),
    reservation: label.nullable(),
    requestedNode: label.nullable(),
    image: path.refine((text) => !text.startsWith("-"), "must not begin with a dash").nullable(),
    output: path.nullable(),
    error: path.nullable(),
    openMode: z.enum(OPEN_MODES),
    environment: z.record(withoutNul, withoutNul),
    umask: z.int().min(0).max(0o777),
    limits: z.partialRecord(z.enum(RESOURCE_LIMITS), z.strictObject({ soft: resourceLimit, hard: resourceLimit })),
    nice: z.int().min(-20).max(19),
    bytes: z.strictObject({ command: base64, environment: base64, cwd: base64 }).partial(),
    script: base64,
    array: z.string().max(100_000),
    dependency: z.string().max(250_000),
    attached: z.boolean(),
    hold: z.boolean(),
    project: label.nullable(),
    notify: z.array(z.enum(NOTICE_EVENTS)).max(NOTICE_EVENTS.length),
    notifyAddress: label.nullable(),
  })
  .partial()
  .extend({ command: z.array(withoutNul).min(1), cwd: path });

export const submission: z.ZodType<{ jobs: JobRequest[] }> = z.strictObject({
  jobs: z.array(jobRequest).min(1).max(MAX_JOBS_PER_REQUEST),
});

export const jobQuery = z.strictObject({
  id: z.string().optional().describe("Only this job, or the tasks of this array."),
  all: z.stringbool().default(false).describe("Ended jobs too, a page at a time."),
  user: z.string().optional(),
  name: z.string().optional(),
  state: z
    .string()
    .transform((text) => text.split(","))
    .pipe(z.array(z.enum(JOB_STATES)))
    .optional()
    .describe("One state, or several with commas between them."),
  since: time.optional().describe("Also the jobs that have ended since then, a page at a time."),
  search: z.string().max(200).optional().describe("Text in the id, name or user, over the whole history."),
  limit: z.coerce
    .number()
    .int()
    .min(1)
    .max(MAX_PAGE_SIZE)
    .optional()
    .describe("Only the newest so many or, with `after`, the oldest."),
  before: z.string().optional().describe("Only the jobs that came before the one with this id or number."),
  after: z.string().optional().describe("Only the jobs that came after the one with this id or number."),
});

export const logQuery = z.strictObject({
  offset: z.coerce.number().int().default(0).describe("The first byte. A negative one counts from the end."),
  follow: z.stringbool().default(false).describe("Keep sending until the job ends."),
});

export const attachQuery = z.strictObject({
  client: z.coerce.number().int().min(1).describe("The id that the client gives itself, here and in its frames."),
});
export const streamQuery = z.strictObject({ run: z.coerce.number().int().min(1).describe("As told by `attach`.") });

export const awaitedJobs = z.strictObject({ ids: z.array(z.string().max(200)).min(1).max(MAX_JOBS_PER_REQUEST) });
export const cancellation = z.strictObject({ force: z.boolean().default(false) });
export const requeueRequest = z.strictObject({
  hold: z.boolean().default(false).describe("It then waits until it is resumed."),
  warn: z.boolean().default(true).describe("A job that has a warning signal gets that in place of TERM."),
});
export const signalRequest = z.strictObject({
  signal: z.enum(Object.keys(constants.signals).map((name) => name.slice("SIG".length))),
  scope: z.enum(SIGNAL_SCOPES).optional().describe("Without it, the signal counts as one from the job's terminal."),
  step: z.int().min(0).optional().describe("Only the tasks of the step with this number."),
});

export const policyChanges: z.ZodType<Partial<PolicySettings>> = z
  .strictObject({ name: label, beta, efficiency })
  .partial();

const accountLimits = {
  weight,
  maxRunning: z.int().min(0).nullable(),
  maxCpus: changeable.maxCpus,
  maxGpus: z.int().min(0).nullable(),
  maxMemoryBytes: z.int().min(0).nullable(),
};

export const projectChanges: z.ZodType<Partial<ProjectSettings>> = z
  .strictObject({ ...accountLimits, members: z.array(label).max(1000) })
  .partial();

export const userChanges: z.ZodType<Partial<UserSettings>> = z
  .strictObject({
    ...accountLimits,
    maxPriority: priority,
    guarantees: z.boolean(),
  })
  .partial();

export const reservationRequest: z.ZodType<ReservationRequest> = z
  .strictObject({
    name: label,
    user: label,
    node: label,
    nodes: z.int().min(1).max(MAX_NODES),
    cores: z.number().min(0),
    memoryBytes: z.int().min(0),
    gpus: z.int().min(0),
  })
  .partial()
  .extend({ startAt: time, endAt: time });

export const usageQuery = z.strictObject({
  since: time.optional(),
  until: time.optional(),
  by: z.enum(USAGE_PERIODS).default("total"),
  per: z.enum(USAGE_SUBJECTS).default("user").describe("What each row is for. Jobs have only totals."),
  user: z.string().optional(),
  project: z.string().optional(),
});

export const outsideUsageQuery = usageQuery.omit({ per: true, project: true });

export const auditQuery = z.strictObject({
  since: time.optional(),
  user: z.string().optional(),
  limit: z.coerce.number().int().min(1).max(10_000).default(100).describe("Only the newest so many."),
});

export const drainRequest = z.strictObject({ draining: z.boolean(), reason: label.nullable().default(null) });
export const tokenRequest = z.strictObject({
  lifeSeconds: z
    .number()
    .min(1)
    .max(366 * DAY_SECONDS)
    .default(7 * DAY_SECONDS),
});
export const stopRequest = z.strictObject({ cancel: z.boolean().default(false) });
