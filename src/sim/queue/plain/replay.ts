// The planner lays out every running job afresh in each pass, which a log with thousands of them cannot afford. Where
// nothing can be preempted, only its order and its backfill are left. This makes those same decisions from state that
// it keeps between passes, and a property test holds the two to the same starts.
import { secondsLeftOf } from "../../../schedule/timeline.js";
import { Engine, type ScheduledEvent } from "../../engine.js";
import { DecayedUse, type QueueResult, ReplayTotals } from "../ledger.js";
import type { QueueScenario, ScenarioJob } from "../scenario.js";
import { type Amounts, type Demand, fitsIn, Node } from "./node.js";

const PLANNING_RANK = 1;
const RESOURCES = ["cores", "memoryBytes", "gpus"] as const;

interface PlainWaitingJob extends Demand {
  entry: ScenarioJob;
  /** Its place in the log. */
  index: number;
  /** Its largest share of any resource of a machine. */
  size: number;
}

/** One user's waiting jobs, oldest first, and their place in this pass. */
interface PlainUserQueue {
  user: string;
  jobs: PlainWaitingJob[];
  runningBySize: Map<number, number>;
  runningJobs: number;
  next: number;
  recentUse: number;
  isOverdue: boolean;
  lastBlocked: PlainWaitingJob | null;
}

/** Whether nothing can be preempted, and whatever a job holds can simply be counted. */
export function isPlain({ jobs, machines, reservations }: QueueScenario): boolean {
  const [{ gpus }] = machines as [QueueScenario["machines"][number]];
  return (
    reservations.length === 0 &&
    (machines.length === 1 || gpus.length === 0) &&
    jobs.every(
      ({ job: { priority, needs } }) => priority === jobs[0]!.job.priority && needs.exclusive === needs.gpus > 0,
    )
  );
}

function count(counts: Map<number, number>, key: number, change: number): void {
  const total = (counts.get(key) ?? 0) + change;
  if (total > 0) counts.set(key, total);
  else counts.delete(key);
}

/** Positive when the first user has the better standing, and 0 when only their jobs' ages can order them. */
function leadOf(first: PlainUserQueue, second: PlainUserQueue): number {
  if (first.isOverdue !== second.isOverdue) return first.isOverdue ? 1 : -1;
  return (second.recentUse + 1) * (1 + second.runningJobs) - (first.recentUse + 1) * (1 + first.runningJobs);
}

function goesBefore(first: PlainUserQueue, second: PlainUserQueue): boolean {
  const lead = leadOf(first, second);
  if (lead !== 0) return lead > 0;
  return first.jobs[first.next]!.entry.job.submittedAtSeconds < second.jobs[second.next]!.entry.job.submittedAtSeconds;
}

function areAlike(first: PlainWaitingJob, second: PlainWaitingJob): boolean {
  const [a, b] = [first.entry.job, second.entry.job];
  return (
    first.cores === second.cores &&
    first.limitSeconds === second.limitSeconds &&
    first.memoryBytes === second.memoryBytes &&
    first.gpus === second.gpus &&
    a.preempt === b.preempt &&
    a.graceSeconds === b.graceSeconds
  );
}

class PlainReplay {
  private readonly engine: Engine = new Engine();
  private readonly ledger: ReplayTotals;
  private readonly recentUse: DecayedUse;
  private readonly nodes: Node[];
  private readonly lines = new Map<string, PlainUserQueue>();
  private readonly waitingLines = new Set<PlainUserQueue>();
  /** How many waiting jobs ask for each amount, and the least that any asks for. */
  private readonly asked = RESOURCES.map(() => new Map<number, number>());
  private readonly least: Amounts = { cores: Infinity, memoryBytes: Infinity, gpus: Infinity };
  private holdsLeft = 0;
  private nextPlan: ScheduledEvent | null = null;

