import { type Command, Option } from "commander";
import { parseTime } from "../../input/time.js";
import { GPU_NAMES } from "../../model/gpu.js";
import { MAX_NODES, OPEN_MODES, PREEMPT_MODES } from "../../model/job.js";
import { NOTICE_EVENTS } from "../../model/notices.js";
import { MIB, MINUTE_SECONDS, parseDuration, parseSize } from "../../model/units.js";
import type { RequestOptions } from "../../slurm/backend.js";
import { parseArray, parseWarningSignal } from "../../slurm/syntax.js";
import { readChoice, readGpuCount, readGresCount } from "../../slurm/values.js";
import { ownWindowSize } from "../attend/window.js";
import { choicesFlag, flag, integerFlag, numberFlag, orNone } from "../flags.js";

/** What flags, #SBATCH lines and a mix's keys say about a job. */
export interface JobOptions extends RequestOptions {
  /** The job's ceiling is this for each of its tasks, unless `maxCpus` is given. */
  cpusPerTask?: number;
}

export interface JobFlag {
  short?: string;
  /** The value's name in the help. A flag without one is a switch. */
  value?: string;
  /** A flag without help is another name for a flag that has it, kept for Slurm's users. */
  help?: string;
  read(text: string): JobOptions;
}

const positive = numberFlag(0.001, 1e9);

/** Slurm takes a limit of 0 to mean none. */
function limit(parse: (text: string) => number): (text: string) => number | null {
  return orNone((text) => parse(text) || null);
}

const memory = limit((text) => parseSize(text, MIB));

function array(text: string): JobOptions {
  parseArray(text);
  return { array: text };
}

