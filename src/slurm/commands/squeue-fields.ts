import type { Job } from "../../model/job.js";
import { field, type ListingField } from "../format/listing.js";
import { formatMemory, formatMoment, formatShortClock, type MemoryUnits } from "../format/values.js";
import { formatHostlist } from "../hostlist.js";
import {
  accountOf,
  arrayNumberOf,
  commandOf,
  cpusOf,
  currentRunOf,
  eligibleAtOf,
  formatDependency,
  formatIndexes,
  formatJobId,
  formatResources,
  isBatch,
  type ListedJob,
  mayRequeue,
  minCpusOf,
  type NamedStep,
  outputFileOf,
  partitionOf,
  priorityOf,
  qosOf,
  reasonOf,
  resourcesOf,
  STATE_CODES,
  stateOf,
  statusOfJob,
  timesOf,
} from "../job-view.js";
import { describeUser } from "../lookup.js";
import { CLUSTER_NAME } from "../site.js";

const NULL = "(null)";
const NOT_AVAILABLE = "N/A";
const HIGHEST_PRIORITY = 2 ** 32 - 1;

export interface ListedStep extends ListedJob {
  step: NamedStep;
}

type Value = string | number;

function ofJob(
  keys: string,
  header: string,
  value: (job: Job) => Value,
  sortKey?: (job: Job) => Value,
): ListingField<ListedJob> {
  return field<ListedJob>(keys, header, ({ job }) => value(job), sortKey && (({ job }): Value => sortKey(job)));
}

/** Times sort in order, with those that are unknown last. */
function moment(keys: string, header: string, time: (job: Job) => string | null): ListingField<ListedJob> {
  return ofJob(
    keys,
    header,
    (job) => formatMoment(time(job), NOT_AVAILABLE),
    (job) => time(job) ?? "~",
  );
}

function duration(keys: string, header: string, seconds: (job: Job) => number | null): ListingField<ListedJob> {
  const format = (job: Job): string => (seconds(job) === null ? "UNLIMITED" : formatShortClock(seconds(job)!));
  return { ...ofJob(keys, header, format, (job) => seconds(job) ?? Infinity), neverCut: true };
}

function nodeListOf(job: Job): string {
  return formatHostlist(currentRunOf(job)?.nodeList ?? []);
}

function nodeOrReasonOf(job: Job): string {
  const showsReason = ["PENDING", "TIMEOUT", "OUT_OF_MEMORY", "FAILED"].includes(stateOf(job));
  return showsReason ? `(${reasonOf(job)})` : nodeListOf(job);
}

/** As waitpid gives it. */
function rawStatusOf(job: Job): number {
  const { code, signal } = statusOfJob(job, currentRunOf(job));
  return code * 256 + signal;
}

function pendingSecondsOf(job: Job): number {
  const startedAt = currentRunOf(job)?.startedAt ?? job.endedAt;
  return Math.floor(((startedAt ? Date.parse(startedAt) : Date.now()) - Date.parse(job.submittedAt)) / 1000);
}

const SHARED_WITH_STEPS: ListingField<ListedJob>[] = [
  ofJob("%P partition", "PARTITION", partitionOf),
  ofJob("%u username", "USER", (job) => job.user),
  ofJob("%U userid", "UID", (job) => Number(describeUser(job.user, "uid") ?? -1)),
  ofJob("%D numnodes", "NODES", (job) => job.nodes),
  ofJob("%N nodelist nodes", "NODELIST", nodeListOf),
  ofJob("%F arrayjobid", "ARRAY_JOB_ID", arrayNumberOf),
  field("%K arraytaskid", "ARRAY_TASK_ID", (entry) => formatIndexes(entry) || NOT_AVAILABLE),
  field("cluster", "CLUSTER", CLUSTER_NAME),
];

