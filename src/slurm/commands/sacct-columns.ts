import type { Job, JobRun } from "../../model/job.js";
import { KIB, MINUTE_SECONDS } from "../../model/units.js";
import { blankColumns, type ReportColumn } from "../format/report.js";
import { formatClock, formatCpuTime, formatMemory, formatMoment, type MemoryUnits } from "../format/values.js";
import { formatHostlist } from "../hostlist.js";
import {
  accountOf,
  cpusOf,
  type ExitStatus,
  eligibleAtOf,
  formatJobId,
  formatResources,
  formatStatus,
  type ListedJob,
  type NamedStep,
  NO_STATUS,
  outputFileOf,
  partitionOf,
  priorityOf,
  qosOf,
  reasonOf,
  resourcesOf,
  type SlurmState,
  stateOf,
  statusOfJob,
  statusOfStep,
} from "../job-view.js";
import { describeUser } from "../lookup.js";
import { CLUSTER_NAME } from "../site.js";

/** One line: a job's run, a job that has none, or a step of a run. */
export interface AccountingLine extends ListedJob {
  run: JobRun | undefined;
  step: NamedStep | null;
}

const TERM = 15;

/** A step that is still open in a run that has ended was killed with that run. */
function statusOf({ job, run, step }: AccountingLine): ExitStatus {
  if (!step) return statusOfJob(job, run);
  return step.endedAt === null && run!.endedAt !== null ? { code: 0, signal: TERM } : statusOfStep(step);
}

export function accountedStateOf(account: AccountingLine): SlurmState {
  const { job, run, step } = account;
  const state = stateOf(run ?? job);
  const ofRun = state === "COMPLETING" ? "RUNNING" : state;
  if (!step || endOf(account) === null) return ofRun;
  if (ofRun === "OUT_OF_MEMORY" && (step.id === "batch" || step.endedAt === null)) return ofRun;
  const { code, signal } = statusOf(account);
  return signal > 0 ? "CANCELLED" : code > 0 ? "FAILED" : "COMPLETED";
}

export function startOf({ run, step }: AccountingLine): string | null {
  return step?.startedAt ?? run?.startedAt ?? null;
}

export function endOf({ job, run, step }: AccountingLine): string | null {
  return step?.endedAt ?? (run ?? job).endedAt;
}

function elapsedSecondsOf(account: AccountingLine): number {
  const { run, step } = account;
  if (!step || step.id === "batch") return Math.floor(run?.runSeconds ?? 0);
  const end = endOf(account);
  return Math.max(0, Math.floor(((end ? Date.parse(end) : Date.now()) - Date.parse(step.startedAt)) / 1000));
}

function secondsBetween(from: string | null, until: string | null): number {
  return from === null
    ? 0
    : Math.max(0, Math.floor(((until ? Date.parse(until) : Date.now()) - Date.parse(from)) / 1000));
}

function formatState(account: AccountingLine): string {
  const state = accountedStateOf(account);
  const { cancelledBy } = account.job;
  const uid = state === "CANCELLED" && !account.step && cancelledBy && describeUser(cancelledBy, "uid");
  return uid ? `${state} by ${uid}` : state;
}

/** An `srun` reports its tasks' memory as it ends, where the script's is known all along. */
function hasMemory({ endedAt, memoryBytes }: NamedStep): boolean {
  return endedAt !== null || memoryBytes > 0;
}

function worstStepOf(run: JobRun | undefined): ExitStatus {
  const worst = run?.steps.toSorted((first, second) => (second.exitCode ?? 0) - (first.exitCode ?? 0))[0];
  return worst ? statusOfStep(worst) : NO_STATUS;
}

