import { basename } from "node:path";
import { type Caller, mayControl } from "../accounts/identity.js";
import { chooseProject, projectNames } from "../accounts/projects.js";
import type { Reservations } from "../accounts/reservations.js";
import { siteLimitsFor } from "../accounts/site-rules.js";
import { checkStanding } from "../accounts/standing.js";
import type { Users } from "../accounts/users.js";
import { queueJobOf } from "../jobs/for-planner.js";
import { type JobRecord, type Launch, newJobs, type Submission } from "../jobs/record.js";
import { bytesOf } from "../model/bytes.js";
import { ForbiddenError, InputError, RefusedError } from "../model/errors.js";
import { CONTEXT_HEADROOM_BYTES } from "../model/gpu.js";
import { DEFAULT_SETTINGS, type JobRequest, type JobSettings } from "../model/job.js";
import type { SiteRules } from "../model/lab.js";
import { accountOfProject } from "../model/project.js";
import { plural, quoted } from "../model/text.js";
import { formatSize } from "../model/units.js";
import { neverFits } from "../schedule/admission.js";
import { describeNeverFits } from "../schedule/explain.js";
import type { QueueSnapshot } from "../schedule/snapshot.js";
import { namesProject } from "../slurm/site.js";
import { formatDependency, parseArray, parseDependency } from "../slurm/syntax.js";
import type { JobStore, NewSubmission } from "../store/jobs.js";
import type { JobTable } from "./job-table.js";

const MAX_ACTIVE_JOBS_PER_USER: number = 20_000;
/** With `aftercorr`, each task of an array waits on a counterpart of its own in every array that is named. */
const MAX_COUNTERPARTS: number = 100_000;

export interface IntakeParts {
  config: SiteRules;
  store: JobStore;
  jobs: JobTable;
  users: Users;
  reservations: Reservations;
}

/** Turns requests into the records that they would add, or refuses them all. It changes nothing. */
export function prepareSubmissions(
  requests: readonly JobRequest[],
  caller: Caller,
  snapshot: QueueSnapshot,
  parts: IntakeParts,
  firstNumber: number = parts.store.nextNumber,
): NewSubmission[] {
  const prepared: NewSubmission[] = [];
  const submittedAtMs = Date.now();
  let number = firstNumber;
  parts.users.noteGroups(caller.user, caller.groups);
  let activeCount = parts.jobs.unfinishedOf(caller.user).size;

  for (const request of requests) {
    const array = request.array === undefined ? null : parseArray(request.array);
    const indexes = array?.indexes ?? [null];
    activeCount += indexes.length;
    if (activeCount > MAX_ACTIVE_JOBS_PER_USER) {
      throw new InputError(
        `A user can have at most ${MAX_ACTIVE_JOBS_PER_USER} unfinished jobs. Submit the rest later.`,
      );
    }
    if (array && request.attached) throw new InputError("An array cannot run in the foreground. Use `submit`.");

    const asked = settingsOf(request, caller, parts);
    const siteLimits = siteLimitsFor(parts.config, request, mostMemoryFor(caller, asked, snapshot, parts.users));
    const settings = { ...asked, ...siteLimits };
    const submission: Submission = {
      id: `${parts.store.idPrefix}-${number}`,
      number,
      kind: "job",
      user: caller.user,
      uid: caller.uid,
      gid: caller.gid,
      command: request.command,
      cwd: request.cwd,
      dependency: request.dependency
        ? resolveDependency(request.dependency, indexes.length, prepared, caller, parts.jobs)
        : null,
      array: array && { count: indexes.length, min: array.indexes[0]!, max: array.indexes.at(-1)!, limit: array.limit },
      batchScript: request.script !== undefined,
      attached: request.attached ?? false,
      held: request.hold ?? false,
      submittedAtMs,
      groups: caller.groups,
      siteLimits,
    };
    const jobs = newJobs(submission, indexes, settings);
    number += jobs.length;
    checkFit(jobs[0]!, snapshot, "submitted");
    prepared.push({ submission, launch: launchOf(request), jobs });
  }
  return prepared;
}

/** Refuses a job that could not start however long it waited. */
export function checkFit(job: JobRecord, snapshot: QueueSnapshot, verb: "submitted" | "changed"): void {
  const cause = neverFits(queueJobOf(job), snapshot, Date.now() / 1000);
  if (!cause) return;
  const { name, gpuMemoryBytes } = job.settings;
  const headroom =
    gpuMemoryBytes === null
      ? ""
      : ` GPU memory counts ${formatSize(CONTEXT_HEADROOM_BYTES)} more for the job's context.`;
  throw new RefusedError(`${quoted(name)} was not ${verb}: ${describeNeverFits(cause)}.${headroom}`);
}

