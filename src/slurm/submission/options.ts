// The one table of the options of sbatch, srun and salloc, for #SBATCH lines, variables and command lines alike.
import { readFileSync } from "node:fs";
import { InputError, messageOf } from "../../model/errors.js";
import { OPEN_MODES } from "../../model/job.js";
import { RESOURCE_LIMITS } from "../../model/resource-limits.js";
import { MIB, parseSize } from "../../model/units.js";
import type { RequestOptions } from "../backend.js";
import { COMMON_OPTIONS, type OptionSpec } from "../getopt.js";
import { readGpuBinding } from "../gpu-binding.js";
import { expandHostlist } from "../hostlist.js";
import { CLUSTER_NAME } from "../site.js";
import { parseWarningSignal } from "../syntax.js";
import {
  meansNoLimit,
  readChoice,
  readGpuCount,
  readGresCount,
  readInteger,
  readMoment,
  readTimeLimit,
} from "../values.js";
import { readMailTypes } from "./mail.js";

export type Submitter = "sbatch" | "srun" | "salloc";

/** What only a step makes use of. */
export interface StepOptions {
  input?: string;
  label?: boolean;
  unbuffered?: boolean;
  pty?: boolean;
  killOnBadExit?: boolean;
  /** How long the other tasks may run on after the first has exited. */
  waitSeconds?: number;
  overlap?: boolean;
  overcommit?: boolean;
  multiProgram?: boolean;
  preserveEnvironment?: boolean;
  quiet?: boolean;
  gpuBinding?: string;
}

/** What the options ask for, before the totals are worked out. A `memoryBytes` of 0 is all of the machine's. */
export interface Asked extends RequestOptions, StepOptions {
  /** Some options are handed on to the job in a variable, as they were typed. */
  [variable: `SLURM_${string}`]: string;

  partition?: string;
  account?: string;
  qos?: string;
  comment?: string;
  wckey?: string;
  constraint?: string;
  nice?: number;
  requeue?: boolean;

  nodes?: number;
  /** The place among the job's machines at which a step begins. */
  relative?: number;
  /** `gpus` is for all the machines together, and not for each. */
  gpusInAll?: boolean;
  nodeList?: string[];
  excluded?: string[];
  tasksPerNode?: number;
  tasksPerGpu?: number;
  cpusPerTask?: number;
  cpusPerGpu?: number;
  minCpus?: number;
  gpusPerTask?: number;
  memoryPerCpuBytes?: number | null;
  memoryPerGpuBytes?: number | null;
  /** What --gres names besides GPUs. */
  otherResources?: string;

  leastTimeSeconds?: number | null;
  exportFile?: string;
  getsLoginVariables?: boolean;
  /** The resource limits that are passed on, where that is not all of them. */
  propagated?: string[];

  wrap?: string;
  parsable?: boolean;
  clusters?: string;
  waitsForEnd?: boolean;
  testOnly?: boolean;
  jobId?: string;
  immediateSeconds?: number;
  mpi?: string;
  noShell?: boolean;
}

export interface JobOption extends OptionSpec {
  /** By default all three commands take it. */
  of?: readonly Submitter[];
  /** The variables that stand for it: one name after SBATCH_, SLURM_ or SALLOC_, or a list of whole names. */
  variable?: string | readonly string[];
  /** An option with neither this nor `refusal` changes nothing on one machine. */
  read?(text: string): Asked;
  /** Why it cannot be honoured, for an option that would change what runs. */
  refusal?: string;
}

const MAX_COUNT = 1e5;
const MAX_LABEL_LENGTH = 1024;
const MAX_ADDRESS_LENGTH = 200;
const GPU_RESOURCE = /^(gres[:/])?gpu/i;
const MAX_PRIORITY = 1e6;

const SBATCH = ["sbatch"] as const;
const SRUN = ["srun"] as const;
const SALLOC = ["salloc"] as const;
const SBATCH_SRUN = ["sbatch", "srun"] as const;
const SRUN_SALLOC = ["srun", "salloc"] as const;

