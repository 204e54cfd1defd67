import { clamp } from "../../model/statistics.js";
import type { ProcessDescription, ProcessSource } from "./proc.js";

/** Idle processes have their clocks read once a second, in this many turns. */
const IDLE_TURNS = 4;
/** A process that uses this much between two readings is read in every sweep for a while. */
const BUSY_SECONDS = 0.001;
const STAYS_BUSY_SECONDS = 2;
/** Listing /proc finds what following the pid counter has missed. */
const LISTING_GAP_SECONDS = 10;
/** Past this many new pids, listing /proc is cheaper than trying each. */
const MOST_PROBES = 4096;
/** A process that has run is described again after half the time since it last changed, within these gaps. */
const BUSY_DESCRIPTION_GAP_SECONDS = 1;
const IDLE_DESCRIPTION_GAP_SECONDS = 30;
/** The kernel gives reaped time in whole ticks. */
const TICK_ERROR_SECONDS = 0.05;

export class KnownProcess {
  parent: KnownProcess | null = null;
  readonly children: Set<KnownProcess> = new Set();
  /** Whose it is: its real uid, or that of the user whose rootless container it runs in. */
  owner: number;
  /** The supervisor of the job that it belongs to, or 0. */
  supervisorPid: number = 0;
  isGone: boolean = false;
  ranSinceDescribed: boolean = false;
  busyUntilSeconds: number = 0;
  /** What its children had used when they were last seen. Its reaped time will show that again. */
  seenReapedSeconds: number = 0;
  /** The busiest of the children that have ended since it last reaped. */
  endedChild: KnownProcess | null = null;

  constructor(
    readonly pid: number,
    public facts: ProcessDescription,
    public cpuSeconds: number,
    public describedAtSeconds: number,
    public changedAtSeconds: number,
  ) {
    this.owner = facts.uid;
  }
}

/** The processes of jobs are left out, except that one which joins a job is reported as gone. */
export interface ProcessListener {
  /** It is new, or has a new owner or name. A parent comes before its children. */
  changed(process: KnownProcess): void;
  /** Includes the time of children too short-lived to be seen. The process may have gone by now. */
  used(process: KnownProcess, cpuSeconds: number): void;
  gone(process: KnownProcess): void;
}

/**
 * Follows every process of the machine. A process whose CPU clock stands still cannot have changed, so an idle one
 * costs one system call a second. New ones are found by trying the pids that the kernel has given out meanwhile.
 */
export class ProcessWatch {
  private readonly known: Map<number, KnownProcess> = new Map();
  private supervisors: ReadonlySet<number> = new Set();
  private nowSeconds: number = 0;
  private isFirstSweep: boolean = true;
  private listedAtSeconds: number = Number.NEGATIVE_INFINITY;
  private lastPids: [earlier: number, later: number] = [0, 0];
  private toDescribe: Set<KnownProcess> = new Set();

  /** `ownPid` is the daemon's, whose children's time is the jobs'. */
  constructor(
    private readonly source: ProcessSource,
    private readonly listener: ProcessListener,
    private readonly ownPid: number,
  ) {}

  get(pid: number): KnownProcess | undefined {
    return this.known.get(pid);
  }

  /** The processes that are no job's. */
  *outside(): Iterable<KnownProcess> {
    for (const process of this.known.values()) if (process.supervisorPid === 0) yield process;
  }

  /** Everything beneath a supervisor is its job's. */
  sweep(nowSeconds: number, supervisors: ReadonlySet<number>): void {
    const turn = Math.floor(nowSeconds * IDLE_TURNS);
    const turnsDue = turn - Math.floor(this.nowSeconds * IDLE_TURNS);
    this.nowSeconds = nowSeconds;
    this.supervisors = supervisors;
    for (const pid of supervisors) this.giveToJob(pid, pid);
    this.findNew();
    this.isFirstSweep = false;

    const due: KnownProcess[] = [];
    for (const process of this.known.values()) {
      if ((process.pid + turn) % IDLE_TURNS < turnsDue || nowSeconds < process.busyUntilSeconds) due.push(process);
    }
    this.readClocks(due);
    const toDescribe = this.toDescribe;
    this.toDescribe = new Set();
    for (const process of toDescribe) if (!process.isGone) this.describe(process);
  }

