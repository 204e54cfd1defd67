import { z } from "zod";
import { GPU_NAMES, type GpuStatus, type JobGpuDetail } from "../model/gpu.js";
import {
  type DryRun,
  type Explanation,
  JOB_KINDS,
  JOB_STATES,
  type Job,
  type JobRun,
  PREEMPT_MODES,
} from "../model/job.js";
import type {
  AuditEntry,
  DaemonStatus,
  LabEvent,
  NodeStatus,
  PolicySettings,
  Reservation,
  UsageRow,
  User,
} from "../model/lab.js";
import { NOTICE_EVENTS } from "../model/notices.js";
import { JOB_ROW_FIELDS, type JobRow, type Overview, type StreamMessage } from "../model/overview.js";
import type { Project } from "../model/project.js";
import { type History, LIMIT_KINDS, type Sample } from "../model/sample.js";

/** The schemas that the OpenAPI document refers to by name. */
export const NAMED_SCHEMAS = z.registry<{ id: string }>();

/** The compiler holds a named schema to its type, and a test holds it to real answers. */
function named<T>(id: string) {
  return <Schema extends z.ZodType<T>>(schema: Schema): Schema => {
    NAMED_SCHEMAS.add(schema, { id });
    return schema;
  };
}

const [text, number, flag] = [z.string(), z.number(), z.boolean()];
const time = text.meta({ format: "date-time" });
const shares = z.record(text, number).describe('Fractions of capacity, by resource: "cpu", "gpu0", "gpu1"…');
const ownersOnly = "Null unless the caller is its owner or an administrator.";
const state = z.enum(JOB_STATES);

const gpuDetail = named<JobGpuDetail>("JobGpuDetail")(
  z.object({
    meter: z.enum(["unused", "metered", "degraded", "unmetered"]),
    meterReason: text.nullable(),
    memoryLayer: z.enum(["allocation", "watchdog", "advisory"]).nullable(),
    kernelCount: number,
    kernelSeconds: number,
    copiedBytes: number,
    costliestKernels: z.array(z.object({ name: text, count: number, seconds: number })),
    waitingFor: z.object({ gpu: number, heldBy: text.nullable() }).optional(),
  }),
);

const jobUsage = z.object({ cpuSeconds: number, gpuSeconds: number, memoryBytes: number, gpuMemoryBytes: number });

const run = named<JobRun>("Run")(
  z.object({
    node: text,
    state: z.enum([...state.exclude(["queued"]).options, "requeued"]),
    cause: text.nullable(),
    exitCode: number.nullable(),
    startedAt: time,
    endedAt: time.nullable(),
    runSeconds: number,
    pauses: z.array(z.object({ from: time, until: time.nullable() })),
    usage: jobUsage,
  }),
);

const job = named<Job>("Job")(
  z.object({
    id: text,
    number,
    kind: z.enum(JOB_KINDS),
    name: text,
    arrayId: text.nullable(),
    arrayIndex: number.nullable(),
    user: text,
    node: text.nullable(),
    command: z.array(text).nullable().describe(ownersOnly),
    cwd: text.nullable().describe(ownersOnly),
    output: text.nullable().describe(ownersOnly),
    error: text.nullable().describe(ownersOnly),
    dependency: text.nullable(),
    pid: number.nullable(),
    state,
    reason: text.nullable(),
    cause: text.nullable(),
    exitCode: number.nullable(),
    restarts: number,
    preemptions: number,
    submittedAt: time,
    startedAt: time.nullable(),
    endedAt: time.nullable(),
    runSeconds: number,
    runs: z.array(run),
    expectedStartAt: time.nullable(),
    expectedEndAt: time.nullable(),
    weight: number,
    priority: number,
    preempt: z.enum(PREEMPT_MODES),
    gpus: number.nullable(),
    gpuMemoryBytes: number.nullable(),
    memoryBytes: number.nullable(),
    maxCpus: number.nullable(),
    exclusive: flag,
    frames: flag,
    profiling: flag,
    gpuNames: z.enum(GPU_NAMES).nullable(),
    pty: flag,
    targetRate: number.nullable(),
    maxRate: number.nullable(),
    timeLimitSeconds: number.nullable(),
    graceSeconds: number,
    signal: z.object({ name: text, beforeSeconds: number, toShell: flag }).nullable(),
    retries: number,
    beginAt: time.nullable(),
    reservation: text.nullable(),
    requestedNode: text.nullable(),
    project: text.nullable(),
    notify: z.array(z.enum(NOTICE_EVENTS)),
    notifyAddress: text.nullable().describe(ownersOnly),
    idleSince: time.nullable(),
    gpuUuids: z.array(text),
    rate: number.nullable(),
    rateUnit: z.enum(["frames", "progress", "launches"]).nullable(),
    usage: jobUsage,
    share: z
      .object({ wanted: shares, allocated: shares, measured: shares, limitedBy: text.nullable(), explanation: text })
      .nullable(),
    gpu: gpuDetail.nullable(),
  }),
);

