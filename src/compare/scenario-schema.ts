import { z } from "zod";
import { durationField, namedValues, uniqueNames } from "../input/fields.js";
import { suggestName } from "../input/spelling.js";
import { quoted } from "../model/text.js";
import { formatDuration, HOUR_SECONDS } from "../model/units.js";
import { DEFAULT_DELAY_SECONDS, DEFAULT_NOISE } from "../sim/host/host.js";

export const MOST_WORKLOADS: number = 200;
export const SHORTEST_RUN_SECONDS: number = 2;
export const LONGEST_RUN_SECONDS: number = HOUR_SECONDS;
const MOST_PHASES = 100;
const LEAST_COST_SECONDS = 1e-6;

function durationWithin(low: number, high: number): z.ZodType<number, string | number> {
  const message = `must be from ${formatDuration(low)} to ${formatDuration(high)}.`;
  return durationField(1).refine((seconds) => seconds >= low && seconds <= high, message);
}

/** A bare 3 could be meant as 3ms, but the format's unit is the second, as it is for every other time. */
const cost = durationField(1).refine(
  (seconds) => seconds === 0 || (seconds >= LEAST_COST_SECONDS && seconds <= HOUR_SECONDS),
  "must be 0, or from 1us to 1h.",
);
const weight = z.number().min(0.001).max(1000);
const rate = z.number().min(0.001).max(1e6);
const count = z.int().min(1).max(4096);
const name = z.string().min(1).max(80);

const costs = { cpu: cost.optional(), gpu: cost.optional(), threads: count.optional(), maxRate: rate.optional() };

const workloadSchema = z.strictObject({
  name,
  ...costs,
  processes: count.default(1),
  device: z.int().min(0).optional(),
  user: name.optional(),
  weight: weight.default(1),
  targetRate: rate.optional(),
  start: durationField(1).default(0),
  stop: durationField(1).optional(),
  phases: z
    .array(z.strictObject({ at: durationField(1), ...costs }))
    .max(MOST_PHASES)
    .default([]),
  alternates: z.boolean().default(false),
  spins: z.boolean().default(false),
  variation: z.number().min(0).max(0.5).default(0),
  command: z.union([z.string().min(1), z.array(z.union([z.string(), z.number()])).min(1)]).optional(),
  frames: z.boolean().default(false),
});

const fieldsSchema = z.strictObject({
  host: z.strictObject({ cores: count, gpus: z.int().min(0).max(64).default(0) }),
  duration: durationWithin(SHORTEST_RUN_SECONDS, LONGEST_RUN_SECONDS).default(60),
  noise: z.number().min(0).max(0.5).default(DEFAULT_NOISE),
  delay: durationWithin(0, 0.2).default(DEFAULT_DELAY_SECONDS),
  users: namedValues(weight).optional(),
  workloads: z.array(workloadSchema).min(1).max(MOST_WORKLOADS).superRefine(uniqueNames),
});

export type ScenarioFields = z.output<typeof fieldsSchema>;
export type WorkloadFields = z.output<typeof workloadSchema>;
type Complain = (path: PropertyKey[], message: string) => void;

/** `live` says whether the scenario is to be run with real processes, which is all that a command alone allows. */
export function scenarioSchema(live: boolean): z.ZodType<ScenarioFields> {
  return fieldsSchema.superRefine(
    (scenario, context) => {
      for (const [at, workload] of scenario.workloads.entries()) {
        const complain: Complain = (path, message) =>
          context.addIssue({ code: "custom", path: ["workloads", at, ...path], message });
        checkCosts(workload, scenario.host.gpus, live, complain);
        checkTimes(workload, scenario.duration, complain);
        const { user } = workload;
        if (user !== undefined && scenario.users?.size && !scenario.users.has(user)) {
          complain(["user"], `cannot be ${quoted(user)}. ${suggestName(user, [...scenario.users.keys()])}`);
        }
      }
    },
    { when: ({ issues }) => issues.length === 0 },
  );
}

function checkCosts(workload: WorkloadFields, gpus: number, live: boolean, complain: Complain): void {
  let { cpu, gpu } = workload;
  if (!cpu && !gpu && workload.command === undefined) {
    complain([], "must give cpu or gpu, the time that one unit of work takes, or a command.");
  } else if (!cpu && !gpu && !live) {
    complain(["command"], "cannot be simulated. Add --live to run it, or give its cpu and gpu time per unit.");
  }
  if (gpu && gpus === 0) complain(["gpu"], "cannot be used on a host with no GPU. Add gpus: 1 to host.");
  if (workload.device !== undefined && workload.device >= gpus) {
    complain(["device"], `must be less than the host's number of GPUs, ${gpus}. They count from 0.`);
  }
  if ((workload.targetRate ?? 0) > (workload.maxRate ?? Infinity))
    complain(["targetRate"], "must not be above maxRate.");
  if (live && workload.command !== undefined && workload.phases.length > 0) {
    complain(["phases"], "cannot be imposed on a command. Remove one of the two.");
  }
  for (const [at, phase] of workload.phases.entries()) {
    [cpu, gpu] = [phase.cpu ?? cpu, phase.gpu ?? gpu];
    if (!cpu && !gpu) complain(["phases", at], "must leave cpu or gpu above 0. To go quiet, give a low maxRate.");
    if (phase.gpu && gpus === 0) complain(["phases", at, "gpu"], "cannot be used on a host with no GPU.");
  }
}

function checkTimes({ start, stop, phases }: WorkloadFields, durationSeconds: number, complain: Complain): void {
  const end = Math.min(stop ?? Infinity, durationSeconds);
  if (start >= durationSeconds) complain(["start"], `must be before the end, at ${formatDuration(durationSeconds)}.`);
  else if (end <= start) complain(["stop"], "must be after start.");
  for (const [index, { at }] of phases.entries()) {
    const previous = phases[index - 1]?.at ?? start;
    if (at <= previous || at >= end) {
      complain(["phases", index, "at"], `must be after ${formatDuration(previous)} and before ${formatDuration(end)}.`);
    }
  }
}
