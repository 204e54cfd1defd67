import { type Command, Option } from "commander";
import { parseTime } from "../../input/time.js";
import { InputError } from "../../model/errors.js";
import { GPU_NAMES } from "../../model/gpu.js";
import { type JobRequest, OPEN_MODES, PREEMPT_MODES } from "../../model/job.js";
import { NOTICE_EVENTS } from "../../model/notices.js";
import { parseArray, parseWarningSignal } from "../../model/slurm-syntax.js";
import { sumOf } from "../../model/statistics.js";
import { quoted } from "../../model/text.js";
import { MIB, MINUTE_SECONDS, parseDuration, parseSize } from "../../model/units.js";
import { ownWindowSize } from "../attend/window.js";
import { choicesFlag, flag, integerFlag, numberFlag, orNone } from "../flags.js";

/** What flags, #SBATCH lines and a mix's keys say about a job. */
export interface JobOptions extends Partial<Omit<JobRequest, "command" | "cwd">> {
  chdir?: string;
  /** As sbatch's: ALL, NONE or a list of NAME and NAME=VALUE. */
  export?: string;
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

function gpuCount(text: string): number {
  // Slurm allows a type before the count, and a list of types, as in a100:2,v100:1.
  const count = integerFlag(0, 64);
  const items = text.includes(":") ? text.split(",") : [text];
  return count(String(sumOf(items, (item) => count(item.slice(item.lastIndexOf(":") + 1)))));
}

function gresCount(text: string): number {
  const items = text.split(",").map((item) => {
    const match = /^(?:gres[:/])?gpu(?::\d*[^\d:][^:]*)?(?::(\d+))?$/i.exec(item.trim());
    if (!match) throw new InputError(`${quoted(item)} is not a GPU request. Write it as gpu:2.`);
    return `gpu:${match[1] ?? 1}`;
  });
  return gpuCount(items.join());
}

function oneOf<Mode extends string>(modes: readonly Mode[], text: string): Mode {
  const mode = modes.find((known) => known === text.trim().toLowerCase());
  if (!mode) throw new InputError(`Give one of ${modes.join(", ")}.`);
  return mode;
}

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
    read: (text) => ({ gpus: gpuCount(text) }),
  },
  gres: { value: "gpu:n", read: (text) => ({ gpus: gresCount(text) }) },
  "gpu-memory": {
    value: "size",
    help: "memory to set aside on each GPU, and not to pass",
    read: (text) => ({ gpuMemoryBytes: memory(text) }),
  },
  "gpu-names": {
    value: "how",
    help: "name its GPUs in CUDA_VISIBLE_DEVICES by uuid or, as vLLM needs, by index",
    read: (text) => ({ gpuNames: oneOf(GPU_NAMES, text) }),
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
  "cpus-per-task": { short: "c", value: "n", read: (text) => ({ maxCpus: integerFlag(1, 1e5)(text) }) },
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
    read: (text) => ({ preempt: oneOf(PREEMPT_MODES, text) }),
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
    read: (text) => ({ openMode: oneOf(OPEN_MODES, text) }),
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