const UNMEASURED = `AdminComment:15 AssocID:7 AveCPUFreq:10 AveDiskRead:14 AveDiskWrite:14 AvePages:10 AveRSS:10
  AveVMSize:10 BlockID:16 ConsumedEnergy:14 ConsumedEnergyRaw:17 Container:19 DBIndex:10 Flags:19 Layout:9
  MaxDiskRead:12 MaxDiskReadNode:15 MaxDiskReadTask:15 MaxDiskWrite:12 MaxDiskWriteNode:16 MaxDiskWriteTask:16
  MaxPages:8 MaxPagesNode:12 MaxPagesTask:14 MaxRSSTask:10 MaxVMSize:10 MaxVMSizeNode:14 MaxVMSizeTask:14 McsLabel:12
  MinCPU:10 MinCPUNode:10 MinCPUTask:10 QOSRAW:6 ReqCPUFreq:10 ReqCPUFreqGov:13 ReqCPUFreqMax:13 ReqCPUFreqMin:13
  ReservationId:8 SystemComment:15 TRESUsageInAve:14 TRESUsageInMax:14 TRESUsageInMaxNode:18 TRESUsageInMaxTask:18
  TRESUsageInMin:14 TRESUsageInMinNode:18 TRESUsageInMinTask:18 TRESUsageInTot:14 TRESUsageOutAve:15 TRESUsageOutMax:15
  TRESUsageOutMaxNode:19 TRESUsageOutMaxTask:19 TRESUsageOutMin:15 TRESUsageOutMinNode:19 TRESUsageOutMinTask:19
  TRESUsageOutTot:15 WCKeyID:10`;

type ColumnValue = ReportColumn<AccountingLine>["value"];

