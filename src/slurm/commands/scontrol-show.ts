// `scontrol show`: records of KEY=VALUE pairs, on the lines that Slurm puts them.
import { readFileSync } from "node:fs";
import { hostname } from "node:os";
import { isActive } from "../../model/job.js";
import type { Reservation, SiteRules } from "../../model/lab.js";
import { sumOf } from "../../model/statistics.js";
import { printable } from "../../model/text.js";
import { MIB } from "../../model/units.js";
import type { Api } from "../backend.js";
import { SlurmError } from "../failure.js";
import { formatClock, formatMemory, formatMoment } from "../format/values.js";
import { expandHostlist, formatHostlist } from "../hostlist.js";
import * as view from "../job-view.js";
import { describeUser, type JobReference, jobsReferredTo, listJobs, parseReference } from "../lookup.js";
import { formatGres, mebibytes, type NodeView, nodeStateOf, readRules, readSite } from "../node-view.js";
import { CLUSTER_NAME, DEFAULT_PARTITION, KILL_WAIT_SECONDS, MIN_JOB_AGE_SECONDS, SLURM_VERSION } from "../site.js";
import { formatMailTypes } from "../submission/mail.js";
import { MAX_ARRAY_TASKS } from "../syntax.js";

/** Its lines. */
type SlurmRecord = string[];
/** Records, or lines to print as they are. */
export type Shown = { records: SlurmRecord[] } | { lines: string[] };

const NULL = "(null)";

function formatLimit(seconds: number | null, none: string = "UNLIMITED"): string {
  return seconds ? formatClock(seconds) : none;
}

function defaultMemoryOf({ defaultMemoryBytes }: SiteRules): number | string {
  return defaultMemoryBytes ? mebibytes(defaultMemoryBytes) : "UNLIMITED";
}

function jobRecord(entry: view.ListedJob): SlurmRecord {
  const { job, indexes } = entry;
  const { slurm, user } = job;
  const run = view.currentRunOf(job);
  const { start, end, runSeconds } = view.timesOf(job);
  const moment = (time: string | null): string => formatMoment(time, "Unknown");
  const eligible = moment(view.eligibleAtOf(job));
  const throttle = slurm?.arrayLimit ? ` ArrayTaskThrottle=${slurm.arrayLimit}` : "";
  const array = ` ArrayJobId=${view.arrayNumberOf(job)} ArrayTaskId=${view.formatIndexes(entry)}${throttle}`;
  const memory = slurm?.memoryPerCpuBytes
    ? `MinMemoryCPU=${formatMemory(slurm.memoryPerCpuBytes)}`
    : `MinMemoryNode=${formatMemory(job.memoryBytes ?? 0)}`;
  const limit = formatLimit(job.timeLimitSeconds);
  const mailTypes = formatMailTypes(job.notify);
  const status = view.formatStatus(view.statusOfJob(job, run));
  const cpus = `NumCPUs=${view.cpusOf(job)} NumTasks=${job.ntasks ?? 1} CPUs/Task=${slurm?.cpusPerTask ?? 1}`;
  const files = [
    `StdErr=${view.outputFileOf(job, "error")}`,
    "StdIn=/dev/null",
    `StdOut=${view.outputFileOf(job, "output")}`,
  ];
  return [
    `JobId=${job.number}${indexes.length > 0 ? array : ""} JobName=${job.name}`,
    `UserId=${user}(${describeUser(user, "uid")}) GroupId=${describeUser(user, "group")}(${describeUser(user, "gid")}) MCS_label=N/A`,
    `Priority=${view.priorityOf(job)} Nice=${slurm?.nice ?? 0} Account=${view.accountOf(job)} QOS=${view.qosOf(job)}${slurm?.wckey ? ` WCKey=${slurm.wckey}` : ""}`,
    `JobState=${view.stateOf(job)} Reason=${view.reasonOf(job)} Dependency=${view.formatDependency(job)}`,
    `Requeue=${Number(view.mayRequeue(job))} Restarts=${job.restarts} BatchFlag=${Number(view.isBatch(job))} Reboot=0 ExitCode=${status}`,
    `RunTime=${formatClock(runSeconds)} TimeLimit=${limit} TimeMin=N/A`,
    `SubmitTime=${moment(job.submittedAt)} EligibleTime=${eligible}`,
    `AccrueTime=${eligible}`,
    `StartTime=${moment(start)} EndTime=${moment(end)} Deadline=N/A`,
    `SuspendTime=${formatMoment(run?.pauses.at(-1)?.from ?? null, "None")} SecsPreSuspend=0 LastSchedEval=${moment(run?.startedAt ?? job.submittedAt)} Scheduler=Main`,
    `Partition=${view.partitionOf(job)} AllocNode:Sid=localhost:0`,
    `ReqNodeList=${job.requestedNode ?? NULL} ExcNodeList=${NULL}`,
    `NodeList=${formatHostlist(run?.nodeList ?? [])}`,
    ...(run ? [`BatchHost=${run.node}`] : []),
    `NumNodes=${job.nodes} ${cpus} ReqB:S:C:T=0:0:*:*`,
    `TRES=${view.formatResources(view.resourcesOf(job))}`,
    `Socks/Node=* NtasksPerN:B:S:C=${slurm?.tasksPerNode ?? 0}:0:*:* CoreSpec=*`,
    `MinCPUsNode=${view.minCpusOf(job)} ${memory} MinTmpDiskNode=0`,
    `Features=${slurm?.constraint ?? NULL} DelayBoot=00:00:00`,
    ...(job.reservation ? [`Reservation=${job.reservation}`] : []),
    `OverSubscribe=${job.exclusive ? "NO" : "OK"} Contiguous=0 Licenses=${NULL} Network=${NULL}`,
    `Command=${view.commandOf(job)}`,
    `WorkDir=${job.cwd ?? NULL}`,
    ...(slurm?.comment ? [`Comment=${slurm.comment} `] : []),
    ...(view.isBatch(job) ? files : []),
    "Power=",
    ...(job.gpus ? [`TresPerNode=gres:gpu:${job.gpus}`] : []),
    ...(mailTypes ? [`MailUser=${job.notifyAddress ?? user} MailType=${mailTypes}`] : []),
    "",
  ];
}