type Rest = Omit<JobOption, "read" | "value">;

function field<Key extends keyof Asked>(key: Key, read: (text: string) => Asked[Key], rest: Rest = {}): JobOption {
  return { ...rest, value: "required", read: (text) => ({ [key]: read(text) }) as Asked };
}

function flag(asked: Asked, rest: Rest = {}): JobOption {
  return { ...rest, read: () => asked };
}

function harmless(value: OptionSpec["value"], rest: Rest, names: string): Record<string, JobOption> {
  return Object.fromEntries(names.split(/\s+/).map((name) => [name, { ...rest, value }]));
}

function refused(refusal: string, value: OptionSpec["value"], rest: Rest = {}): JobOption {
  return { ...rest, value, refusal };
}

function label(text: string, maxLength: number = MAX_LABEL_LENGTH): string | undefined {
  if (text.length > maxLength) throw new InputError(`Give at most ${maxLength} characters.`);
  return text || undefined;
}

const asIs = (text: string): string => text;
const count = (text: string): number => readInteger(text, 1, MAX_COUNT);
const seconds = (text: string): number => readInteger(text, 0, 1e6);
const size = (text: string): number | null => (meansNoLimit(text) ? null : parseSize(text, MIB));

/** The least of `2`, `1-4` or `2,4`. */
function nodeCount(text: string): number {
  return text.split(/[-,]/).map(count)[0]!;
}

function gres(text: string): Asked {
  const resources = text.split(",").filter((resource) => !/^(none)?$/i.test(resource));
  const gpus = resources.filter((resource) => GPU_RESOURCE.test(resource));
  const others = resources.filter((resource) => !GPU_RESOURCE.test(resource));
  return {
    ...(gpus.length > 0 ? { gpus: readGresCount(gpus.join()), gpusInAll: false } : {}),
    ...(others.length > 0 ? { otherResources: others.join() } : {}),
  };
}

/** A name with a slash in it is that of a file which holds the list. */
function hosts(text: string): string[] {
  return text.includes("/") ? hostsIn(text) : expandHostlist(text);
}