/** What has the same value for every job here. */
const FIXED: ReadonlyArray<[keys: string, header: string, value: Value]> = [
  ["%d mintmpdisk", "MIN_TMP_DISK", 0],
  ["%H sockets", "SOCKETS_PER_NODE", "*"],
  ["%I cores", "CORES_PER_SOCKET", "*"],
  ["%J threads", "THREADS_PER_CORE", "*"],
  ["%O contiguous", "CONTIGUOUS", 0],
  ["%s selectjobinfo", "", ""],
  ["%W licenses", "LICENSES", NULL],
  ["%x excnodes", "EXC_NODES", ""],
  ["%X corespec", "CORE_SPEC", NOT_AVAILABLE],
  ["%Y schednodes", "SCHEDNODES", NULL],
  ["%z sct", "S:C:T", "*:*:*"],
  ["admin_comment", "ADMIN_COMMENT", NULL],
  ["allocnodes", "ALLOC_NODES", "localhost"],
  ["allocsid", "ALLOC_SID", 0],
  ["associd", "ASSOC_ID", 0],
  ["boardspernode", "BOARDS_PER_NODE", 0],
  ["burstbuffer", "BURST_BUFFER", NULL],
  ["burstbufferstate", "BURST_BUFFER_STATE", NULL],
  ["clusterfeature", "CLUSTER_FEATURES", NULL],
  ["container", "CONTAINER", NULL],
  ["deadline", "DEADLINE", NOT_AVAILABLE],
  ["delayboot", "DELAY_BOOT", "00:00:00"],
  ["derivedec", "DERIVED_EC", 0],
  ["hetjobid", "HET_JOB_ID", NOT_AVAILABLE],
  ["hetjobidset", "HET_JOB_ID_SET", NOT_AVAILABLE],
  ["hetjoboffset", "HET_JOB_OFFSET", NOT_AVAILABLE],
  ["lastschedeval", "LAST_SCHED_EVAL", NOT_AVAILABLE],
  ["maxnodes", "MAX_NODES", 1],
  ["mcslabel", "MCSLABEL", NULL],
  ["mintime", "TIME_MIN", "0:00"],
  ["network", "NETWORK", NULL],
  ["ntperboard", "NTASKS_PER_BOARD", 0],
  ["ntpercore", "NTASKS_PER_CORE", NOT_AVAILABLE],
  ["ntpersocket", "NTASKS_PER_SOCKET", NOT_AVAILABLE],
  ["origin", "ORIGIN", NOT_AVAILABLE],
  ["originraw", "ORIGIN_RAW", NOT_AVAILABLE],
  ["preempttime", "PREEMPT_TIME", NOT_AVAILABLE],
  ["prefer", "PREFER", NULL],
  ["profile", "PROFILE", "NotSet"],
  ["reboot", "REBOOT", 0],
  ["reqswitch", "REQ_SWITCH", 0],
  ["resizetime", "RESIZE_TIME", NOT_AVAILABLE],
  ["siblingsactive", "ACTIVE_SIBLINGS", NOT_AVAILABLE],
  ["siblingsactiveraw", "ACTIVE_SIBLINGS_RAW", NOT_AVAILABLE],
  ["siblingsviable", "VIABLE_SIBLINGS", NOT_AVAILABLE],
  ["siblingsviableraw", "VIABLE_SIBLINGS_RAW", NOT_AVAILABLE],
  ["sperboard", "SOCKETS_PER_BOARD", 0],
  ["stdin", "STDIN", "/dev/null"],
  ["system_comment", "SYSTEM_COMMENT", NULL],
  ["wait4switch", "WAIT4SWITCH", 0],
  ["cpus-per-tres", "CPUS_PER_TRES", NOT_AVAILABLE],
  ["mem-per-tres", "MEM_PER_TRES", NOT_AVAILABLE],
  ["tres-bind", "TRES_BIND", NOT_AVAILABLE],
  ["tres-freq", "TRES_FREQ", NOT_AVAILABLE],
  ["tres-per-job", "TRES_PER_JOB", NOT_AVAILABLE],
  ["tres-per-socket", "TRES_PER_SOCKET", NOT_AVAILABLE],
];

