// `simulate sharing`, for the command and the library.
import { DEFAULT_BETA } from "../../allocate/problem.js";
import type { CustomPolicyFactory } from "../../control/policy.js";
import { InputError } from "../../model/errors.js";
import { clamp } from "../../model/statistics.js";
import { plural } from "../../model/text.js";
import { formatDuration } from "../../model/units.js";
import type { Observer, Outputs } from "../../sim/outputs.js";
import { choosePolicies } from "../policy-choice.js";
import { LONGEST_RUN_SECONDS, MOST_WORKLOADS, SHORTEST_RUN_SECONDS } from "../scenario-schema.js";
import { type SharingSettings, simulateSharing } from "./fleet.js";
import { type SharingJson, sharingCsv, sharingJson, sharingReport, sharingText } from "./output.js";

export const USUAL_SHARING = { hosts: 1000, policy: "fea", load: 3, lifetime: 120 } as const;
export const MAX_HOSTS: number = 100_000;
export const MAX_LOAD: number = 20;
const DEFAULT_HOST_SECONDS = 60_000;
const MAX_WORKLOADS = 2_000_000;
/** A host has up to two GPUs, and may by chance get twice its share. */
const MAX_WORKLOADS_A_GPU = MOST_WORKLOADS / 4;

/** The flags of `simulate sharing`, with times in seconds. */
export interface SharingOptions {
  hosts?: number;
  /** A built-in name, the path of a policy module, or what such a module would export. */
  policy?: string | CustomPolicyFactory;
  against?: ReadonlyArray<string | CustomPolicyFactory>;
  load?: number;
  lifetime?: number;
  duration?: number;
  beta?: number;
  efficiency?: number;
  seed?: number;
}

function checkSize(hosts: number, load: number, lifetime: number, duration: number): void {
  const [shortest, longest] = [SHORTEST_RUN_SECONDS, LONGEST_RUN_SECONDS].map(formatDuration);
  if (duration < SHORTEST_RUN_SECONDS || duration > LONGEST_RUN_SECONDS) {
    throw new InputError(`Give a --duration from ${shortest} to ${longest}.`);
  }
  if (lifetime < SHORTEST_RUN_SECONDS) throw new InputError(`Give a --lifetime of at least ${shortest}.`);
  const workloadsAGpu = load * (1 + duration / lifetime);
  const limit = Math.min(MAX_WORKLOADS_A_GPU, MAX_WORKLOADS / hosts);
  if (workloadsAGpu > limit) {
    throw new InputError(
      `Each GPU would run about ${plural(Math.ceil(workloadsAGpu), "workload")}, and the limit for ` +
        `${plural(hosts, "host")} is ${Math.floor(limit)}. Lower --load or --duration, or raise --lifetime.`,
    );
  }
}

export async function runSharing(given: SharingOptions, { onProgress }: Observer): Promise<Outputs<SharingJson>> {
  const { hosts = USUAL_SHARING.hosts, load = USUAL_SHARING.load, lifetime = USUAL_SHARING.lifetime, seed = 1 } = given;
  // Hosts are independent samples, so a large fleet needs less time for as steady a mean.
  const { duration = clamp(Math.round(DEFAULT_HOST_SECONDS / hosts), 6, 30) } = given;
  checkSize(hosts, load, lifetime, duration);
  const { policy = USUAL_SHARING.policy, against = [], beta = DEFAULT_BETA, efficiency = 0 } = given;
  const options = { beta, efficiency };
  const policies = await choosePolicies([...new Set([policy, ...against])], options);
  const times = { lifetimeSeconds: lifetime, durationSeconds: duration };
  const settings: SharingSettings = { hosts, load, ...times, seed, policies, options };
  const result = simulateSharing({ ...settings, onProgress });
  return {
    json: sharingJson(settings, result),
    text: () => sharingText(settings, result),
    csv: () => sharingCsv(result),
    report: () => sharingReport(settings, result),
  };
}
