// Each rule is worked out the slow and plain way, from the records and the machine, and not from the queue's indexes.
import assert from "node:assert/strict";
import { hasEnded, isQueued, isSuspended, stateOf } from "../../../src/jobs/record.js";
import { CONTEXT_HEADROOM_BYTES } from "../../../src/model/gpu.js";
import { accountOfProject } from "../../../src/model/project.js";
import { groupBy, sumOf } from "../../../src/model/statistics.js";
import { parseDependency } from "../../../src/slurm/syntax.js";
import { GPUS } from "./fake-machine.js";

function isMet({ kind, target }, job, { jobs }) {
  const tasks = jobs.named(kind === "aftercorr" && job.arrayIndex !== null ? `${target}_${job.arrayIndex}` : target);
  if (kind === "after") return tasks.every((task) => hasEnded(task) || task.pastRuns.length > 0 || task.phase.run?.pid);
  const allCompleted = tasks.length > 0 && tasks.every((task) => stateOf(task) === "completed");
  return tasks.every(hasEnded) && (kind === "afterany" || allCompleted === (kind !== "afternotok"));
}

function isDependencyMet(job, services) {
  if (job.submission.dependency === null) return true;
  const { any, clauses, singleton } = parseDependency(job.submission.dependency);
  const isAhead = ({ submission, settings }) =>
    submission.user === job.submission.user &&
    settings.name === job.settings.name &&
    submission.number < job.submission.number;
  if (singleton && [...services.jobs.active.values()].some(isAhead)) return false;
  return clauses.flat()[any ? "some" : "every"]((condition) => isMet(condition, job, services));
}

/** Call it as the job is handed to the machine. */
export function checkStart(id: string, services) {
  const job = services.jobs.placed.get(id);
  assert.equal(services.store.named(id)[0].attempts, job.attempts, `${id} was started before that was stored`);
  assert(job.attempts > 1 || isDependencyMet(job, services), `${id} started before its dependency was met`);
  assert(Date.parse(job.settings.beginAt ?? "1970") <= Date.now(), `${id} started before its time`);
  assert(!job.pastRuns.some(({ state }) => state === "completed"), `${id} ran again after completing`);
}

/** A job counts towards its user, and towards its project too. */
function byAccount(jobs) {
  const inProjects = jobs.filter(({ settings }) => settings.project !== null);
  return [
    ...groupBy(jobs, ({ submission }) => submission.user),
    ...groupBy(inProjects, ({ settings }) => accountOfProject(settings.project)),
  ];
}

function checkRoom({ jobs, machine, users }) {
  const placed = [...jobs.placed.values()];
  const awake = placed.filter((job) => !isSuspended(job));
  // A suspended job that is told to go is woken to do so, whether or not there is a slot.
  const working = awake.filter(({ phase }) => phase.kind !== "ending");
  assert(working.length <= machine.slots, "slots are oversold");
  assert(sumOf(placed, (job) => job.settings.memoryBytes ?? 0) <= machine.memoryBytes, "memory is oversold");
  assert(
    working.length === 1 || !working.some(({ settings }) => settings.exclusive && !settings.gpus),
    "the machine is shared",
  );
  for (const { uuid, memoryBytes } of GPUS) {
    const on = (job) => job.settings.gpus > 0 && job.phase.run.gpuUuids.includes(uuid);
    const bytesOf = ({ settings }) => (settings.gpuMemoryBytes ? settings.gpuMemoryBytes + CONTEXT_HEADROOM_BYTES : 0);
    assert(sumOf(placed.filter(on), bytesOf) <= memoryBytes, `the memory of ${uuid} is oversold`);
    const sharers = working.filter(on);
    assert(sharers.length === 1 || !sharers.some((job) => job.settings.exclusive), `${uuid} is shared`);
  }
  for (const [id, tasks] of groupBy(placed, (job) => job.submission.id)) {
    assert(tasks.length <= (tasks[0].submission.array?.limit ?? Infinity), `${id} is past its limit`);
  }
  for (const [user, own] of byAccount(placed)) {
    const { maxRunning, maxGpus, maxMemoryBytes } = users.settingsOf(user);
    assert(own.filter((job) => working.includes(job)).length <= (maxRunning ?? Infinity), `${user} runs too many jobs`);
    assert(sumOf(own, (job) => job.settings.gpus ?? 0) <= (maxGpus ?? Infinity), `${user} holds too many GPUs`);
    assert(
      sumOf(own, (job) => job.settings.memoryBytes ?? 0) <= (maxMemoryBytes ?? Infinity),
      `${user} holds too much memory`,
    );
  }
}

