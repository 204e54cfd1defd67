import { accountName, type Caller } from "../accounts/identity.js";
import { chooseProject } from "../accounts/projects.js";
import { siteLimitsFor } from "../accounts/site-rules.js";
import { checkStanding } from "../accounts/standing.js";
import type { Users } from "../accounts/users.js";
import type { Home } from "../host/home.js";
import { findAdoptable } from "../host/process/adoptable.js";
import { processesOfRun } from "../host/process/run-files.js";
import { lookupUserAsync } from "../host/system.js";
import { queueJobOf } from "../jobs/for-planner.js";
import { isSuspended, type JobRecord } from "../jobs/record.js";
import { RefusedError } from "../model/errors.js";
import type { AdoptionRequest } from "../model/job.js";
import type { SiteRules } from "../model/lab.js";
import { accountOfProject } from "../model/project.js";
import { sumOf } from "../model/statistics.js";
import { plural } from "../model/text.js";
import { formatSize } from "../model/units.js";
import { enterAsRunning, type UnsubmittedParts } from "./unsubmitted.js";

export interface AdoptionParts extends UnsubmittedParts {
  config: SiteRules & { node: string; multiUser: boolean };
  home: Home;
  users: Users;
}

/** Makes a job of a running process and its descendants. The job is the process's owner's, whoever asks. */
export async function adopt(
  { pid, ...asked }: AdoptionRequest,
  caller: Caller,
  parts: AdoptionParts,
): Promise<JobRecord> {
  const { config, home, jobs, users } = parts;
  checkStanding(caller, users.settingsOf(caller.user), asked);
  const found = findAdoptable(pid, { uid: caller.uid, mayTakeOthers: caller.admin && config.multiUser });
  const { process: adopted, gid, name, command, kin } = found;
  const user = await accountName(String(adopted.uid));
  const groups = (await lookupUserAsync(adopted.uid))?.groups ?? [];
  users.noteGroups(user, groups);

  for (const { id, phase, submission } of jobs.admitted) {
    const { pid: firstPid, attempt } = phase.run;
    // A run that is still being adopted has yet to list its processes.
    const awaitedPid = firstPid === null ? parts.store.launchOf(submission)?.adopted?.pid : undefined;
    const { supervisorPid, adoptedPids } = processesOfRun(home.runDirectory(id, attempt));
    if ([awaitedPid, supervisorPid, ...adoptedPids].some((each) => each && kin.has(each))) {
      throw new RefusedError(`Process ${pid}, or one that it started, is already part of job ${id}.`);
    }
  }
  const project = chooseProject(users, { user, groups, admin: caller.admin }, asked.project ?? null);
  checkLimits({ user, project, memoryBytes: found.memoryBytes }, parts);
  // The site's default memory is left out, since the process was not started with that limit in mind.
  const siteLimits = siteLimitsFor(config, { ...asked, memoryBytes: null }, 0);
  const work = { kind: "adopted" as const, user, uid: adopted.uid, gid, groups, siteLimits, command };
  const priority = Math.min(0, users.settingsOf(user).maxPriority);
  return enterAsRunning(parts, work, { name, priority, gpus: 0, ...asked, ...siteLimits, project }, { adopted });
}

/** An adopted job cannot wait for room, and one that passed a memory limit would be killed at once. */
function checkLimits(
  { user, project, memoryBytes }: { user: string; project: string | null; memoryBytes: number },
  { jobs, users }: AdoptionParts,
): void {
  const check = (account: string, whose: string, theirs: readonly JobRecord[]): void => {
    const { maxRunning, maxMemoryBytes } = users.settingsOf(account);
    if (maxRunning !== null && theirs.filter((job) => !isSuspended(job)).length >= maxRunning) {
      throw new RefusedError(`${whose} may run only ${plural(maxRunning, "job")} at once, so it was not adopted.`);
    }
    const heldBytes = memoryBytes + sumOf(theirs, (job) => queueJobOf(job).needs.memoryBytes);
    if (maxMemoryBytes !== null && heldBytes > maxMemoryBytes) {
      throw new RefusedError(
        `${whose} may hold ${formatSize(maxMemoryBytes)} of memory in jobs, and would hold ${formatSize(heldBytes)}, so it was not adopted.`,
      );
    }
  };
  check(
    user,
    `The user ${user}`,
    jobs.admitted.filter(({ submission }) => submission.user === user),
  );
  if (project === null) return;
  check(
    accountOfProject(project),
    `The project ${project}`,
    jobs.admitted.filter(({ settings }) => settings.project === project),
  );
}
