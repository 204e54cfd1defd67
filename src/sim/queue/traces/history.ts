// Fairwarp's own export: the job objects that `fairwarp ps --all --json` prints.
import { z } from "zod";
import { parseDocument } from "../../../input/document.js";
import { parsedField } from "../../../input/fields.js";
import { parseTime } from "../../../input/time.js";
import { DEFAULT_SETTINGS, PREEMPT_MODES } from "../../../model/job.js";
import { MIB } from "../../../model/units.js";
import { NO_NEEDS } from "../../../schedule/snapshot.js";
import { type JobLog, type LoggedJob, MOST_GPUS, MOST_SECONDS, peakOf } from "../workload.js";

const moment = parsedField((text) => parseTime(text, 0) / 1000, "2026-03-01T14:30:00Z");
const seconds = z.number().min(0).max(MOST_SECONDS);
const bytes = z.int().min(0);

// Job objects have many more fields, and may gain others.
const jobSchema = z.object({
  user: z.string(),
  node: z.string().nullish(),
  submittedAt: moment,
  beginAt: moment.nullish(),
  startedAt: moment.nullable(),
  endedAt: moment.nullable(),
  runSeconds: seconds.optional(),
  preemptions: z.int().min(0).default(0),
  priority: z.number().default(DEFAULT_SETTINGS.priority),
  preempt: z.enum(PREEMPT_MODES).default(DEFAULT_SETTINGS.preempt),
  graceSeconds: seconds.default(DEFAULT_SETTINGS.graceSeconds),
  timeLimitSeconds: seconds.nullish(),
  memoryBytes: bytes.nullish(),
  gpus: z.int().min(0).max(MOST_GPUS).nullish(),
  gpuMemoryBytes: bytes.nullish(),
  exclusive: z.boolean().default(false),
});

/** Live jobs share CPU time, so each counts as one core, and a machine's cores stand for its running slots. */
function jobOf(job: z.output<typeof jobSchema>): LoggedJob | null {
  if (job.startedAt === null) return null;
  const runSeconds = job.runSeconds ?? (job.endedAt === null ? null : Math.max(0, job.endedAt - job.startedAt));
  if (runSeconds === null) return null;
  const gpus = job.gpus ?? (job.gpuMemoryBytes ? 1 : 0);
  const gpuMemoryBytes = gpus > 0 ? (job.gpuMemoryBytes ?? 0) : 0;
  const dueSeconds = Math.min(job.startedAt, Math.max(job.submittedAt, job.beginAt ?? 0));
  return {
    user: job.user,
    priority: job.priority,
    submitSeconds: dueSeconds,
    waitSeconds: job.startedAt - dueSeconds,
    runSeconds,
    timeLimitSeconds: job.timeLimitSeconds || null,
    needs: { ...NO_NEEDS, cores: 1, memoryBytes: job.memoryBytes ?? 0, gpus, gpuMemoryBytes, exclusive: job.exclusive },
    knowsMemory: true,
    preempt: job.preempt,
    graceSeconds: job.graceSeconds,
  };
}

export function parseHistory(text: string, sourceName: string): JobLog {
  const records = parseDocument(text, sourceName, z.array(jobSchema), { maxBytes: 256 * MIB, maxValues: 20_000_000 });
  const jobs = records.map(jobOf).filter((job) => job !== null);
  const machines = Math.max(1, new Set(records.map((job) => job.node).filter(Boolean)).size);
  // A preempted job gave up its slot for a time that the export does not give. Counting it towards the peak would add a
  // slot that the machine never had.
  const undisturbed = records.flatMap((record) => (record.preemptions === 0 && jobOf(record)) || []);
  const cores = peakOf(undisturbed, (needs) => needs.cores) || null;
  return { format: "fairwarp", jobs, skippedJobs: records.length - jobs.length, cores, machines };
}