function stepRecords(entry: view.ListedJob, only: string | null): SlurmRecord[] {
  const { job } = entry;
  return view
    .liveStepsOf(job)
    .filter(({ id }) => id === (only ?? id))
    .map(({ id, name, startedAt, cpus, tasks, nodeList }) => [
      `StepId=${view.formatJobId(entry)}.${id} UserId=${describeUser(job.user, "uid")} StartTime=${formatMoment(startedAt, "")} TimeLimit=UNLIMITED`,
      `State=${view.stateOf(job)} Partition=${view.partitionOf(job)} NodeList=${job.node}`,
      `Nodes=${nodeList?.length ?? 1} CPUs=${cpus} Tasks=${tasks} Name=${name} Network=${NULL}`,
    ]);
}

function formatAmounts(cpus: number, memoryBytes: number, gpus: number, between: string = ""): string {
  const memory = memoryBytes > 0 && `mem=${formatMemory(mebibytes(memoryBytes) * MIB)}`;
  return [cpus > 0 && `cpu=${cpus}`, memory, between, gpus > 0 && `gres/gpu=${gpus}`].filter(Boolean).join();
}

function nodeRecord(node: NodeView, partitions: string[]): SlurmRecord {
  const { name, cpus, allocatedCpus, memoryBytes, committedMemoryBytes, gpus } = node;
  const state = nodeStateOf(node);
  const flags = { draining: "MIXED+DRAIN", drained: "IDLE+DRAIN" }[state as string] ?? state.toUpperCase();
  const freeBytes = Math.max(0, memoryBytes - node.usedMemoryBytes);
  return [
    `NodeName=${name} Arch=${process.arch === "arm64" ? "aarch64" : "x86_64"} CoresPerSocket=1 `,
    `CPUAlloc=${allocatedCpus} CPUEfctv=${cpus} CPUTot=${cpus} CPULoad=${(node.cpuUtilization * node.cores).toFixed(2)}`,
    `AvailableFeatures=${NULL}`,
    `ActiveFeatures=${NULL}`,
    `Gres=${formatGres(gpus.length)}`,
    `NodeAddr=${name} NodeHostName=${name} Version=${SLURM_VERSION}`,
    `RealMemory=${mebibytes(memoryBytes)} AllocMem=${mebibytes(committedMemoryBytes)} FreeMem=${mebibytes(freeBytes)} Sockets=${cpus} Boards=1`,
    `State=${flags} ThreadsPerCore=1 TmpDisk=0 Weight=1 Owner=N/A MCS_label=N/A`,
    `Partitions=${partitions.join()} `,
    `CfgTRES=${formatAmounts(cpus, memoryBytes, gpus.length, `billing=${cpus}`)}`,
    `AllocTRES=${formatAmounts(allocatedCpus, committedMemoryBytes, node.allocatedGpus)}`,
    ...(node.reason ? [`Reason=${node.reason}`] : []),
  ];
}

