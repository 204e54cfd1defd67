import { z } from "zod";
import { type JobRecord, latestRunOf } from "../jobs/record.js";
import { NotFoundError, RefusedError } from "../model/errors.js";
import type { SignalScope } from "../model/job.js";
import { stepOutcomeSchema, stepRequestSchema } from "../queue/step-reports.js";
import { type JobCall, namedJob } from "./named-jobs.js";
import { type Route, routesOn } from "./route.js";

const route = routesOn<JobCall["parts"]>();
const stepEnd = z.strictObject({ number: z.int().min(0), ...stepOutcomeSchema.shape });

export function scopeOfStep(job: JobRecord, number: number): SignalScope {
  const step = latestRunOf(job)?.steps?.find((known) => known.number === number && known.endedAt === null);
  if (!step) throw new NotFoundError(`Job ${job.id} has no running step ${number}.`);
  return { launcherPid: step.pid };
}

export const STEP_ROUTES: Array<Route<JobCall["parts"]>> = [
  route({
    name: "startStep",
    method: "post",
    path: "/jobs/:id/steps",
    summary: "Record a step that srun starts. None is added while the job's other steps hold too many of its cores",
    access: "user",
    socketOnly: true,
    body: stepRequestSchema,
    handle: async (call) =>
      call.parts.lab.act([await namedJob(call)], call.caller, { kind: "step-start", step: call.body }),
  }),
  route({
    name: "endStep",
    method: "post",
    path: "/jobs/:id/steps/end",
    summary: "Record how a step ended",
    access: "user",
    socketOnly: true,
    body: stepEnd,
    handle: async (call) => {
      const { number, ...outcome } = call.body;
      const jobs = await call.parts.lab.act([await namedJob(call)], call.caller, { kind: "step-end", number, outcome });
      // After a refusal, srun leaves its report where the next daemon will find it.
      if (!call.parts.jobs.isWritable)
        throw new RefusedError("The step's end cannot be stored until the disk has room.");
      return jobs;
    },
  }),
];