export const JOB_FLAGS = {
  name: { short: "J", value: "name", help: "what to call the job (default: its program)", read: (name) => ({ name }) },
  "job-name": { value: "name", read: (name) => ({ name }) },
  weight: {
    value: "w",
    help: "share relative to your other jobs (default: 1)",
    read: (text) => ({ weight: numberFlag(0.001, 1e6)(text) }),
  },
  gpus: {
    short: "G",
    value: "n",
    help: "GPUs to be given (default: share one, if there is one)",
    read: (text) => ({ gpus: readGpuCount(text) }),
  },
  gres: { value: "gpu:n", read: (text) => ({ gpus: readGresCount(text) }) },
  "gpu-memory": {
    value: "size",
    help: "memory to set aside on each GPU, and not to pass",
    read: (text) => ({ gpuMemoryBytes: memory(text) }),
  },
  "gpu-names": {
    value: "how",
    help: "name its GPUs in CUDA_VISIBLE_DEVICES by uuid or, as vLLM needs, by index",
    read: (text) => ({ gpuNames: readChoice(GPU_NAMES, text) }),
  },
  mem: {
    value: "size",
    help: "memory to set aside, and not to pass (a bare number is MiB)",
    read: (text) => ({ memoryBytes: memory(text) }),
  },
  "max-cpus": {
    value: "n",
    help: "never use more cores than this",
    read: (text) => ({ maxCpus: orNone(numberFlag(0.01, 1e5))(text) }),
  },
  "cpus-per-task": {
    short: "c",
    value: "n",
    read: (text) => ({ cpusPerTask: integerFlag(1, 1e5)(text), maxCpus: undefined }),
  },
  ntasks: {
    short: "n",
    value: "n",
    help: "start the command this many times, each with its rank in SLURM_PROCID",
    read: (text) => ({ ntasks: integerFlag(1, 1e5)(text) }),
  },
  nodes: {
    short: "N",
    value: "n",
    help: "run on this many machines of the pool at once, with the memory, GPUs and cores that it asks for on each",
    read: (text) => ({ nodes: integerFlag(1, MAX_NODES)(text) }),
  },
  exclusive: {
    help: "share its GPUs, or with no GPUs the machine, with no other job",
    read: () => ({ exclusive: true }),
  },
  image: {
    value: "ref",
    help: "run it in this container image, with Podman or Apptainer",
    read: (image) => ({ image }),
  },
  frames: { help: "count and pace the frames of a GLX, EGL or Vulkan program", read: () => ({ frames: true }) },
  profiling: {
    help: "leave CUPTI to a profiler; the job's GPU time is not metered",
    read: () => ({ profiling: true }),
  },
  pty: {
    help: "give the job a terminal, which `fairwarp attach` joins",
    read: () => ({ pty: true, windowSize: ownWindowSize() }),
  },
  "target-rate": {
    value: "r",
    help: "a promised floor, in frames or units a second",
    read: (text) => ({ targetRate: orNone(positive)(text) }),
  },
  "max-rate": {
    value: "r",
    help: "a ceiling, in frames or units a second",
    read: (text) => ({ maxRate: orNone(positive)(text) }),
  },
  priority: {
    value: "n",
    help: "higher starts first and may preempt (default: 0)",
    read: (text) => ({ priority: integerFlag(-1e6, 1e6)(text) }),
  },
  preempt: {
    value: "how",
    help: "suspend (default), requeue, cancel or never",
    read: (text) => ({ preempt: readChoice(PREEMPT_MODES, text) }),
  },
  requeue: { help: "restartable: the same as --preempt requeue", read: () => ({ preempt: "requeue" }) },
  time: {
    short: "t",
    value: "duration",
    help: "time limit, not counting pauses (a bare number is minutes)",
    read: (text) => ({ timeLimitSeconds: limit((time) => parseDuration(time, MINUTE_SECONDS))(text) }),
  },
  grace: {
    value: "duration",
    help: "time from TERM or the warning to KILL (default: 10s)",
    read: (text) => ({ graceSeconds: parseDuration(text, 1) }),
  },
  signal: {
    value: "USR1@60",
    help: "warn with this signal before the time limit or a requeue",
    read: (text) => ({ signal: parseWarningSignal(text) }),
  },
  begin: {
    short: "b",
    value: "time",
    help: "start no earlier than this",
    read: (text) => ({ beginAt: new Date(parseTime(text, Date.now(), { prefer: "future" })).toISOString() }),
  },
  hold: { help: "keep it in the queue until it is resumed", read: () => ({ hold: true }) },
  array: { short: "a", value: "0-15%4", help: "one task for each index; %N runs N at a time", read: array },
  dependency: { short: "d", value: "afterok:id", help: "wait for other jobs", read: (dependency) => ({ dependency }) },
  retries: {
    value: "n",
    help: "run it again this often if it fails",
    read: (text) => ({ retries: integerFlag(0, 100)(text) }),
  },
  reservation: { value: "id", help: "run inside this reservation", read: (reservation) => ({ reservation }) },
  project: { value: "name", help: "count towards this project's share and limits", read: (project) => ({ project }) },
  notify: {
    value: "events",
    help: `be told of these: ${NOTICE_EVENTS.join(", ")}, or all`,
    read: (text) => ({ notify: choicesFlag(NOTICE_EVENTS)(text) }),
  },
  "notify-address": {
    value: "address",
    help: "where to be told, if the site's command takes an address",
    read: (notifyAddress) => ({ notifyAddress }),
  },
  node: { value: "name", help: "run on this machine only", read: (requestedNode) => ({ requestedNode }) },
  output: {
    short: "o",
    value: "file",
    help: "write output here, not to the log (%j, %A, %a, %x)",
    read: (output) => ({ output }),
  },
  error: { short: "e", value: "file", help: "write standard error here", read: (error) => ({ error }) },
  "open-mode": {
    value: "how",
    help: "append to those files or truncate them (default: truncate on the first run only)",
    read: (text) => ({ openMode: readChoice(OPEN_MODES, text) }),
  },
  chdir: { short: "D", value: "folder", help: "run in this folder", read: (chdir) => ({ chdir }) },
  export: {
    value: "vars",
    help: "ALL (default), NONE, or a list of NAME and NAME=VALUE",
    read: (text) => ({ export: text }),
  },
} satisfies Record<string, JobFlag>;

export type JobFlagName = keyof typeof JOB_FLAGS;
export const JOB_FLAG_NAMES: JobFlagName[] = Object.keys(JOB_FLAGS) as JobFlagName[];

/** Adds the named flags to a command. The result fills as the command line is parsed. */
export function addJobFlags(command: Command, names: readonly JobFlagName[]): JobOptions {
  const options: JobOptions = {};
  for (const name of names) {
    const { short, value, help, read }: JobFlag = JOB_FLAGS[name];
    const option = new Option(`${short ? `-${short}, ` : ""}--${name}${value ? ` <${value}>` : ""}`, help);
    command.addOption(option.hideHelp(!help).argParser(flag((text) => Object.assign(options, read(text)))));
  }
  return options;
}
