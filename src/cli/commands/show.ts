import type { Command } from "commander";
import { describeGpuSwap, type JobGpuDetail } from "../../model/gpu.js";
import type { Job, JobShare } from "../../model/job.js";
import { nodeListOf } from "../../model/job.js";
import { formatCommand } from "../../model/text.js";
import { formatDuration, formatPercent, formatSize } from "../../model/units.js";
import { type Field, formatFields } from "../../report/table.js";
import { Client } from "../client.js";
import { formatTime, optionalSize, withLocalTimes } from "../format.js";
import { printResult } from "../output.js";
import { formatJobs } from "./ps.js";

const MEMORY_LAYERS: Record<NonNullable<JobGpuDetail["memoryLayer"]>, string> = {
  allocation: "enforced: allocations past it are refused, with the watchdog behind",
  watchdog: "enforced by the watchdog, which ends the job",
  advisory: "advisory: only admission counts it",
};

export function define(command: Command): void {
  command
    .argument("<id>", "a job, or an array to list its tasks")
    .option("--json", "print the job, or an array's tasks, as JSON")
    .action(async (id: string, options: { json?: boolean }) => {
      const jobs = await new Client().get<Job[]>("/jobs", { id });
      if (jobs.length > 1) printResult(options, jobs, formatJobs);
      else printResult(options, jobs[0]!, describe);
    });
}

function describe(job: Job): string {
  const fields = [
    ...identity(job),
    ...times(job),
    ...settings(job),
    ...usage(job),
    ...shares(job.share),
    ...gpuDetail(job.gpu),
  ];
  return formatFields(fields.filter(([, value]) => value !== null));
}

function identity(job: Job): Field[] {
  return [
    ["Id", job.id],
    ["Name", job.name],
    ["Kind", job.kind === "job" ? null : job.kind],
    ["Partition", job.slurm?.partition ?? null],
    ["Account", job.slurm?.account ?? null],
    ["Tasks", job.ntasks],
    ["User", job.user],
    ["Project", job.project],
    ["State", job.state],
    ["Idle since", formatTime(job.idleSince)],
    ["Reason", job.reason && withLocalTimes(job.reason)],
    ["Exit status", job.exitCode],
    ["Command", job.command?.length ? formatCommand(job.command) : null],
    ["Image", job.image],
    ["Folder", job.kind === "job" ? job.cwd : null],
    ["Output", job.output],
    ["Errors", job.error],
    ["Node", nodeListOf(job).join(", ") || null],
    ["Process", job.pid],
    ["GPUs", job.gpuUuids.join(", ") || null],
    ["Restarts", job.restarts || null],
    ["Preemptions", job.preemptions || null],
  ];
}

function times(job: Job): Field[] {
  return [
    ["Submitted", formatTime(job.submittedAt)],
    ["Expected start", formatTime(job.expectedStartAt)],
    ["Started", formatTime(job.startedAt)],
    ["Expected end", formatTime(job.expectedEndAt)],
    ["Ended", formatTime(job.endedAt)],
    ["Ran for", job.startedAt && formatDuration(job.runSeconds)],
  ];
}

function settings(job: Job): Field[] {
  return [
    ["Weight", job.weight],
    ["Priority", `${job.priority} (preempt: ${job.preempt})`],
    ["Depends on", job.dependency],
    ["Reservation", job.reservation],
    ["Exclusive", job.exclusive || null],
    ["Time limit", job.timeLimitSeconds && formatDuration(job.timeLimitSeconds)],
    ["Core limit", job.maxCpus],
    ["Memory limit", optionalSize(job.memoryBytes)],
    ["GPU memory limit", optionalSize(job.gpuMemoryBytes)],
    ["Target rate", job.targetRate],
    ["Rate limit", job.maxRate],
  ];
}

function usage({ usage: used, rate, rateUnit, startedAt, endedAt }: Job): Field[] {
  return [
    ["CPU time", startedAt && formatDuration(used.cpuSeconds)],
    ["GPU time", used.gpuSeconds > 0 ? formatDuration(used.gpuSeconds) : null],
    [endedAt ? "Peak memory" : "Memory", optionalSize(used.memoryBytes)],
    [endedAt ? "Peak GPU memory" : "GPU memory", optionalSize(used.gpuMemoryBytes)],
    ["Rate", rate === null ? null : `${rate.toFixed(1)} a second (${rateUnit})`],
  ];
}

function shares(share: JobShare | null): Field[] {
  if (!share) return [];
  const { wanted, allocated, measured } = share;
  const percent = (fraction: number | undefined): string => (fraction === undefined ? "-" : formatPercent(fraction));
  const lines = Object.keys({ ...wanted, ...measured }).map(
    (resource): Field => [
      `Share of ${resource}`,
      `wanted ${percent(wanted[resource] ?? 0)}, allocated ${percent(allocated[resource])}, measured ${percent(measured[resource] ?? 0)}`,
    ],
  );
  return [...lines, ["Why", share.explanation]];
}

function gpuDetail(gpu: JobGpuDetail | null): Field[] {
  if (!gpu) return [];
  const estimate = gpu.estimated ? " (estimated from samples)" : "";
  return [
    ["GPU meter", gpu.meterReason ? `${gpu.meter}: ${gpu.meterReason}` : gpu.meter],
    ["GPU memory cap", gpu.memoryLayer && MEMORY_LAYERS[gpu.memoryLayer]],
    ["GPU swap", gpu.swap ? describeGpuSwap(gpu.swap) : null],
    ["Kernels", gpu.kernelCount > 0 ? `${gpu.kernelCount} in ${formatDuration(gpu.kernelSeconds)}${estimate}` : null],
    ["Copied", gpu.copiedBytes > 0 ? formatSize(gpu.copiedBytes) : null],
    ...gpu.costliestKernels.map(
      ({ name, count, seconds }, rank): Field => [
        rank === 0 ? "Costliest" : "",
        `${gpu.estimated ? "about " : ""}${formatDuration(seconds)} in ${count} × ${name}`,
      ],
    ),
  ];
}
