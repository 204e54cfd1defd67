import { existsSync } from "node:fs";
import { hostname } from "node:os";
import { dirname, resolve } from "node:path";
import { z } from "zod";
import { DEFAULT_BETA, MAX_BETA, MAX_EFFICIENCY, MIN_BETA } from "../allocate/problem.js";
import { isPolicyModule } from "../compare/policy-module.js";
import { durationField, parsedField, sizeField } from "../input/fields.js";
import { validate } from "../input/validate.js";
import { DAY_SECONDS, KIB, MIB } from "../model/units.js";
import { DEFAULT_QUEUE_SETTINGS, type QueueSettings } from "../schedule/settings.js";
import { parseRanking } from "../schedule/victims/objectives.js";

export const DEFAULT_PORT: number = 7470;
export const beta: z.ZodNumber = z.number().min(MIN_BETA).max(MAX_BETA);
export const efficiency: z.ZodNumber = z.number().min(0).max(MAX_EFFICIENCY);

const positiveDuration = durationField().refine((seconds) => seconds > 0, "must be longer than 0");

// Each key is also a flag of `serve`, which takes precedence.
const settingsSchema = z.strictObject({
  port: z.int().min(0).max(65_535).default(DEFAULT_PORT),
  listen: z.string().min(1).default("127.0.0.1"),
  viewers: z.enum(["anyone", "token"]).optional(),
  publicUrl: z.url({ protocol: /^https?$/, error: "must be an address such as https://lab.example/gpu" }).optional(),
  tlsCert: z.string().min(1).optional(),
  tlsKey: z.string().min(1).optional(),
  node: z
    .string()
    .regex(/^\w[\w.-]{0,62}$/, "must be up to 63 letters, digits, dots and dashes")
    .default(hostname().slice(0, 63)),
  policy: z.string().default("fea"),
  beta: beta.default(DEFAULT_BETA),
  efficiency: efficiency.default(0),
  cpuControl: z.enum(["auto", "cgroup", "signals"]).default("auto"),
  maxRunning: z.int().min(1).max(10_000).optional(),
  memory: sizeField(MIB)
    .refine((bytes) => bytes > 0, "must be more than 0")
    .optional(),
  multiUser: z.boolean().default(false),
  admins: z.array(z.string()).default([]),
  halfLife: positiveDuration.default(7 * DAY_SECONDS),
  preemptionK: z.union([z.int().min(1), z.literal("unlimited")]).default(DEFAULT_QUEUE_SETTINGS.preemption.k),
  preemptionObjectives: parsedField(parseRanking, "a list such as preemptions,wait").optional(),
  logLimit: sizeField()
    .refine((bytes) => bytes >= 64 * KIB, "must be at least 64K")
    .default(64 * MIB),
  keepLogs: positiveDuration.default(30 * DAY_SECONDS),
  keepJobs: positiveDuration.default(400 * DAY_SECONDS),
});

type Settings = z.output<typeof settingsSchema>;

export interface Config
  extends Pick<
    Settings,
    | "port"
    | "listen"
    | "viewers"
    | "publicUrl"
    | "tlsCert"
    | "tlsKey"
    | "node"
    | "policy"
    | "beta"
    | "efficiency"
    | "cpuControl"
    | "multiUser"
    | "admins"
  > {
  /** Null follows the machine. */
  maxRunning: number | null;
  memoryBytes: number | null;
  halfLifeSeconds: number;
  queue: QueueSettings;
  logLimitBytes: number;
  keepLogsSeconds: number;
  keepJobsSeconds: number;
}

/** The defaults, then the file, then the flags. A file that was not asked for by name may be absent. */
export async function loadConfig(
  flags: Record<string, unknown>,
  file: { path: string; required: boolean },
): Promise<Config> {
  const settings = file.required || existsSync(file.path) ? await readSettings(file.path) : settingsSchema.parse({});
  const flagName = ([key]: readonly PropertyKey[]): string =>
    `--${String(key).replace(/[A-Z]/g, (capital) => `-${capital.toLowerCase()}`)}`;
  const fromFlags: Record<string, unknown> = validate(flags, settingsSchema, flagName);
  Object.assign(settings, Object.fromEntries(Object.keys(flags).map((key) => [key, fromFlags[key]])));

  const { maxRunning, memory, halfLife, preemptionK, preemptionObjectives, logLimit, keepLogs, keepJobs, ...same } =
    settings;
  const { preemption } = DEFAULT_QUEUE_SETTINGS;
  const k = preemptionK === "unlimited" ? Number.POSITIVE_INFINITY : preemptionK;
  return {
    ...same,
    maxRunning: maxRunning ?? null,
    memoryBytes: memory ?? null,
    halfLifeSeconds: halfLife,
    queue: {
      ...DEFAULT_QUEUE_SETTINGS,
      preemption: { ...preemption, k, ranking: preemptionObjectives ?? preemption.ranking },
    },
    logLimitBytes: logLimit,
    keepLogsSeconds: Math.min(keepLogs, keepJobs),
    keepJobsSeconds: keepJobs,
  };
}

async function readSettings(path: string): Promise<Settings> {
  const { readDocument } = await import("../input/document.js");
  const settings = readDocument(path, settingsSchema);
  if (isPolicyModule(settings.policy)) settings.policy = resolve(dirname(path), settings.policy);
  for (const key of ["tlsCert", "tlsKey"] as const) settings[key] &&= resolve(dirname(path), settings[key]);
  return settings;
}
