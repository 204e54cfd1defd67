import type { Command } from "commander";
import { DEFAULT_BETA, MAX_BETA, MAX_EFFICIENCY, MIN_BETA } from "../../../allocate/problem.js";
import { choosePolicies } from "../../../compare/policy-choice.js";
import { LONGEST_RUN_SECONDS, MOST_WORKLOADS, SHORTEST_RUN_SECONDS } from "../../../compare/scenario-schema.js";
import { type SharingSettings, simulateSharing } from "../../../compare/sharing/fleet.js";
import { sharingCsv, sharingJson, sharingReport, sharingText } from "../../../compare/sharing/output.js";
import { POLICY_NAMES } from "../../../control/policies.js";
import { InputError } from "../../../model/errors.js";
import { clamp } from "../../../model/statistics.js";
import { plural } from "../../../model/text.js";
import { formatDuration } from "../../../model/units.js";
import { durationFlag, integerFlag, listFlag, numberFlag } from "../../flags.js";
import { addCommonFlags, type CommonFlags, runSimulation } from "./common.js";

interface Flags extends CommonFlags {
  hosts: number;
  policy: string;
  against?: string[];
  load: number;
  lifetime: number;
  duration: number;
  beta: number;
  efficiency: number;
}

const MAX_HOSTS = 100_000;
const DEFAULT_HOST_SECONDS = 60_000;
const MAX_LOAD = 20;
const MAX_WORKLOADS = 2_000_000;
/** A host has up to two GPUs, and may by chance get twice its share. */
const MAX_WORKLOADS_A_GPU = MOST_WORKLOADS / 4;

export function define(command: Command): void {
  command
    .option("--hosts <count>", "CPU-GPU hosts, of four sizes", integerFlag(1, MAX_HOSTS), 1000)
    .option("--policy <name>", `one of ${POLICY_NAMES.join(", ")}, or a policy module's path`, "fea")
    .option("--against <list>", "other policies to run on the same work", listFlag)
    .option("--load <number>", "workloads for each GPU at once, on average", numberFlag(0.1, MAX_LOAD), 3)
    .option("--lifetime <time>", "how long a workload stays, on average, in seconds", durationFlag(1), 120)
    .option(
      "--duration <time>",
      "the simulated time, in seconds (default: 30, or less on over 2,000 hosts)",
      durationFlag(1),
    )
    .option("--beta <number>", "how much fairness counts", numberFlag(MIN_BETA, MAX_BETA), DEFAULT_BETA)
    .option("--efficiency <number>", "how much the total of all shares counts", numberFlag(0, MAX_EFFICIENCY), 0);
  addCommonFlags(command, "a row for each host and policy").action(run);
}

function checkFlags({ hosts, load, lifetime, duration }: Flags): void {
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

async function run(given: Omit<Flags, "duration"> & Partial<Flags>): Promise<void> {
  // Hosts are independent samples, so a large fleet needs less time for as steady a mean.
  const flags = { duration: clamp(Math.round(DEFAULT_HOST_SECONDS / given.hosts), 6, 30), ...given };
  checkFlags(flags);
  const { hosts, load, seed, policy, against = [], beta, efficiency } = flags;
  const options = { beta, efficiency };
  const policies = await choosePolicies([...new Set([policy, ...against])], options);
  const times = { lifetimeSeconds: flags.lifetime, durationSeconds: flags.duration };
  const settings: SharingSettings = { hosts, load, ...times, seed, policies, options };
  runSimulation(flags, (onProgress) => {
    const result = simulateSharing({ ...settings, onProgress });
    return {
      json: sharingJson(settings, result),
      text: () => sharingText(settings, result),
      csv: () => sharingCsv(result),
      report: () => sharingReport(settings, result),
    };
  });
}