function settingsOf(request: JobRequest, caller: Caller, { users, reservations }: IntakeParts): JobSettings {
  const {
    command,
    cwd,
    environment,
    umask,
    limits,
    nice,
    bytes,
    script,
    openMode,
    array,
    dependency,
    attached,
    hold,
    windowSize,
    ...asked
  } = request;
  const user = users.settingsOf(caller.user);
  checkStanding(caller, user, asked);
  const defaults = { ...DEFAULT_SETTINGS, name: basename(command[0]!), priority: Math.min(0, user.maxPriority) };
  const settings: JobSettings = { ...defaults, ...asked };
  if (settings.gpuMemoryBytes !== null) settings.gpus ??= 1;
  checkSettings(settings);
  const account = settings.slurm?.account;
  const ofAccount = account === undefined ? undefined : projectNames(users).find((name) => namesProject(account, name));
  settings.project = chooseProject(users, caller, settings.project ?? ofAccount ?? null);
  checkSpanning(settings);
  if (settings.reservation !== null) {
    const reservation = reservations.find(settings.reservation);
    if (!mayControl(caller, reservation))
      throw new ForbiddenError(`Reservation ${reservation.id} is for ${reservation.user}.`);
    settings.reservation = reservation.id;
  }
  return settings;
}

function mostMemoryFor(caller: Caller, { project }: JobSettings, { machines }: QueueSnapshot, users: Users): number {
  const accounts = project === null ? [caller.user] : [caller.user, accountOfProject(project)];
  const limits = accounts.map((account) => users.settingsOf(account).maxMemoryBytes ?? Infinity);
  return Math.min(Math.max(0, ...machines.map(({ memoryBytes }) => memoryBytes)), ...limits);
}

function checkSpanning({ nodes, ntasks, requestedNode, image }: JobSettings): void {
  if (nodes === 1) return;
  if (requestedNode !== null) throw new InputError("--node names one machine, so it cannot go with --nodes.");
  if (image !== null) throw new InputError("A job with --image runs on one machine, so it cannot have --nodes.");
  if ((ntasks ?? nodes) < nodes)
    throw new InputError(`--ntasks ${ntasks} leaves some of ${nodes} machines with no task.`);
}

/** Refuses settings that contradict each other. */
export function checkSettings({ targetRate, maxRate, gpus, gpuMemoryBytes }: JobSettings): void {
  if (gpuMemoryBytes !== null && !gpus) throw new InputError("--gpu-memory needs at least one GPU.");
  if (targetRate !== null && maxRate !== null && targetRate > maxRate) {
    throw new InputError(
      `--target-rate ${targetRate} is above --max-rate ${maxRate}. Lower the one or raise the other.`,
    );
  }
}

function resolveDependency(
  text: string,
  taskCount: number,
  earlier: readonly NewSubmission[],
  caller: Caller,
  jobs: JobTable,
): string {
  const dependency = parseDependency(text);
  const conditions = dependency.clauses.flat();
  if (taskCount * conditions.filter(({ kind }) => kind === "aftercorr").length > MAX_COUNTERPARTS) {
    throw new InputError(`An array can wait on at most ${plural(MAX_COUNTERPARTS, "task")} in all through aftercorr.`);
  }
  for (const condition of conditions) {
    const position = /^#(\d+)$/.exec(condition.target)?.[1];
    const id =
      position === undefined ? jobs.resolve(condition.target, caller.user) : earlier[Number(position)]?.submission.id;
    if (id === undefined)
      throw new InputError(`The dependency ${quoted(condition.target)} is not an earlier job of this request.`);
    if (
      condition.kind !== "after" &&
      condition.kind !== "afterany" &&
      (jobs.get(id)?.submission.kind ?? "job") !== "job"
    ) {
      throw new InputError(
        `Job ${id} was not started by Fairwarp, so whether it succeeds cannot be known. Use afterany.`,
      );
    }
    condition.target = id;
  }
  return formatDependency(dependency);
}

function launchOf({
  command,
  cwd,
  environment = {},
  umask = 0o022,
  limits,
  nice,
  bytes = {},
  script,
  openMode,
  windowSize,
}: JobRequest): Launch {
  const decoded = (base64: string): string => Buffer.from(base64, "base64").toString("latin1");
  const items = (packed: string | undefined, texts: string[]): string[] =>
    packed === undefined
      ? texts.map((text) => bytesOf(text).toString("latin1"))
      : decoded(packed).split("\0").slice(0, -1);
  const launch = {
    command: items(bytes.command, command),
    environment: items(
      bytes.environment,
      Object.entries(environment).map(([name, value]) => `${name}=${value}`),
    ),
    cwd: items(bytes.cwd, [cwd])[0] ?? "",
    umask,
    limits,
    nice,
    script: script === undefined ? null : decoded(script),
    openMode,
    windowSize,
  };
  if (!launch.command[0]) throw new InputError("The command is empty.");
  if (!launch.cwd.startsWith("/")) throw new InputError("The job's folder must be an absolute path.");
  return launch;
}
