import { existsSync } from "node:fs";
import { hostname } from "node:os";
import { dirname, resolve } from "node:path";
import { z } from "zod";
import { DEFAULT_BETA } from "../allocate/problem.js";
import { beta, efficiency } from "../api/requests.js";
import { isPolicyModule } from "../compare/policy-module.js";
import { durationField, parsedField, sizeField } from "../input/fields.js";
import { readText, sourceNameOf } from "../input/text.js";
import { validate } from "../input/validate.js";
import { InputError } from "../model/errors.js";
import { GPU_NAMES } from "../model/gpu.js";
import { DAY_SECONDS, MIB } from "../model/units.js";
import { type PoolSettings, REBALANCING_MODES, REBALANCING_POLICIES } from "../pool/settings.js";
import { DEFAULT_HALF_LIFE_SECONDS } from "../schedule/fair-share.js";
import { DEFAULT_QUEUE_SETTINGS, type QueueSettings } from "../schedule/settings.js";
import { parseRanking } from "../schedule/victims/objectives.js";
import { RULE_KEYS, type Rules, rulesOf } from "./rule-settings.js";

const DEFAULT_PORT: number = 7470;
const ETCD_PORT = 2379;

const positiveDuration = durationField().refine((seconds) => seconds > 0, "must be longer than 0");
const path = z.string().min(1).optional();
const PATH_KEYS = ["tlsCert", "tlsKey", "etcdCa", "etcdCert", "etcdKey", "etcdPasswordFile", "poolKey"] as const;
const etcdUrl = z
  .string()
  .trim()
  .transform((url) => (url.includes("://") ? url : `http://${url}`))
  .pipe(z.url({ protocol: /^https?$/, error: "must be an address such as http://127.0.0.1:2379" }))
  .transform((url) => new URL(url))
  .transform(({ protocol, hostname: host, port }) => `${protocol}//${host}:${port || ETCD_PORT}`);

// Each key is also a flag of `serve`, which takes precedence.
const settingsSchema = z.strictObject({
  port: z.int().min(0).max(65_535).default(DEFAULT_PORT),
  listen: z.string().min(1).default("127.0.0.1"),
  viewers: z.enum(["anyone", "token"]).optional(),
  publicUrl: z.url({ protocol: /^https?$/, error: "must be an address such as https://lab.example/gpu" }).optional(),
  tlsCert: path,
  tlsKey: path,
  node: z
    .string()
    .regex(/^\w[\w.-]{0,62}$/, "must be up to 63 letters, digits, dots and dashes")
    .default(hostname().slice(0, 63)),
  policy: z.string().default("fea"),
  beta: beta.default(DEFAULT_BETA),
  efficiency: efficiency.default(0),
  cpuControl: z.enum(["auto", "cgroup", "signals"]).default("auto"),
  gpuNames: z.enum(GPU_NAMES).default("uuid"),
  maxRunning: z.int().min(1).max(10_000).optional(),
  memory: sizeField(MIB)
    .refine((bytes) => bytes > 0, "must be more than 0")
    .optional(),
  multiUser: z.boolean().default(false),
  admins: z.array(z.string()).default([]),
  govern: z
    .preprocess(
      (names) => (typeof names === "string" ? names.split(",") : names),
      z.array(
        z
          .string()
          .trim()
          .regex(/^@?[^@\0][^\0]*$/, "must be a user or an @group"),
      ),
    )
    .default([]),
  halfLife: positiveDuration.default(DEFAULT_HALF_LIFE_SECONDS),
  preemptionK: z.union([z.int().min(1), z.literal("unlimited")]).default(DEFAULT_QUEUE_SETTINGS.preemption.k),
  preemptionObjectives: parsedField(parseRanking, "a list such as preemptions,wait").optional(),
  ...RULE_KEYS,
  keepLogs: positiveDuration.default(30 * DAY_SECONDS),
  keepJobs: positiveDuration.default(400 * DAY_SECONDS),
  etcd: z.preprocess((urls) => (typeof urls === "string" ? urls.split(",") : urls), z.array(etcdUrl).min(1)).optional(),
  etcdPrefix: z.string().min(1).default("/fairwarp/"),
  etcdCa: path,
  etcdCert: path,
  etcdKey: path,
  etcdUser: z.string().min(1).optional(),
  etcdPasswordFile: path,
  poolKey: path,
  group: z.int().min(0).max(999).optional(),
  groupSize: z.int().min(1).default(16),
  peerAddress: z.string().min(1).optional(),
  peerPort: z.int().min(0).max(65_535).default(0),
  lostAfter: durationField().default(10),
  rebalance: z.enum(REBALANCING_MODES).default("off"),
  rebalancePolicy: z.enum(REBALANCING_POLICIES).default("heuristic"),
  rebalanceEvery: positiveDuration.refine((seconds) => seconds <= DAY_SECONDS, "must be at most a day").default(60),
});

export type Settings = z.output<typeof settingsSchema>;

export interface Config
  extends Rules,
    Pick<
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
      | "gpuNames"
      | "multiUser"
      | "admins"
      | "govern"
    > {
  /** Null follows the machine. */
  maxRunning: number | null;
  memoryBytes: number | null;
  halfLifeSeconds: number;
  queue: QueueSettings;
  /** The keys as they were given, for a reload to compare. */
  settings: Settings;
  keepLogsSeconds: number;
  keepJobsSeconds: number;
  /** Null for a machine that runs alone. */
  pool: PoolSettings | null;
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
  return configOf(settings);
}

export function configOf(settings: Settings): Config {
  if (settings.govern.length > 0 && !settings.multiUser) throw new InputError("--govern needs --multi-user.");
  const { maxRunning, memory, halfLife, preemptionK, preemptionObjectives, keepLogs, keepJobs, ...same } = settings;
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
    ...rulesOf(settings),
    settings,
    keepLogsSeconds: Math.min(keepLogs, keepJobs),
    keepJobsSeconds: keepJobs,
    pool: poolSettingsOf(settings),
  };
}

function poolSettingsOf({ etcd, etcdPrefix, lostAfter, rebalanceEvery, ...same }: Settings): PoolSettings | null {
  if (!etcd) return null;
  const folder = etcdPrefix.replace(/\/?$/, "/");
  return { ...same, etcd, etcdPrefix: folder, lostAfterSeconds: lostAfter, rebalanceEverySeconds: rebalanceEvery };
}

async function readSettings(path: string): Promise<Settings> {
  const text = readText(path);
  // Every setting may have been commented out.
  if (!/^[ \t]*[^\s#]/m.test(text)) return settingsSchema.parse({});
  const { parseDocument } = await import("../input/document.js");
  const settings = parseDocument(text, sourceNameOf(path), settingsSchema);
  if (isPolicyModule(settings.policy)) settings.policy = resolve(dirname(path), settings.policy);
  for (const key of PATH_KEYS) settings[key] &&= resolve(dirname(path), settings[key]);
  return settings;
}