  constructor(
    private readonly scenario: QueueScenario,
    private readonly onProgress?: (endedJobs: number) => void,
  ) {
    this.ledger = new ReplayTotals(scenario);
    this.recentUse = new DecayedUse(scenario);
    this.nodes = scenario.machines.map(
      ({ cores, memoryBytes, gpus }) =>
        new Node({ cores, memoryBytes, gpus: gpus.length }, scenario.settings.blindBackfillSeconds),
    );
  }

  run(): QueueResult {
    const { engine } = this;
    const { jobs } = this.scenario;
    // Each arrival schedules the next, so that the engine's heap holds only the running jobs.
    const arrive = (index: number): void => {
      this.submit(jobs[index]!, index);
      if (index + 1 < jobs.length) engine.at(jobs[index + 1]!.job.submittedAtSeconds, () => arrive(index + 1));
      this.planAt(engine.nowSeconds);
    };
    engine.at(jobs[0]!.job.submittedAtSeconds, () => arrive(0));
    engine.run();
    if (this.ledger.endedJobs < jobs.length)
      throw new Error(`${jobs.length - this.ledger.endedJobs} jobs were never run`);
    return this.ledger.result();
  }

  private planAt(timeSeconds: number): void {
    if (this.nextPlan && this.nextPlan.timeSeconds <= timeSeconds) return;
    if (this.nextPlan) this.engine.cancel(this.nextPlan);
    this.nextPlan = this.engine.at(timeSeconds, () => this.plan(), PLANNING_RANK);
  }

  private submit(entry: ScenarioJob, index: number): void {
    const { user, needs } = entry.job;
    const { cores, memoryBytes, gpus } = needs;
    const machine = this.scenario.machines[0]!;
    const size = Math.max(
      cores / machine.cores,
      memoryBytes / Math.max(1, machine.memoryBytes),
      gpus / Math.max(1, machine.gpus.length),
    );
    const waiter = { cores, memoryBytes, gpus, limitSeconds: secondsLeftOf(entry.job, 0), entry, index, size };
    if (!this.lines.has(user)) {
      const idle = { runningJobs: 0, next: 0, recentUse: 0, isOverdue: false, lastBlocked: null };
      this.lines.set(user, { user, jobs: [], runningBySize: new Map(), ...idle });
    }
    this.lines.get(user)!.jobs.push(waiter);
    this.waitingLines.add(this.lines.get(user)!);
    this.countAsked(waiter, 1);
  }

  private countAsked(waiter: PlainWaitingJob, change: number): void {
    for (const [at, resource] of RESOURCES.entries()) {
      const [counts, amount] = [this.asked[at]!, waiter[resource]];
      count(counts, amount, change);
      if (change > 0) this.least[resource] = Math.min(this.least[resource], amount);
      else if (amount === this.least[resource] && !counts.has(amount)) {
        this.least[resource] = Infinity;
        for (const other of counts.keys()) this.least[resource] = Math.min(this.least[resource], other);
      }
    }
  }

  private mayAnyStart(): boolean {
    return this.nodes.some(({ free }) => fitsIn(this.least, free));
  }

  private plan(): void {
    this.nextPlan = null;
    if (!this.mayAnyStart()) return;
    const lines = [...this.waitingLines];
    const wakeAtSeconds = this.prepare(lines);
    lines.sort((a, b) => Number(goesBefore(b, a)) - Number(goesBefore(a, b)) || a.jobs[0]!.index - b.jobs[0]!.index);
    for (const node of this.nodes) node.clearHolds();
    this.holdsLeft = this.scenario.settings.holdDepth;

    // The users' queues stay sorted. Only the one that was just served can have changed its place, and only towards the
    // back.
    for (let first = 0; first < lines.length; ) {
      const line = lines[first]!;
      if (this.consider(line) && !this.mayAnyStart()) break;
      line.isOverdue = false;
      const rival = lines[first + 1];
      if (this.holdsLeft === 0 && (!rival || leadOf(line, rival) > 0)) this.skipBlocked(line);
      if (line.next === line.jobs.length) {
        first++;
        continue;
      }
      let at = first;
      for (; at + 1 < lines.length && goesBefore(lines[at + 1]!, line); at++) lines[at] = lines[at + 1]!;
      lines[at] = line;
    }
    if (this.waitingLines.size > 0 && wakeAtSeconds < Infinity) this.planAt(wakeAtSeconds);
  }