const rowMask = Object.fromEntries(JOB_ROW_FIELDS.map((field) => [field, true])) as Record<keyof JobRow, true>;
const jobRow = named<JobRow>("JobRow")(job.pick(rowMask));

const dryRun = named<DryRun>("DryRun")(
  job
    .pick({ name: true, arrayIndex: true, node: true, gpuUuids: true, reason: true, expectedStartAt: true })
    .extend({ startsNow: flag, preempts: z.array(text) }),
);

const explanation = named<Explanation>("Explanation")(
  z.object({ id: text, state, kind: text, reason: text, details: z.array(text) }),
);

const policy = named<PolicySettings>("Policy")(z.object({ name: text, beta: number, efficiency: number }));

const status = named<DaemonStatus>("Status")(
  z.object({
    version: text,
    node: text,
    pid: number,
    url: text,
    startedAt: time,
    multiUser: flag,
    simulated: flag,
    policy,
    policies: z.array(text),
    cpuControl: text,
    cpuControlReason: text,
    gpuProblem: text.nullable(),
    problem: text.nullable(),
  }),
);

const gpu = named<GpuStatus>("Gpu")(
  z.object({
    resource: text,
    index: number,
    uuid: text,
    name: text,
    memoryBytes: number,
    usedMemoryBytes: number.nullable(),
    outsideMemoryBytes: number,
    outsidePids: z.array(number),
    overrunMemoryBytes: number.optional(),
    exclusiveMode: z.enum(["open", "taken"]).optional(),
    utilization: number.nullable(),
    powerWatts: number.nullable(),
    temperatureCelsius: number.nullable(),
    smActivity: number.nullable(),
    memoryActivity: number.nullable(),
  }),
);

const node = named<NodeStatus>("Node")(
  z.object({
    name: text,
    state: z.enum(["up", "draining", "drained", "down"]),
    reason: text.nullable(),
    cores: number,
    memoryBytes: number,
    committedMemoryBytes: number,
    usedMemoryBytes: number,
    maxRunning: number,
    running: number,
    queued: number,
    cpuUtilization: number,
    gpus: z.array(gpu),
    url: text.describe("Its monitor."),
    group: number.nullable(),
    lead: flag,
    advice: text.nullable(),
  }),
);

const user = named<User>("User")(
  z.object({
    name: text,
    weight: number,
    maxRunning: number.nullable(),
    maxCpus: number.nullable(),
    maxGpus: number.nullable(),
    maxMemoryBytes: number.nullable(),
    maxPriority: number,
    guarantees: flag,
    recentUseSeconds: number,
    running: number,
    queued: number,
  }),
);

const project = named<Project>("Project")(
  user.omit({ maxPriority: true, guarantees: true }).extend({ members: z.array(text) }),
);

const change = named<AuditEntry>("Change")(
  z.object({ at: time, user: text, action: text, target: text.nullable(), details: z.record(text, z.unknown()) }),
);

const usage = named<UsageRow>("Usage")(
  z.object({
    user: text.nullable().describe("Null only in a report by project."),
    project: text.nullable().optional(),
    job: text.optional(),
    name: text.nullable().optional(),
    period: text.nullable(),
    cpuSeconds: number,
    gpuSeconds: number,
    reservedCpuSeconds: number,
    reservedGpuSeconds: number,
    memoryByteSeconds: number,
    heldMemoryByteSeconds: number,
    gpuMemoryByteSeconds: number,
    heldGpuMemoryByteSeconds: number,
  }),
);