/** In the order of their names, which decides what an abbreviation stands for. */
export function accountColumns(units: MemoryUnits | undefined): ReportColumn<AccountingLine>[] {
  const column = (
    title: string,
    width: number,
    value: ColumnValue,
    ...aliases: string[]
  ): ReportColumn<AccountingLine> => ({
    title,
    width,
    value,
    aliases,
  });
  const ofJob = (
    title: string,
    width: number,
    value: (job: Job, account: AccountingLine) => ReturnType<ColumnValue>,
  ): ReportColumn<AccountingLine> =>
    column(title, width, (account) => (account.step ? null : value(account.job, account)));
  const ofStep = (
    title: string,
    width: number,
    value: (step: NamedStep, job: Job) => ReturnType<ColumnValue>,
  ): ReportColumn<AccountingLine> => column(title, width, ({ step, job }) => step && value(step, job));
  const clock = (
    title: string,
    seconds: (account: AccountingLine) => number | null,
    ...aliases: string[]
  ): ReportColumn<AccountingLine> => ({
    ...column(title, 10, (account) => (seconds(account) === null ? null : formatClock(seconds(account)!)), ...aliases),
    neverCut: true,
  });
  const moment = (title: string, time: (account: AccountingLine) => string | null): ReportColumn<AccountingLine> =>
    column(title, 19, (account) => formatMoment(time(account), endOf(account) ? "None" : "Unknown"));

  const suffix = ({ step }: AccountingLine): string => (step ? `.${step.id}` : "");
  const cpus = ({ job, step }: AccountingLine): number => step?.cpus ?? cpusOf(job);
  const allocatedSeconds = (account: AccountingLine): number => cpus(account) * elapsedSecondsOf(account);
  const usedSeconds = ({ run, step }: AccountingLine): number => step?.cpuSeconds ?? run?.usage.cpuSeconds ?? 0;
  const waitSeconds = ({ job, run, step }: AccountingLine): number | null =>
    step ? null : secondsBetween(eligibleAtOf(job), run?.startedAt ?? job.endedAt);
  const waitCpuSeconds = (account: AccountingLine): number | null =>
    account.step ? null : cpus(account) * waitSeconds(account)!;
  const resources = (job: Job): string => formatResources(resourcesOf(job, units).sort(([a], [b]) => (a < b ? -1 : 1)));
  const allocated = ({ job, run, step }: AccountingLine): string | undefined =>
    run && (step ? resources(job).replace(/^billing=\d+,cpu=\d+/, `cpu=${step.cpus}`) : resources(job));

  return [
    ...blankColumns<AccountingLine>(UNMEASURED),
    column("Account", 10, ({ job }) => accountOf(job)),
    column("AllocCPUS", 10, cpus),
    column("AllocNodes", 10, ({ run, step }) => (step?.nodeList ?? run?.nodeList ?? []).length),
    column("AllocTRES", 10, allocated),
    ofStep("AveCPU", 10, (step) => formatClock(step.cpuSeconds / step.tasks)),
    column("Cluster", 10, () => CLUSTER_NAME),
    ofJob("Comment", 14, (job) => job.slurm?.comment),
    ofJob("Constraints", 19, (job) => job.slurm?.constraint),
    clock("CPUTime", allocatedSeconds),
    column("CPUTimeRAW", 10, allocatedSeconds),
    ofJob("DerivedExitCode", 15, (_, { run }) => formatStatus(worstStepOf(run))),
    clock("Elapsed", elapsedSecondsOf),
    column("ElapsedRaw", 10, elapsedSecondsOf),
    moment("Eligible", ({ job, step }) => step?.startedAt ?? eligibleAtOf(job)),
    moment("End", endOf),
    column("ExitCode", 8, (account) => formatStatus(statusOf(account))),
    ofJob("GID", 6, (job) => describeUser(job.user, "gid")),
    ofJob("Group", 9, (job) => describeUser(job.user, "group")),
    column("JobID", -12, (account) => formatJobId(account) + suffix(account)),
    column("JobIDRaw", -12, (account) => account.job.number + suffix(account)),
    column("JobName", 10, ({ job, step }) => (step ?? job).name),
    ofStep("MaxRSS", 10, (step) => (hasMemory(step) ? formatMemory(step.memoryBytes, units, KIB) : null)),
    ofStep("MaxRSSNode", 10, (step, job) => (hasMemory(step) ? job.node : null)),
    column("NCPUS", 10, cpus),
    column("NNodes", 8, ({ job, step }) => step?.nodeList?.length ?? job.nodes),
    column("NodeList", 15, ({ run, step }) => (run ? formatHostlist(step?.nodeList ?? run.nodeList) : "None assigned")),
    ofStep("NTasks", 8, (step) => step.tasks),
    ofJob("Partition", 10, partitionOf),
    ofJob("Priority", 10, priorityOf),
    ofJob("QOS", 10, qosOf),
    ofJob("Reason", 22, (job) => (job.runs.length === 0 ? reasonOf(job) : "None")),
    column("ReqCPUS", 8, cpus),
    ofJob("ReqMem", 10, (job) => formatMemory(job.memoryBytes ?? 0, units)),
    column("ReqNodes", 8, ({ job }) => job.nodes),
    ofJob("ReqTRES", 10, resources),
    ofJob("Reservation", 20, (job) => job.reservation),
    clock("Reserved", waitSeconds, "Planned"),
    clock("ResvCPU", waitCpuSeconds, "PlannedCPU"),
    column("ResvCPURAW", 10, waitCpuSeconds, "PlannedCPURAW"),
    moment("Start", startOf),
    column("State", 10, formatState),
    ofJob("StdErr", 20, (job) => outputFileOf(job, "error")),
    ofJob("StdOut", 20, (job) => outputFileOf(job, "output")),
    moment("Submit", ({ job, step }) => step?.startedAt ?? job.submittedAt),
    ofJob("SubmitLine", 20, (job) => job.command?.join(" ")),
    clock("Suspended", ({ run }) =>
      (run?.pauses ?? []).reduce((sum, { from, until }) => sum + secondsBetween(from, until), 0),
    ),
    // The kernel's part of the time is not kept apart, so it all counts as the user's.
    column("SystemCPU", 10, () => formatCpuTime(0)),
    ofJob("Timelimit", 10, ({ timeLimitSeconds }) => (timeLimitSeconds ? formatClock(timeLimitSeconds) : "UNLIMITED")),
    ofJob("TimelimitRaw", 10, ({ timeLimitSeconds: limit }) =>
      limit ? Math.ceil(limit / MINUTE_SECONDS) : "UNLIMITED",
    ),
    column("TotalCPU", 10, (account) => formatCpuTime(usedSeconds(account))),
    ofJob("UID", 6, (job) => describeUser(job.user, "uid")),
    ofJob("User", 9, (job) => job.user),
    column("UserCPU", 10, (account) => formatCpuTime(usedSeconds(account))),
    ofJob("WCKey", 10, (job) => job.slurm?.wckey),
    ofJob("WorkDir", 20, (job) => job.cwd),
  ].sort((first, second) => (first.title.toLowerCase() < second.title.toLowerCase() ? -1 : 1));
}
