// What `why` says of the work that nobody submitted.
import type { OutsideAccounts } from "../accounts/outside.js";
import type { Wait } from "../jobs/reasons.js";
import type { Job } from "../model/job.js";
import { describeLargest, type OutsideProgram } from "../model/outside.js";
import { CPU, type ResourceId } from "../model/resources.js";
import { formatPercent, formatSize } from "../model/units.js";

const NOTABLE_FRACTION = 0.05;

/** Follows the sentence about a job's share of the resource. */
export function describeOutsideShare(resource: ResourceId, fraction: number, programs: OutsideProgram[]): string {
  if (fraction < NOTABLE_FRACTION) return "";
  const largest = describeLargest(programs, resource === CPU ? "cores" : "gpus");
  return ` Programs outside Fairwarp take ${formatPercent(fraction)}${largest && `: ${largest}`}.`;
}

/** Names those who hold, outside jobs, the memory that a job waits for. */
export function describeOutsideWait(
  wait: Wait,
  { user }: Job,
  { node, outside }: { node: string; outside: OutsideAccounts },
): string[] {
  if (wait.kind === "user-limit" && wait.limit !== "runningJobs") {
    const held = describeLargest(
      outside.programsInLogin(user),
      wait.limit === "gpus" ? "gpuMemoryBytes" : "memoryBytes",
    );
    return held ? [`What ${user}'s login holds counts towards that limit: ${held}.`] : [];
  }
  if (!("shortages" in wait) || wait.machine !== node) return [];
  const lacks = (resource: string): boolean => wait.shortages.some((shortage) => shortage.resource === resource);
  const inMemory = lacks("memory") && describeLargest(outside.allPrograms, "memoryBytes");
  const onGpus = lacks("gpus") && describeLargest(outside.allPrograms, "gpuMemoryBytes");
  return [
    ...(inMemory ? [`Programs outside jobs hold ${formatSize(outside.memoryBytes)} of memory: ${inMemory}.`] : []),
    ...(onGpus ? [`Programs outside jobs hold GPU memory: ${onGpus}.`] : []),
  ];
}

export function describeUnsubmitted({ kind, user }: Job, outside: OutsideAccounts): string[] {
  if (kind === "adopted") return ["It was adopted while it ran, so its exit status and output cannot be known."];
  if (kind === "job") return [];
  const busiest = describeLargest(outside.programsInLogin(user), "cores");
  return [`It is a login: all that ${user} runs outside jobs.${busiest && ` The busiest: ${busiest}.`}`];
}
