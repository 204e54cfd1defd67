// The keys of the configuration that lay down the operator's rules, and what they come to.
import { z } from "zod";
import type { AccountSettings } from "../accounts/users.js";
import { durationField, sizeField } from "../input/fields.js";
import { InputError } from "../model/errors.js";
import type { SiteRules } from "../model/lab.js";
import { KIB, MIB, MINUTE_SECONDS } from "../model/units.js";
import { IDLE_ACTIONS, type IdleRule } from "../queue/rule-watch.js";
import type { LogLimits } from "../upkeep/log-keeper.js";
import type { HookSettings } from "../upkeep/site-hooks.js";

/** An operator takes a rule off, or lifts a group's limit, by writing `none`. */
function orNone<T>(field: z.ZodType<T>): z.ZodType<T | null | undefined> {
  const isNone = (value: unknown): boolean => typeof value === "string" && /^(none|unlimited)$/i.test(value.trim());
  return z.preprocess((value) => (isNone(value) ? null : value), field.nullable()).optional();
}

const positive = (field: z.ZodType<number>): z.ZodType<number> =>
  field.refine((value) => value > 0, "must be more than 0");
const logSize = sizeField().refine((bytes) => bytes >= 64 * KIB, "must be at least 64K");
const shellLine = z.string().min(1).optional();

const userLimits = z
  .strictObject({
    weight: z.number().min(0.001).max(1e6).optional(),
    maxRunning: orNone(z.int().min(0)),
    maxCpus: orNone(z.number().min(0.01)),
    maxGpus: orNone(z.int().min(0)),
    maxMem: orNone(sizeField(MIB)),
    maxPriority: z.int().min(-1e6).max(1e6).optional(),
    guarantees: z.boolean().optional(),
  })
  .transform(({ maxMem, ...same }) => ({ ...same, ...(maxMem !== undefined && { maxMemoryBytes: maxMem }) }));

export const RULE_KEYS = {
  limits: z.record(z.string().regex(/^(default|@.+)$/, 'must be default or "@group"'), userLimits).default({}),
  // A bare number is minutes, as it is for a job's --time.
  defaultTime: orNone(positive(durationField(MINUTE_SECONDS))),
  maxTime: orNone(positive(durationField(MINUTE_SECONDS))),
  defaultMem: orNone(positive(sizeField(MIB))),
  idleAfter: orNone(positive(durationField())),
  idleAction: z.enum(IDLE_ACTIONS).default("warn"),
  gpuSwap: z.boolean().default(false),
  logLimit: logSize.default(64 * MIB),
  userLogLimit: orNone(logSize),
  totalLogLimit: orNone(logSize),
  prolog: shellLine,
  epilog: shellLine,
  notifyCommand: shellLine,
  hookTimeout: positive(durationField())
    .refine((seconds) => seconds <= 24 * 60 * MINUTE_SECONDS, "must be at most a day")
    .default(MINUTE_SECONDS),
};

export type Rules = SiteRules & IdleRule & LogLimits & HookSettings & Pick<AccountSettings, "limits">;

export function rulesOf(settings: z.output<z.ZodObject<typeof RULE_KEYS>>): Rules {
  const { limits, idleAction, gpuSwap, prolog, epilog, notifyCommand } = settings;
  if (idleAction === "swap" && !gpuSwap)
    throw new InputError("--idle-action swap needs --gpu-swap (the key gpuSwap). Run `fairwarp gpu-check` first.");
  return {
    limits,
    defaultTimeSeconds: settings.defaultTime ?? null,
    maxTimeSeconds: settings.maxTime ?? null,
    defaultMemoryBytes: settings.defaultMem ?? null,
    idleAfterSeconds: settings.idleAfter ?? null,
    idleAction,
    gpuSwap,
    logLimitBytes: settings.logLimit,
    userLogLimitBytes: settings.userLogLimit ?? null,
    totalLogLimitBytes: settings.totalLogLimit ?? null,
    prolog,
    epilog,
    notifyCommand,
    hookTimeoutSeconds: settings.hookTimeout,
  };
}
