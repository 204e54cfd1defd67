import type { OutsideReport } from "../host/outside/outside-work.js";
import { importanceOf, OTHER_PROGRAMS } from "../host/outside/programs.js";
import { lookupUserAsync } from "../host/system.js";
import { type OutsideProgram, type OutsideUsageRow, programLabel } from "../model/outside.js";
import { rounded } from "../model/sample.js";
import type { Database } from "../store/database.js";
import { OutsideUsageStore, type OutsideUse } from "../store/outside-usage.js";
import type { UsageQuery } from "../store/usage.js";

const SMOOTHING_SECONDS = 2;
/** A program that has ended is listed until its smoothed use has fallen below this. */
const FADED_AMOUNT = 0.01;
const MOST_LISTED = 20;
/** Users choose their programs' names, so past this many the rest count as their user's other programs. */
const MOST_TOTALS = 500;

type ListedProgram = OutsideProgram & { governed: boolean };

function addTo(totals: Map<string, OutsideUse>, use: OutsideUse): void {
  const isListed = totals.size < MOST_TOTALS || totals.has(`${use.user} ${use.program}`);
  const { user, program } = isListed ? use : { ...use, program: OTHER_PROGRAMS };
  const before = totals.get(`${user} ${program}`);
  totals.set(`${user} ${program}`, {
    user,
    program,
    cpuSeconds: (before?.cpuSeconds ?? 0) + use.cpuSeconds,
    gpuSeconds: (before?.gpuSeconds ?? 0) + use.gpuSeconds,
    peakMemoryBytes: Math.max(before?.peakMemoryBytes ?? 0, use.peakMemoryBytes),
  });
}

/** Who runs what outside jobs: now, since the daemon started, and in the history. */
export class OutsideAccounts {
  /** What all processes outside jobs hold, logins included. */
  memoryBytes: number = 0;
  /** For the metrics. */
  readonly sinceStart: Map<string, OutsideUse> = new Map();
  private listed: Map<string, ListedProgram> = new Map();
  private readonly unsaved: Map<string, OutsideUse> = new Map();
  private readonly names: Map<number, Promise<string>> = new Map();
  private readonly store: OutsideUsageStore;
  private lastReport: Promise<void> = Promise.resolve();

  constructor(database: Database) {
    this.store = new OutsideUsageStore(database);
  }

  add(report: OutsideReport): void {
    this.memoryBytes = report.memoryBytes;
    const users = Promise.all(report.programs.map(({ uid }) => this.nameOf(uid)));
    this.lastReport = this.lastReport.then(async () => this.absorb(report, await users));
  }

  /** The largest of the programs that are in no login either. */
  get programs(): OutsideProgram[] {
    return this.largest(({ governed }) => !governed);
  }

  /** With the programs of logins, which hold memory outside jobs too. */
  get allPrograms(): OutsideProgram[] {
    return this.largest(() => true);
  }

  get programsInLogins(): OutsideProgram[] {
    return this.largest(({ governed }) => governed);
  }

  programsInLogin(user: string): OutsideProgram[] {
    return this.largest((each) => each.governed && each.user === user);
  }

  /** What the disk refuses is kept for the next call. */
  save(): void {
    this.store.add(Date.now(), this.unsaved.values());
    this.unsaved.clear();
  }

  report(query: UsageQuery): OutsideUsageRow[] {
    this.save();
    return this.store.report(query);
  }

  expire(beforeMs: number): void {
    this.store.expire(beforeMs);
  }

  private largest(counts: (program: ListedProgram) => boolean): OutsideProgram[] {
    const rank = (each: ListedProgram): number =>
      importanceOf({ ...each, cpuSeconds: each.cores, gpuSeconds: each.gpus });
    return [...this.listed.values()]
      .filter(counts)
      .sort((a, b) => rank(b) - rank(a))
      .slice(0, MOST_LISTED)
      .map(({ governed: _, ...each }) => ({ ...each, cores: rounded(each.cores), gpus: rounded(each.gpus) }));
  }

  /** A uid that has no account stands for itself. */
  private nameOf(uid: number): Promise<string> {
    const lookUp = async (): Promise<string> => (await lookupUserAsync(uid).catch(() => null))?.name ?? String(uid);
    if (!this.names.has(uid)) this.names.set(uid, lookUp());
    return this.names.get(uid)!;
  }

  private absorb({ seconds, programs }: OutsideReport, users: readonly string[]): void {
    const kept = Math.exp(-seconds / SMOOTHING_SECONDS);
    const earlier = this.listed;
    this.listed = new Map();
    for (const [key, each] of earlier) {
      const faded = { ...each, cores: each.cores * kept, gpus: each.gpus * kept };
      if (faded.cores + faded.gpus >= FADED_AMOUNT)
        this.listed.set(key, { ...faded, processes: 0, memoryBytes: 0, gpuMemoryBytes: 0 });
    }
    programs.forEach(({ uid: _, cpuSeconds, gpuSeconds, ...same }, at) => {
      const [user, program] = [users[at]!, programLabel(same)];
      const before = earlier.get(`${user} ${program}`);
      const smoothed = (rate: number | undefined, usedSeconds: number): number => {
        const now = seconds > 0 ? usedSeconds / seconds : 0;
        return kept * (rate ?? now) + (1 - kept) * now;
      };
      const rates = { cores: smoothed(before?.cores, cpuSeconds), gpus: smoothed(before?.gpus, gpuSeconds) };
      this.listed.set(`${user} ${program}`, { user, ...same, ...rates });
      if (same.governed) return;
      const use = { user, program, cpuSeconds, gpuSeconds, peakMemoryBytes: same.memoryBytes };
      for (const totals of [this.unsaved, this.sinceStart]) addTo(totals, use);
    });
  }
}