export function jobFields(units: MemoryUnits | undefined): ListingField<ListedJob>[] {
  const gres = (count: number | null | undefined): string => (count ? `gres:gpu:${count}` : NOT_AVAILABLE);
  const memoryBytesOf = (job: Job): number => job.slurm?.memoryPerCpuBytes ?? job.memoryBytes ?? 0;
  return [
    ...SHARED_WITH_STEPS,
    field<ListedJob>("%i jobarrayid", "JOBID", formatJobId, ({ job }) => job.number),
    ofJob("%A jobid", "JOBID", (job) => job.number),
    ofJob("%j name", "NAME", (job) => job.name),
    ofJob("%a account", "ACCOUNT", accountOf),
    ofJob("%q qos", "QOS", qosOf),
    ofJob("%k comment", "COMMENT", (job) => job.slurm?.comment ?? NULL),
    ofJob("%w wckey", "WCKEY", (job) => job.slurm?.wckey ?? NULL),
    ofJob("%f feature", "FEATURES", (job) => job.slurm?.constraint ?? NULL),
    ofJob("%g groupname", "GROUP", (job) => describeUser(job.user, "group") ?? NULL),
    ofJob("%G groupid", "GROUP", (job) => Number(describeUser(job.user, "gid") ?? -1)),
    ofJob("%t statecompact", "ST", (job) => STATE_CODES[stateOf(job)]),
    ofJob("%T state", "STATE", stateOf),
    ofJob("%r reason", "REASON", reasonOf),
    ofJob("%R reasonlist", "NODELIST(REASON)", nodeOrReasonOf),
    ofJob("%B batchhost", "EXEC_HOST", (job) => currentRunOf(job)?.node ?? "n/a"),
    ofJob("%n reqnodes", "REQ_NODES", (job) => job.requestedNode ?? ""),
    ofJob("%v reservation", "RESERVATION", (job) => job.reservation ?? NULL),
    ofJob("%E dependency", "DEPENDENCY", formatDependency),
    ofJob("%o command", "COMMAND", commandOf),
    ofJob("%Z workdir", "WORK_DIR", (job) => job.cwd ?? NULL),
    ofJob("%Q prioritylong", "PRIORITY", priorityOf),
    ofJob("%p priority", "PRIORITY", (job) => (priorityOf(job) / HIGHEST_PRIORITY).toFixed(14), priorityOf),
    ofJob("%y nice", "NICE", (job) => job.slurm?.nice ?? 0),
    ofJob("%h oversubscribe", "OVER_SUBSCRIBE", (job) => (job.exclusive ? "NO" : "OK")),
    ofJob("%C numcpus", "CPUS", cpusOf),
    ofJob("maxcpus", "MAX_CPUS", cpusOf),
    ofJob("%c mincpus", "MIN_CPUS", minCpusOf),
    ofJob("cpus-per-task", "CPUS_PER_TASK", (job) => job.slurm?.cpusPerTask ?? 1),
    ofJob("numtasks", "TASKS", (job) => job.ntasks ?? 1),
    ofJob("ntpernode", "NTASKS_PER_NODE", (job) => job.slurm?.tasksPerNode ?? 0),
    ofJob("%m minmemory", "MIN_MEMORY", (job) => formatMemory(memoryBytesOf(job), units), memoryBytesOf),
    ofJob("%b tres-per-node gres", "TRES_PER_NODE", (job) => gres(job.gpus)),
    ofJob("tres-per-task", "TRES_PER_TASK", (job) => gres(job.slurm?.gpusPerTask)),
    ofJob("tres-alloc tres", "TRES_ALLOC", (job) => formatResources(resourcesOf(job, units))),
    ofJob("exit_code", "EXIT_CODE", rawStatusOf),
    ofJob("restartcnt", "RESTART_COUNT", (job) => job.restarts),
    ofJob("requeue", "REQUEUE", (job) => Number(mayRequeue(job))),
    ofJob("batchflag", "BATCH_FLAG", (job) => Number(isBatch(job))),
    ofJob("pendingtime", "PENDING_TIME", pendingSecondsOf),
    field("stdout", "STDOUT", ({ job }) => outputFileOf(job, "output")),
    field("stderr", "STDERR", ({ job }) => outputFileOf(job, "error")),
    moment("%V submittime", "SUBMIT_TIME", (job) => job.submittedAt),
    moment("eligibletime", "ELIGIBLE_TIME", eligibleAtOf),
    moment("accruetime", "ACCRUE_TIME", eligibleAtOf),
    moment("%S starttime", "START_TIME", (job) => timesOf(job).start),
    moment("%e endtime", "END_TIME", (job) => timesOf(job).end),
    duration("%M timeused", "TIME", (job) => timesOf(job).runSeconds),
    duration("%l timelimit", "TIME_LIMIT", (job) => job.timeLimitSeconds),
    duration("%L timeleft", "TIME_LEFT", (job) => {
      return job.timeLimitSeconds && Math.max(0, Math.ceil(job.timeLimitSeconds - timesOf(job).runSeconds));
    }),
    ...FIXED.map(([keys, header, value]) => field<ListedJob>(keys, header, value)),
  ];
}

export function stepFields(): ListingField<ListedStep>[] {
  const runSecondsOf = ({ step }: ListedStep): number => Math.max(0, Date.now() - Date.parse(step.startedAt)) / 1000;
  return [
    ...SHARED_WITH_STEPS,
    field<ListedStep>(
      "%i stepid",
      "STEPID",
      (entry) => `${formatJobId(entry)}.${entry.step.id}`,
      ({ job }) => job.number,
    ),
    field("jobid", "JOBID", ({ job }) => job.number),
    field("%j stepname name", "NAME", ({ step }) => step.name),
    field("%A numtasks", "TASKS", ({ step }) => step.tasks),
    field("numcpus", "NUM_CPUS", ({ step }) => step.cpus),
    field("stepstate", "STATE", ({ job }) => stateOf(job)),
    field("%S starttime", "START_TIME", ({ step }) => formatMoment(step.startedAt, NOT_AVAILABLE)),
    field("%M timeused", "TIME", (entry) => formatShortClock(runSecondsOf(entry)), runSecondsOf),
    field("%l timelimit", "TIME_LIMIT", "UNLIMITED"),
  ];
}