  /** Takes a process and its descendants out of outside load. */
  giveToJob(pid: number, supervisorPid: number): void {
    const process = this.known.get(pid);
    if (!process || process.supervisorPid === supervisorPid) return;
    if (process.supervisorPid === 0) this.listener.gone(process);
    process.supervisorPid = supervisorPid;
    for (const child of process.children) this.giveToJob(child.pid, supervisorPid);
  }

  private findNew(): void {
    const [earlier, later] = this.lastPids;
    const last = this.source.lastPid();
    this.lastPids = [later, last];
    const hasWrapped = last < later || later < earlier;
    let candidates: number[];
    if (hasWrapped || last - earlier > MOST_PROBES || this.nowSeconds >= this.listedAtSeconds + LISTING_GAP_SECONDS) {
      this.listedAtSeconds = this.nowSeconds;
      candidates = this.source.list();
    } else {
      // A pid is given out a moment before its process can be found, so each is tried in two sweeps.
      candidates = Array.from({ length: last - earlier }, (_, at) => earlier + 1 + at);
    }
    const unknown = candidates.filter((pid) => !this.known.has(pid));
    const clocks = this.source.readClocks(unknown);
    unknown.forEach((pid, at) => {
      if (clocks[at]! >= 0) this.find(pid);
    });
  }

  private find(pid: number): KnownProcess | null {
    const known = this.known.get(pid);
    if (known || pid === 0) return known ?? null;
    const facts = this.source.describe(pid);
    const cpuSeconds = this.source.readClocks([pid])[0]!;
    if (!facts || cpuSeconds < 0) return null;
    // What was used before the first sweep is charged to nobody.
    const isOld = this.isFirstSweep;
    const changedAtSeconds = isOld ? Number.NEGATIVE_INFINITY : this.nowSeconds;
    const process = new KnownProcess(pid, facts, cpuSeconds, this.nowSeconds, changedAtSeconds);
    this.known.set(pid, process);
    this.link(process);
    process.supervisorPid = this.supervisors.has(pid) ? pid : (process.parent?.supervisorPid ?? 0);
    if (process.supervisorPid !== 0) return process;

    process.owner = this.ownerOf(process);
    this.listener.changed(process);
    if (isOld) return process;
    // A login's first process starts as root, and changes user within moments.
    process.busyUntilSeconds = this.nowSeconds + STAYS_BUSY_SECONDS;
    process.ranSinceDescribed = true;
    this.listener.used(process, cpuSeconds + facts.reapedSeconds);
    return process;
  }

  private link(process: KnownProcess): void {
    process.parent?.children.delete(process);
    process.parent = this.find(process.facts.parent);
    process.parent?.children.add(process);
  }

  private ownerOf({ pid, facts, parent }: KnownProcess): number {
    const mayBeContained = parent !== null && parent.owner !== 0 && parent.owner !== facts.uid;
    return mayBeContained && this.source.hasOwnUsers(pid) ? parent.owner : facts.uid;
  }

  private readClocks(processes: readonly KnownProcess[]): void {
    const clocks = this.source.readClocks(processes.map(({ pid }) => pid));
    processes.forEach((process, at) => {
      if (process.isGone) return;
      const usedSeconds = clocks[at]! - process.cpuSeconds;
      // A clock that has gone back belongs to a new process with the same pid.
      if (usedSeconds < 0) {
        this.bury(process);
        return;
      }
      process.cpuSeconds = clocks[at]!;
      if (process.supervisorPid !== 0) {
        this.takeBackIfLeft(process);
        return;
      }
      if (usedSeconds > 0) {
        process.ranSinceDescribed = true;
        if (usedSeconds >= BUSY_SECONDS) process.busyUntilSeconds = this.nowSeconds + STAYS_BUSY_SECONDS;
        this.listener.used(process, usedSeconds);
      }
      if (process.ranSinceDescribed && this.isDescriptionDue(process)) this.toDescribe.add(process);
    });
  }