function partitionRecord(name: string, nodes: NodeView[], rules: SiteRules): SlurmRecord {
  const cpus = sumOf(nodes, (node) => node.cpus);
  const memoryBytes = sumOf(nodes, (node) => node.memoryBytes);
  const gpus = sumOf(nodes, (node) => node.gpus.length);
  return [
    `PartitionName=${name}`,
    "AllowGroups=ALL AllowAccounts=ALL AllowQos=ALL",
    `AllocNodes=ALL Default=${name === DEFAULT_PARTITION ? "YES" : "NO"} QoS=N/A`,
    `DefaultTime=${formatLimit(rules.defaultTimeSeconds, "NONE")} DisableRootJobs=NO ExclusiveUser=NO GraceTime=0 Hidden=NO`,
    `MaxNodes=UNLIMITED MaxTime=${formatLimit(rules.maxTimeSeconds)} MinNodes=0 LLN=NO MaxCPUsPerNode=UNLIMITED`,
    `Nodes=${formatHostlist(nodes.map((node) => node.name))}`,
    "PriorityJobFactor=1 PriorityTier=1 RootOnly=NO ReqResv=NO OverSubscribe=NO",
    "OverTimeLimit=NONE PreemptMode=SUSPEND",
    `State=UP TotalCPUs=${cpus} TotalNodes=${nodes.length} SelectTypeParameters=NONE`,
    `JobDefaults=${NULL}`,
    `DefMemPerNode=${defaultMemoryOf(rules)} MaxMemPerNode=UNLIMITED`,
    `TRES=${formatAmounts(cpus, memoryBytes, gpus, `node=${nodes.length},billing=${cpus}`)}`,
  ];
}

function reservationRecord({ id, user, node, startAt, endAt, cores }: Reservation): SlurmRecord {
  const [startMs, endMs] = [Date.parse(startAt), Date.parse(endAt)];
  return [
    `ReservationName=${id} StartTime=${formatMoment(startAt, "")} EndTime=${formatMoment(endAt, "")} Duration=${formatClock((endMs - startMs) / 1000)}`,
    `Nodes=${node} NodeCnt=1 CoreCnt=${Math.ceil(cores)} Features=${NULL} PartitionName=${NULL} Flags=`,
    `Users=${user} Groups=${NULL} Accounts=${NULL} Licenses=${NULL} State=${startMs <= Date.now() ? "ACTIVE" : "INACTIVE"}`,
  ];
}

function configuration(rules: SiteRules): string[] {
  const settings = {
    AccountingStorageEnforce: "none",
    AccountingStorageType: "accounting_storage/slurmdbd",
    AccountingStoreFlags: "job_comment",
    ClusterName: CLUSTER_NAME,
    DefMemPerNode: defaultMemoryOf(rules),
    EnforcePartLimits: "ALL",
    GresTypes: "gpu",
    JobRequeue: 1,
    KillWait: `${KILL_WAIT_SECONDS} sec`,
    MaxArraySize: MAX_ARRAY_TASKS,
    MaxJobCount: 20_000,
    MaxMemPerNode: "UNLIMITED",
    MinJobAge: `${MIN_JOB_AGE_SECONDS} sec`,
    MpiDefault: "none",
    // Toil fails without this, and polls at about this interval. It is the least that Slurm allows.
    SchedulerTimeSlice: "5 sec",
    SchedulerType: "sched/backfill",
    SelectType: "select/cons_tres",
    SLURM_VERSION,
    "SlurmctldHost[0]": hostname(),
  };
  const lines = Object.entries(settings).map(([name, value]) => `${name.padEnd(23)} = ${value}`);
  return [`Configuration data as of ${formatMoment(new Date().toISOString(), "")}`, ...lines];
}