function checkAgainstMachine({ jobs }, machine) {
  assert.equal(jobs.placed.size, machine.live.size, "the queue and the machine disagree on what runs");
  for (const { id, phase, pastRuns, usage } of jobs.placed.values()) {
    const run = machine.live.get(id);
    assert.equal(run?.paused, phase.kind === "paused", `${id} is ${phase.kind}, and its processes are not`);
    assert(phase.kind !== "ending" || run.killAtMs < Infinity, `${id} is ending, and has not been told`);
    const runsSeconds = sumOf([...pastRuns, phase.run], (each) => each.usage.cpuSeconds);
    assert(Math.abs(usage.cpuSeconds - runsSeconds) < 1e-6, `the runs of ${id} do not add up to it`);
    assert(usage.cpuSeconds <= (machine.truth.get(id)?.cpuSeconds ?? 0) + 1e-6, `${id} was charged too much`);
  }
}

/** Call it after every event. */
export function checkState(services, machine) {
  checkRoom(services);
  checkAgainstMachine(services, machine);
}

/** Call it once the dispatcher has had its turn: the indexes must hold no job back that is free to go. */
export function checkHolds(services) {
  const { jobs } = services;
  for (const job of jobs.active.values()) {
    if (!isQueued(job) || job.dependencyMet) continue;
    const kind = jobs.dependencies.holdOn(job)?.kind;
    assert.equal(kind === undefined, isDependencyMet(job, services), `the dependency of ${job.id} is misjudged`);
  }
  for (const user of jobs.users) {
    const queued = [...jobs.active.values()].filter((job) => job.submission.user === user && isQueued(job));
    assert.equal(jobs.queuedCountOf(user), queued.length);
  }
}

/** Call it once the dispatcher has had its turn: a user with nothing running gets a slot from one who has several. */
export function checkNobodyStarves({ jobs, obstacles, dispatcher }) {
  const active = [...jobs.active.values()];
  const placed = [...jobs.placed.values()];
  // An exclusive job may have the whole machine kept for it, and one that is ending is about to free its slot.
  const isMachineKept = active.some(({ settings }) => settings.exclusive && !settings.gpus);
  if (isMachineKept || obstacles.current || placed.some(({ phase }) => phase.kind === "ending")) return;
  for (const { id, phase, submission, settings, attempts } of active) {
    const { dependency, array, user } = submission;
    const { memoryBytes, gpus, beginAt, project, priority } = settings;
    const isPlain = [dependency, array, memoryBytes, gpus, beginAt, project].every((setting) => setting === null);
    if (
      phase.kind !== "queued" ||
      phase.held ||
      !isPlain ||
      attempts > 0 ||
      placed.some((job) => job.submission.user === user)
    )
      continue;
    const running = groupBy(
      placed.filter((job) => job.phase.kind === "running"),
      (job) => job.submission.user,
    );
    const mayYield = (job) => job.settings.preempt !== "never" && job.settings.priority <= priority;
    const hoarder = [...running].find(([, own]) => own.length > 1 && own.some(mayYield));
    if (!hoarder) continue;
    const wait = JSON.stringify(dispatcher.waitOf(jobs.active.get(id)));
    assert.fail(`${id} of ${user} waits while ${hoarder[0]} has ${hoarder[1].length} slots: ${wait}`);
  }
}

/** The accounts whose jobs really hold more memory than their limit, leaving out jobs that are being ended. */
export function pastTheirMemory({ jobs, users }, machine) {
  const staying = [...jobs.placed.values()].filter(({ phase }) => phase.kind !== "ending");
  const bytesOf = ({ id, settings }) => settings.memoryBytes ?? machine.live.get(id).usage.memoryBytes;
  return byAccount(staying)
    .filter(([account, own]) => sumOf(own, bytesOf) > (users.settingsOf(account).maxMemoryBytes ?? Infinity))
    .map(([account]) => account);
}

/** What is on disk must add up at any moment, since the daemon may die at any. */
export function checkStoredAccounts({ database }) {
  const sum = (sql) => database.prepare(sql).pluck().get() ?? 0;
  const ofJobs = sum("SELECT sum(body ->> '$.usage.cpuSeconds') FROM jobs");
  assert(Math.abs(sum("SELECT sum(cpu_seconds) FROM usage") - ofJobs) < 1e-3, "the ledger and the jobs disagree");
}

export function checkEnded(job, machine) {
  const { cpuSeconds = 0, runs = 0 } = machine.truth.get(job.id) ?? {};
  assert(hasEnded(job), `${job.id} never ended`);
  assert.equal(job.pastRuns.length, runs, `${job.id} does not list each of its runs once`);
  assert(Math.abs(job.usage.cpuSeconds - cpuSeconds) < 1e-6, `${job.id} was not charged what it used`);
  assert(job.retriesUsed <= job.settings.retries, `${job.id} was retried too often`);
}