  /** An adopted process can outlive its job. Its past is the job's, and is not charged again. */
  private takeBackIfLeft(process: KnownProcess): void {
    if (this.supervisors.has(process.supervisorPid) || this.known.has(process.supervisorPid)) return;
    const facts = this.source.describe(process.pid);
    if (!facts) return;
    Object.assign(process, { facts, supervisorPid: 0, owner: facts.uid, seenReapedSeconds: 0 });
    this.listener.changed(process);
  }

  private isDescriptionDue(process: KnownProcess): boolean {
    const { describedAtSeconds, changedAtSeconds, busyUntilSeconds, children } = process;
    const isBusy = this.nowSeconds < busyUntilSeconds || children.size > 0;
    const longestGap = isBusy ? BUSY_DESCRIPTION_GAP_SECONDS : IDLE_DESCRIPTION_GAP_SECONDS;
    return this.nowSeconds >= describedAtSeconds + Math.min((describedAtSeconds - changedAtSeconds) / 2, longestGap);
  }

  private describe(process: KnownProcess): void {
    if (process.supervisorPid !== 0) return;
    const before = process.facts;
    const facts = this.source.describe(process.pid);
    if (facts?.startTicks !== before.startTicks) {
      this.bury(process);
      if (facts) this.find(process.pid);
      return;
    }
    Object.assign(process, { facts, describedAtSeconds: this.nowSeconds, ranSinceDescribed: false });
    if (facts.parent !== before.parent) this.link(process);
    if (facts.uid !== before.uid) process.owner = this.ownerOf(process);
    if (facts.uid !== before.uid || facts.name !== before.name || facts.isZombie !== before.isZombie) {
      process.changedAtSeconds = this.nowSeconds;
      this.listener.changed(process);
    }
    if (facts.reapedSeconds > before.reapedSeconds)
      this.chargeReaped(process, facts.reapedSeconds - before.reapedSeconds);
  }

  /** Charges the part of the ended children's time that no sweep saw. */
  private chargeReaped(process: KnownProcess, reapedSeconds: number): void {
    process.changedAtSeconds = this.nowSeconds;
    // An idle child's end may not have been noticed yet, and its whole life would then be charged again.
    const childrenBefore = process.children.size;
    this.readClocks([...process.children]);
    const unseenSeconds = reapedSeconds - process.seenReapedSeconds;
    const { endedChild } = process;
    // A child that ended just now may show only in the next reading, and one that nobody waited for never will.
    const mostCarried = process.children.size < childrenBefore ? Number.POSITIVE_INFINITY : TICK_ERROR_SECONDS;
    process.seenReapedSeconds = clamp(-unseenSeconds, 0, mostCarried);
    process.endedChild = null;
    // Init reaps the orphans of every user, and the supervisors of an earlier daemon.
    if (unseenSeconds <= 0 || process.pid === this.ownPid || process.pid === 1 || endedChild?.supervisorPid) return;
    process.busyUntilSeconds = this.nowSeconds + STAYS_BUSY_SECONDS;
    this.listener.used(endedChild ?? process, unseenSeconds);
  }

  private bury(process: KnownProcess): void {
    process.isGone = true;
    this.known.delete(process.pid);
    process.parent?.children.delete(process);
    // Children that ended with it pass their time up through it, and the others have a new parent.
    this.readClocks([...process.children]);
    for (const child of process.children) this.toDescribe.add(child);
    if (process.supervisorPid === 0) this.listener.gone(process);

    const { parent } = process;
    process.parent = null;
    if (!parent) return;
    parent.seenReapedSeconds += process.cpuSeconds + process.facts.reapedSeconds + process.seenReapedSeconds;
    const busiest = [parent.endedChild, process.endedChild].reduce<KnownProcess>(
      (most, other) => (other && other.cpuSeconds > most.cpuSeconds ? other : most),
      process,
    );
    parent.endedChild = busiest;
    this.toDescribe.add(parent);
  }
}