async function knownJobs(api: Api, reference: JobReference | null | undefined): Promise<view.ListedJob[]> {
  const endedSinceMs = Date.now() - MIN_JOB_AGE_SECONDS * 1000;
  if (reference === undefined) return view.listed(await listJobs(api, { endedSinceMs }), true);
  const found = reference ? await jobsReferredTo(api, reference) : [];
  const jobs = found.filter((job) => isActive(job) || Date.parse(job.endedAt!) >= endedSinceMs);
  if (jobs.length === 0) throw new SlurmError("slurm_load_jobs error: Invalid job id specified");
  return view.listed(jobs, true);
}

function hostsOf(argument: string | undefined): string[] {
  const text = argument?.startsWith("/") ? readFileSync(argument, "utf8") : argument;
  const hosts = expandHostlist(text ?? process.env.SLURM_JOB_NODELIST ?? "");
  if (hosts.length === 0) throw new SlurmError("scontrol: error: host list is empty", null, 0);
  return hosts;
}

function orElse(records: SlurmRecord[], none: string): Shown {
  return records.length > 0 ? { records } : { lines: [none] };
}

/** By the name of what they show. Where an abbreviation fits several, the first wins. */
export const ENTITIES: Record<string, (api: Api, name: string | undefined) => Promise<Shown>> = {
  async jobs(api, name): Promise<Shown> {
    const jobs = await knownJobs(api, name === undefined ? name : parseReference(name));
    return orElse(jobs.map(jobRecord), "No jobs in the system");
  },
  jobid: (api, name) => ENTITIES.jobs!(api, name),
  async steps(api, name): Promise<Shown> {
    const reference = name === undefined ? name : parseReference(name);
    const jobs = await knownJobs(api, reference);
    const records = jobs.flatMap((entry) => stepRecords(entry, reference?.step ?? null));
    return orElse(records, "No job steps in the system");
  },
  async nodes(api, name): Promise<Shown> {
    const { nodes, partitions } = await readSite(api);
    const records = (name === undefined ? nodes.map((node) => node.name) : expandHostlist(name)).map((wanted) => {
      const node = nodes.find((known) => known.name === wanted);
      if (!node) throw new SlurmError(`Node ${wanted} not found`);
      return nodeRecord(node, partitions);
    });
    return { records };
  },
  nodename: (api, name) => ENTITIES.nodes!(api, name),
  async partitions(api, name): Promise<Shown> {
    const { nodes, partitions } = await readSite(api);
    const rules = await readRules(api);
    return { records: (name === undefined ? partitions : [name]).map((known) => partitionRecord(known, nodes, rules)) };
  },
  partitionname: (api, name) => ENTITIES.partitions!(api, name),
  async reservations(api, name): Promise<Shown> {
    const all = await api.get<Reservation[]>("/reservations");
    const chosen = all.filter((known) => name === undefined || name === known.id || name === known.name);
    return orElse(chosen.map(reservationRecord), "No reservations in the system");
  },
  config: async (api) => ({ lines: configuration(await readRules(api)) }),
  licenses: async () => ({ lines: ["No licenses configured in Slurm."] }),
  hostnames: async (_, name) => ({ lines: hostsOf(name).map(printable) }),
  hostlist: async (_, name) => ({ lines: [printable(formatHostlist(hostsOf(name)))] }),
  hostlistsorted: async (_, name) => ({
    lines: [printable(formatHostlist(hostsOf(name).sort(new Intl.Collator("en", { numeric: true }).compare)))],
  }),
};

export function formatShown(shown: Shown, oneLine: boolean): string[] {
  if ("lines" in shown) return shown.lines;
  return shown.records.map((lines) =>
    oneLine ? lines.map(printable).join(" ") : `${lines.map(printable).join("\n   ")}\n`,
  );
}