const reservation = named<Reservation>("Reservation")(
  z.object({
    id: text,
    name: text.nullable(),
    user: text,
    node: text,
    startAt: time,
    endAt: time,
    cores: number,
    memoryBytes: number,
    gpuUuids: z.array(text),
  }),
);

const event = named<LabEvent>("Event")(
  z.object({
    at: time,
    kind: z.enum(["policy", "preemption", "reservation", "drain", "daemon"]),
    jobId: text.nullable(),
    text,
  }),
);

const portion = z.object({
  name: text,
  colour: number,
  wanted: shares,
  allocated: shares,
  measured: shares,
  memoryBytes: number,
});

const sample = named<Sample>("Sample")(
  z.object({
    at: time,
    seconds: number.describe("How much of the time from `at` on was observed."),
    policy: text,
    score: number.nullable(),
    bestScore: number.nullable(),
    fairness: number.nullable(),
    gap: number,
    iterations: number,
    resources: z.record(text, z.object({ used: number, outside: number, price: number })),
    users: z.array(portion),
    jobs: z.array(
      portion.extend({
        id: text,
        user: text,
        rate: number.nullable(),
        limit: z.enum(LIMIT_KINDS),
        limitedBy: text.nullable(),
      }),
    ),
  }),
);

const history = named<History>("History")(
  z.object({ stepSeconds: number, samples: z.array(sample), events: z.array(event) }),
);

const overview = named<Overview>("Overview")(
  z.object({
    status,
    node,
    users: z.array(user.extend({ colour: number })),
    reservations: z.array(reservation),
    jobs: z.array(jobRow),
    sample,
  }),
);

export const streamMessage = named<StreamMessage>("StreamMessage")(
  z.discriminatedUnion("type", [
    overview.extend({ type: z.literal("snapshot") }),
    overview.partial().extend({
      type: z.literal("update"),
      takenAt: time,
      sample,
      removedJobs: z.array(text).optional(),
      events: z.array(event).optional(),
    }),
  ]),
);

export const failure = named<{ error: string }>("Failure")(z.object({ error: text }));

/** What each route answers, by its name: JSON of a schema, or bytes of a media type. */
export const ANSWERS: Record<string, z.ZodType | string> = {
  listJobs: z.array(job),
  submitJobs: z.array(job),
  dryRun: z.array(dryRun),
  getJob: job,
  explainJob: explanation,
  waitForJob: z.array(job),
  changeJob: z.array(job),
  cancelJob: z.array(job),
  pauseJob: z.array(job),
  resumeJob: z.array(job),
  requeueJob: z.array(job),
  readLog: "text/plain",
  attachToJob: "application/x-ndjson",
  joinStream: "application/octet-stream",
  interruptJob: z.array(job),
  writeStdin: z.object({}),
  readStdout: "application/octet-stream",
  readStderr: "application/octet-stream",
  getStatus: status,
  getPolicy: policy,
  changePolicy: policy,
  listNodes: z.array(node),
  drainNode: node,
  forgetNode: z.object({ name: text }),
  listUsers: z.array(user),
  changeUser: user,
  resetUser: user,
  listProjects: z.array(project),
  changeProject: project,
  removeProject: z.object({ name: text }),
  deleteLog: z.object({ freedBytes: number }),
  deleteOwnLogs: z.object({ freedBytes: number }),
  listChanges: z.array(change),
  reload: z.object({ changed: z.array(text), needRestart: z.array(text) }),
  getUsage: z.array(usage),
  listReservations: z.array(reservation),
  reserve: reservation.extend({ warning: text.nullable() }),
  cancelReservation: reservation,
  issueToken: z.object({ token: text, expiresAt: time, user: text, url: text }),
  revokeTokens: z.object({ revoked: number }),
  stop: z.object({ pid: number, running: number, queued: number }),
  getOverview: overview,
  getHistory: history,
  getCaller: z.object({ user: text.nullable(), admin: flag }),
  getOpenApi: z.looseObject({ openapi: text }),
};
