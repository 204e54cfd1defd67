// What `why` adds about the rule or the jobs that are in a job's way.
import type { Users } from "../accounts/users.js";
import { queueJobOf } from "../jobs/for-planner.js";
import type { Wait } from "../jobs/reasons.js";
import { isLogin, isPlaced, isSuspended, type JobRecord, type PlacedRecord } from "../jobs/record.js";
import type { UserSettings } from "../model/lab.js";
import { projectOfAccount } from "../model/project.js";
import { plural } from "../model/text.js";
import { formatDuration, formatSize } from "../model/units.js";
import type { Shortage } from "../schedule/plan.js";
import type { UserLimits } from "../schedule/snapshot.js";
import type { JobTable } from "./job-table.js";

const MOST_NAMED = 3;

const LIMITS: Record<keyof UserLimits, { key: keyof UserSettings; flag: string; resource: Shortage["resource"] }> = {
  runningJobs: { key: "maxRunning", flag: "--max-running", resource: "slots" },
  gpus: { key: "maxGpus", flag: "--max-gpus", resource: "gpus" },
  memoryBytes: { key: "maxMemoryBytes", flag: "--max-mem", resource: "memory" },
};

function amountHeld(job: PlacedRecord, resource: Shortage["resource"]): number {
  const { needs } = queueJobOf(job);
  if (resource === "memory") return needs.memoryBytes;
  if (resource === "gpus" || resource === "gpu-memory") return needs.gpuOptional ? 0 : job.phase.run.gpuUuids.length;
  if (isSuspended(job)) return 0;
  return needs.exclusive && needs.gpus === 0 ? Infinity : 1;
}

function describeHolder(job: PlacedRecord, resource: Shortage["resource"]): string {
  const { idleSinceMs } = job.phase.run;
  const remarks = [
    job.submission.user,
    resource === "memory" && formatSize(amountHeld(job, resource)),
    job.settings.exclusive && "exclusive",
    job.phase.kind === "paused" && "paused",
    idleSinceMs && `idle for ${formatDuration((Date.now() - idleSinceMs) / 1000)}`,
  ];
  return `${job.id} (${remarks.filter(Boolean).join(", ")})`;
}

function holdersOf(placed: readonly PlacedRecord[], resource: Shortage["resource"]): string[] {
  const holders = placed
    .filter((job) => amountHeld(job, resource) > 0)
    .sort((a, b) => amountHeld(b, resource) - amountHeld(a, resource) || 0);
  if (holders.length === 0) return [];
  const named = holders.slice(0, MOST_NAMED).map((job) => describeHolder(job, resource));
  const others = holders.length > MOST_NAMED ? ` and ${plural(holders.length - MOST_NAMED, "other")}` : "";
  return [`In the way: ${holders.length === 1 ? "job" : "jobs"} ${named.join(", ")}${others}.`];
}

/** Where a limit of an account comes from, so that its user knows whom to ask for what. */
export function describeRule(users: Users, account: string, key: keyof UserSettings, flag: string): string {
  const [project, rule] = [projectOfAccount(account), users.ruleBehind(account, key)];
  if (rule !== null)
    return `That limit is the site's rule for ${rule === "default" ? "every user" : `the group ${rule}`} (\`limits\` in its configuration).`;
  return `An administrator set that limit, with \`fairwarp ${project === null ? `users set ${account}` : `projects set ${project}`} ${flag}\`.`;
}

export function inTheWayOf(job: JobRecord, wait: Wait, { jobs, users }: { jobs: JobTable; users: Users }): string[] {
  const placed = (): PlacedRecord[] =>
    [...jobs.active.values()].filter(isPlaced).filter((other) => other.id !== job.id && !isLogin(other));
  if ("shortages" in wait) {
    const here = placed().filter(({ phase }) => phase.run.node === wait.machine);
    return [...new Set(wait.shortages.flatMap(({ resource }) => holdersOf(here, resource)))];
  }
  if (wait.kind !== "user-limit") return [];
  const { key, flag, resource } = LIMITS[wait.limit];
  const { projectAccount } = wait;
  const own = placed().filter((other) =>
    projectAccount ? other.settings.project === job.settings.project : other.submission.user === job.submission.user,
  );
  return [describeRule(users, projectAccount ?? job.submission.user, key, flag), ...holdersOf(own, resource)];
}

/** The limits that the job has from the site's rules, and not by its own asking. */
export function siteLimitsOf({ submission: { siteLimits }, settings }: JobRecord): string[] {
  const { timeLimitSeconds, memoryBytes } = siteLimits ?? {};
  return [
    timeLimitSeconds &&
      timeLimitSeconds === settings.timeLimitSeconds &&
      `It gave no --time, so it has the site's ${formatDuration(timeLimitSeconds)} (--default-time or --max-time).`,
    memoryBytes &&
      memoryBytes === settings.memoryBytes &&
      `It gave no --mem, so it has the site's ${formatSize(memoryBytes)} (--default-mem).`,
  ].filter((line) => typeof line === "string");
}
