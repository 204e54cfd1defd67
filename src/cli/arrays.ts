import type { Job } from "../model/job.js";
import { groupBy } from "../model/statistics.js";
import { formatState } from "./format.js";

/** A line of a listing: one job, or the tasks of one array. */
export type JobLine = readonly [Job, ...Job[]];

const LONGEST_INDEX_LIST = 24;

/** A person gets one line for each array. A script, which reads a pipe, gets one for each task. */
export function linesOf(jobs: readonly Job[], foldsArrays: boolean = process.stdout.isTTY): JobLine[] {
  return foldsArrays
    ? ([...groupBy(jobs, (job) => job.arrayId ?? job.id).values()] as [Job, ...Job[]][])
    : jobs.map((job) => [job]);
}

/** Such as `k3f9-12_[0-7,9]`, as Slurm writes it. */
export function formatLineId(line: JobLine): string {
  if (line.length === 1) return line[0].id;
  const indexes = line.map((task) => task.arrayIndex!).sort((a, b) => a - b);
  const ranges = indexes.map((index, at) => {
    const [continues, isContinued] = [indexes[at - 1] === index - 1, indexes[at + 1] === index + 1];
    return continues && isContinued ? "" : `${continues ? "-" : ","}${index}`;
  });
  const list = ranges.join("").slice(1);
  return `${line[0].arrayId}_[${list.length > LONGEST_INDEX_LIST ? `${indexes[0]}…${indexes.at(-1)}` : list}]`;
}

/** Such as `2 running, 98 queued`. */
export function formatLineState(line: JobLine): string {
  if (line.length === 1) return formatState(line[0]);
  return [...groupBy(line, formatState)].map(([state, tasks]) => `${tasks.length} ${state}`).join(", ");
}