function hostsIn(path: string): string[] {
  try {
    return [...new Set(expandHostlist(readFileSync(path, "utf8").replace(/#.*/g, "")))];
  } catch (error) {
    throw new InputError(messageOf(error));
  }
}

function gpuBinding(text: string): string {
  readGpuBinding(text);
  return text;
}

function propagated(text: string): Asked {
  const names = (text || "all").split(",");
  return { propagated: names.map((name) => readChoice(["all", "none", ...RESOURCE_LIMITS], name)) };
}

/** Also hands the value on to the job, in a variable. */
function handedOn(name: `SLURM_${string}`, option: JobOption = { value: "required" }): JobOption {
  return { ...option, read: (text) => ({ ...option.read?.(text), [name]: text }) };
}

function clusters(text: string): string {
  if (text.split(",").some((name) => name === "all" || name === CLUSTER_NAME)) return CLUSTER_NAME;
  throw new InputError(`The only cluster is ${CLUSTER_NAME}.`);
}

function exclusive(text: string): Asked {
  if (text !== "") readChoice(["user", "mcs", "topo", "exclusive"], text);
  return { exclusive: true };
}

const NO_BURST_BUFFERS = "There are no burst buffers.";
const NO_PROLOG: JobOption = {
  value: "required",
  of: SRUN,
  read(text: string): Asked {
    if (text === "none") return {};
    throw new InputError("Only `none` is taken. Run the program from the script instead.");
  },
};
const OWN_USER_ONLY = "A job runs as the user who submits it.";

const JOB_OPTIONS: Record<string, JobOption> = {
  ...COMMON_OPTIONS,
  help: { short: "h" },
  quiet: flag({ quiet: true }, { short: "Q" }),

  "job-name": field("name", asIs, { short: "J", variable: ["SBATCH_JOB_NAME", "SALLOC_JOB_NAME"] }),
  partition: field("partition", label, { short: "p", variable: "PARTITION" }),
  account: field("account", label, { short: "A", variable: "ACCOUNT" }),
  qos: field("qos", label, { short: "q", variable: "QOS" }),
  comment: field("comment", label),
  wckey: field("wckey", label, { variable: "WCKEY" }),
  constraint: field("constraint", label, { short: "C", variable: "CONSTRAINT" }),
  clusters: field("clusters", clusters, { short: "M", aliases: ["cluster"] }),
  nice: { value: "optional", read: (text) => ({ nice: readInteger(text || "100", -2147483645, 2147483645) }) },
  priority: field("priority", (text) =>
    /^top$/i.test(text) ? MAX_PRIORITY : readInteger(text, -MAX_PRIORITY, MAX_PRIORITY),
  ),

  nodes: field("nodes", nodeCount, { short: "N" }),
  nodelist: field("nodeList", hosts, { short: "w" }),
  nodefile: field("nodeList", hostsIn, { short: "F" }),
  exclude: field("excluded", hosts, { short: "x" }),
  ntasks: field("ntasks", count, { short: "n", aliases: ["tasks"] }),
  "ntasks-per-node": field("tasksPerNode", count, { aliases: ["tasks-per-node"] }),
  "ntasks-per-gpu": handedOn(
    "SLURM_NTASKS_PER_GPU",
    field("tasksPerGpu", count, { variable: ["SLURM_NTASKS_PER_GPU"] }),
  ),
  "ntasks-per-core": handedOn("SLURM_NTASKS_PER_CORE"),
  "ntasks-per-socket": handedOn("SLURM_NTASKS_PER_SOCKET"),
  "threads-per-core": handedOn("SLURM_THREADS_PER_CORE"),
  "cpus-per-task": field("cpusPerTask", count, { short: "c", variable: ["SRUN_CPUS_PER_TASK"] }),
  "cpus-per-gpu": handedOn("SLURM_CPUS_PER_GPU", field("cpusPerGpu", count, { variable: "CPUS_PER_GPU" })),
  mincpus: field("minCpus", count),
  overcommit: flag({ overcommit: true, SLURM_OVERCOMMIT: "1" }, { short: "O", variable: "OVERCOMMIT" }),
  exclusive: { value: "optional", variable: "EXCLUSIVE", read: exclusive },
  mem: field("memoryBytes", size, { variable: "MEM_PER_NODE" }),
  "mem-per-cpu": field("memoryPerCpuBytes", size, { variable: "MEM_PER_CPU" }),
  "mem-per-gpu": field("memoryPerGpuBytes", size, { variable: "MEM_PER_GPU" }),
  gres: { value: "required", variable: "GRES", read: gres },
  gpus: {
    short: "G",
    value: "required",
    variable: "GPUS",
    read: (text) => ({ gpus: readGpuCount(text), gpusInAll: true }),
  },
  "gpus-per-node": handedOn("SLURM_GPUS_PER_NODE", {
    value: "required",
    variable: "GPUS_PER_NODE",
    read: (text) => ({ gpus: readGpuCount(text), gpusInAll: false }),
  }),
  "gpus-per-socket": handedOn("SLURM_GPUS_PER_SOCKET", field("gpus", readGpuCount)),
  "gpu-bind": handedOn("SLURM_GPU_BIND", field("gpuBinding", gpuBinding, { variable: "GPU_BIND" })),
  "gpus-per-task": field("gpusPerTask", readGpuCount, { variable: "GPUS_PER_TASK" }),

  time: field("timeLimitSeconds", readTimeLimit, { short: "t", variable: "TIMELIMIT" }),
  "time-min": field("leastTimeSeconds", readTimeLimit),
  signal: field("signal", parseWarningSignal, { variable: "SIGNAL" }),
  begin: field("beginAt", (text) => new Date(readMoment(text, Date.now(), { prefer: "future" })).toISOString(), {
    short: "b",
  }),
  dependency: field("dependency", (text) => (/^(0|none)?$/i.test(text) ? undefined : text), { short: "d" }),
  hold: flag({ hold: true }, { short: "H" }),
  reservation: field("reservation", label, { variable: "RESERVATION" }),
  array: field("array", asIs, { short: "a", of: SBATCH, variable: "ARRAY_INX" }),
  requeue: flag({ requeue: true }, { of: SBATCH, variable: "REQUEUE" }),
  "no-requeue": flag({ requeue: false }, { of: SBATCH, variable: "NO_REQUEUE" }),
  "test-only": flag({ testOnly: true }, { of: SBATCH_SRUN }),

  chdir: field("chdir", asIs, { short: "D", aliases: ["workdir"] }),
  export: field("export", asIs, { of: SBATCH_SRUN, variable: ["SBATCH_EXPORT", "SRUN_EXPORT_ENV"] }),
  "export-file": field("exportFile", asIs, { of: SBATCH }),
  "get-user-env": {
    value: "optional",
    of: ["sbatch", "salloc"],
    variable: "GET_USER_ENV",
    read: () => ({ getsLoginVariables: true }),
  },
  propagate: { value: "optional", of: SBATCH_SRUN, read: propagated },
  input: field("input", asIs, { short: "i", of: SBATCH_SRUN, variable: ["SBATCH_INPUT", "SLURM_STDINMODE"] }),
  output: field("output", asIs, { short: "o", of: SBATCH_SRUN, variable: ["SBATCH_OUTPUT", "SLURM_STDOUTMODE"] }),
  error: field("error", asIs, { short: "e", of: SBATCH_SRUN, variable: ["SBATCH_ERROR", "SLURM_STDERRMODE"] }),
  "open-mode": field("openMode", (text) => readChoice(OPEN_MODES, text), { of: SBATCH_SRUN, variable: "OPEN_MODE" }),

  wrap: field("wrap", asIs, { of: SBATCH }),
  parsable: flag({ parsable: true }, { of: SBATCH }),
  wait: flag({ waitsForEnd: true }, { short: "W", of: SBATCH, variable: "WAIT" }),

  jobid: field("jobId", asIs, { of: SRUN }),
  label: flag({ label: true }, { short: "l", of: SRUN, variable: "LABELIO" }),
  unbuffered: flag({ unbuffered: true }, { short: "u", of: SRUN, variable: "UNBUFFEREDIO" }),
  pty: flag({ pty: true }, { of: SRUN }),
  overlap: flag({ overlap: true }, { of: SRUN, variable: "OVERLAP" }),
  "multi-prog": flag({ multiProgram: true }, { of: SRUN }),
  "preserve-env": flag({ preserveEnvironment: true }, { short: "E", of: SRUN }),
  mpi: field("mpi", asIs, { of: SRUN, variable: "MPI_TYPE" }),
  "kill-on-bad-exit": {
    short: "K",
    value: "optional",
    of: SRUN,
    variable: "KILL_BAD_EXIT",
    read: (text) => ({ killOnBadExit: text !== "0" }),
  },
  immediate: {
    short: "I",
    value: "optional",
    of: SRUN_SALLOC,
    read: (text) => ({ immediateSeconds: seconds(text || "1") }),
  },
  "no-shell": flag({ noShell: true }, { of: SALLOC }),

  "mail-type": field("notify", readMailTypes),
  "mail-user": field("notifyAddress", (text) => label(text, MAX_ADDRESS_LENGTH)),

  ...harmless(
    "required",
    {},
    `acctg-freq cluster-constraint cores-per-socket cpu-freq delay-boot gpu-freq gres-flags hint mcs-label mem-bind
     network power prefer profile sockets-per-node switches thread-spec tmp wait-all-nodes`,
  ),
  ...harmless(undefined, {}, "contiguous spread-job use-min-nodes"),
  ...harmless("required", { of: SBATCH }, "batch kill-on-invalid-dep"),
  ...harmless("required", { of: SRUN }, "accel-bind bcast-exclude msg-timeout slurmd-debug"),
  ...harmless("optional", { of: SRUN }, "bcast compress resv-ports send-libs"),
  ...harmless(undefined, { of: SRUN }, "exact quit-on-interrupt"),
  ...harmless(undefined, { of: SALLOC }, "bell no-bell"),
  "ignore-pbs": { of: SBATCH },
  "core-spec": { short: "S", value: "required" },
  distribution: { short: "m", value: "required" },
  "extra-node-info": { short: "B", value: "required" },
  "no-kill": { short: "k", value: "optional" },
  oversubscribe: { short: "s" },
  "cpu-bind": { value: "required", aliases: ["cpu_bind"] },
  "disable-status": { short: "X", of: SRUN },
  relative: field("relative", (text) => readInteger(text, 0, MAX_COUNT), { short: "r", of: SRUN }),
  threads: { short: "T", value: "required", of: SRUN },
  "kill-command": { short: "K", value: "optional", of: SALLOC },
  // A job runs on the submitter's machine and keeps DISPLAY, so there is nothing to forward.
  x11: { value: "optional", of: SRUN_SALLOC },

  bb: refused(NO_BURST_BUFFERS, "required"),
  bbf: refused(NO_BURST_BUFFERS, "required"),
  container: refused("OCI bundles are not run.", "required"),
  deadline: refused("A job has a time limit, and no deadline.", "required"),
  gid: refused(OWN_USER_ONLY, "required"),
  uid: refused(OWN_USER_ONLY, "required"),
  licenses: refused("Licenses are not counted.", "required", { short: "L" }),
  reboot: refused("Machines are never rebooted.", undefined),
  "het-group": refused("There are no heterogeneous jobs.", "required", { of: SRUN }),
  "no-allocate": refused("Every step runs in a job.", undefined, { short: "Z", of: SRUN }),
  prolog: NO_PROLOG,
  epilog: NO_PROLOG,
  "task-prolog": NO_PROLOG,
  "task-epilog": NO_PROLOG,
};

export function optionsOf(command: Submitter): Record<string, JobOption> {
  const taken = Object.entries(JOB_OPTIONS).filter(([, { of }]) => of?.includes(command) ?? true);
  // This is the one name that two of the commands give different meanings.
  if (command === "srun") taken.push(["wait", field("waitSeconds", seconds, { short: "W", variable: "WAIT" })]);
  return Object.fromEntries(taken);
}

const MEMORY_KEYS = ["memoryBytes", "memoryPerCpuBytes", "memoryPerGpuBytes"] as const;

export function memoryOptionCount(asked: Asked): number {
  return MEMORY_KEYS.filter((key) => asked[key] !== undefined).length;
}

/** Adds what one option asks for. Scripts give --mail-type on a line for each event, so those add up. */
export function addTo(asked: Asked, more: Asked): void {
  const notify = more.notify?.length ? [...new Set([...(asked.notify ?? []), ...more.notify])] : more.notify;
  Object.assign(asked, more, notify && { notify });
}

export function variablesOf(asked: Asked): Record<string, string> {
  const variables = Object.fromEntries(Object.entries(asked).filter(([name]) => name.startsWith("SLURM_")));
  const { memoryPerGpuBytes } = asked;
  return { ...variables, ...(memoryPerGpuBytes && { SLURM_MEM_PER_GPU: String(Math.ceil(memoryPerGpuBytes / MIB)) }) };
}

/** Later sources win. The three ways to ask for memory count as one option. */
export function overlay(...sources: Asked[]): Asked {
  const merged: Asked = {};
  for (const source of sources) {
    if (memoryOptionCount(source) > 0) for (const key of MEMORY_KEYS) delete merged[key];
    addTo(merged, source);
  }
  return merged;
}