  /** With no room left to hold, a job that cannot start changes nothing. Most of a long queue is passed over here. */
  private skipBlocked(line: PlainUserQueue): void {
    let next = line.jobs.length;
    for (const node of this.nodes) next = node.firstStartable(line.jobs, line.next, next, this.engine.nowSeconds);
    line.next = next;
  }

  /** Reads each user's standing, and returns when the next large job will have waited long enough to move up. */
  private prepare(lines: readonly PlainUserQueue[]): number {
    const { nowSeconds } = this.engine;
    const smallest = lines.reduce((size, { jobs }) => Math.min(size, jobs[0]!.size), Infinity);
    let wakeAtSeconds = Infinity;
    for (const line of lines) {
      const { size, entry } = line.jobs[0]!;
      const dueSeconds = entry.job.submittedAtSeconds + this.scenario.settings.patienceSeconds;
      if (size > smallest && dueSeconds > nowSeconds) wakeAtSeconds = Math.min(wakeAtSeconds, dueSeconds);
      line.isOverdue =
        size > smallest && dueSeconds <= nowSeconds && ![...line.runningBySize.keys()].some((other) => other >= size);
      line.recentUse = lines.length > 1 ? this.recentUse.userAt(line.user, nowSeconds).recentUse : 0;
      line.next = 0;
      line.lastBlocked = null;
    }
    return wakeAtSeconds;
  }

  /** Starts the line's next job, or passes it by, holding room for it if any holds are left. Says whether it started. */
  private consider(line: PlainUserQueue): boolean {
    const { nowSeconds } = this.engine;
    const waiter = line.jobs[line.next]!;
    let fullest: Node | undefined;
    for (const node of this.nodes) {
      if (node.canStart(waiter, nowSeconds) && node.runningJobs > (fullest?.runningJobs ?? -1)) fullest = node;
    }
    if (fullest) {
      this.start(line, waiter, fullest);
      return true;
    }
    line.next++;
    if (this.holdsLeft === 0 || (line.lastBlocked && areAlike(waiter, line.lastBlocked))) return false;
    line.lastBlocked = waiter;
    this.holdsLeft--;
    let best: { node: Node; atSeconds: number; room: Amounts } | undefined;
    for (const node of this.nodes) {
      const chance = node.firstChance(waiter, nowSeconds);
      if (chance && chance.atSeconds < (best?.atSeconds ?? Infinity)) best = { node, ...chance };
    }
    best?.node.hold(waiter, best.atSeconds, best.room);
    return false;
  }

  private start(line: PlainUserQueue, waiter: PlainWaitingJob, node: Node): void {
    const { engine, ledger } = this;
    const { entry } = waiter;
    const startSeconds = engine.nowSeconds;
    const changeRunning = (change: number): void => {
      line.runningJobs += change;
      count(line.runningBySize, waiter.size, change);
      this.recentUse.change(line.user, entry.job.needs, change, engine.nowSeconds);
    };
    line.jobs.splice(line.next, 1);
    if (line.jobs.length === 0) this.waitingLines.delete(line);
    this.countAsked(waiter, -1);
    const ending = node.start(waiter, startSeconds);
    changeRunning(1);
    ledger.started(entry, startSeconds);
    engine.at(startSeconds + entry.runSeconds, () => {
      node.end(ending);
      changeRunning(-1);
      ledger.held(entry.job.needs, engine.nowSeconds - startSeconds, engine.nowSeconds);
      ledger.completed(entry, engine.nowSeconds);
      this.onProgress?.(ledger.endedJobs);
      this.planAt(engine.nowSeconds);
    });
  }
}

/** For a scenario that `isPlain`. Its cost for each job hardly grows with the number that are running. */
export function replayPlain(scenario: QueueScenario, onProgress?: (endedJobs: number) => void): QueueResult {
  return new PlainReplay(scenario, onProgress).run();
}
