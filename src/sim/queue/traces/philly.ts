// Microsoft's Philly trace: the `cluster_job_log` file, a JSON list of jobs with their attempts to run.
import { z } from "zod";
import { parseDocument } from "../../../input/document.js";
import { parsedField } from "../../../input/fields.js";
import { parseTime } from "../../../input/time.js";
import { sumOf } from "../../../model/statistics.js";
import { MIB } from "../../../model/units.js";
import { NO_NEEDS } from "../../../schedule/snapshot.js";
import type { JobLog, LoggedJob } from "../workload.js";

const moment = parsedField(
  (text) => (/^(none)?$/i.test(text) ? null : parseTime(text, 0) / 1000),
  "2017-10-07 01:12:09",
).nullish();

const jobSchema = z.object({
  user: z.string().default("user"),
  submitted_time: moment,
  attempts: z.array(
    z.object({
      start_time: moment,
      end_time: moment,
      detail: z.array(z.object({ gpus: z.array(z.unknown()) })).default([]),
    }),
  ),
});

/** A job runs for as long as all its timed attempts did. The log has no cores, so each GPU counts as one. */
function jobOf({ user, submitted_time: submitSeconds, attempts }: z.output<typeof jobSchema>): LoggedJob | null {
  const timed = attempts.flatMap(({ start_time: start, end_time: end, detail }) =>
    start && end && end >= start
      ? [{ start, seconds: end - start, gpus: sumOf(detail, ({ gpus }) => gpus.length) }]
      : [],
  );
  const gpus = timed.reduce((most, attempt) => Math.max(most, attempt.gpus), 0);
  if (!submitSeconds || gpus === 0) return null;
  return {
    user,
    priority: 0,
    submitSeconds,
    waitSeconds: Math.max(0, timed[0]!.start - submitSeconds),
    runSeconds: sumOf(timed, ({ seconds }) => seconds),
    timeLimitSeconds: null,
    needs: { ...NO_NEEDS, cores: gpus, gpus, exclusive: true },
    knowsMemory: false,
  };
}

export function parsePhilly(text: string, sourceName: string): JobLog {
  const records = parseDocument(text, sourceName, z.array(jobSchema), { maxBytes: 256 * MIB });
  const jobs = records.map(jobOf).filter((job) => job !== null);
  return { format: "philly", jobs, skippedJobs: records.length - jobs.length, cores: null, machines: 1 };
}
