import { EventEmitter } from "node:events";
import type { OwnSettings } from "../accounts/users.js";
import { settingsFromFormat1, submissionFromFormat1 } from "../jobs/format-1.js";
import { type Filing, newJobs } from "../jobs/record.js";
import type { Machine } from "../schedule/snapshot.js";
import type { EtcdEntry, EtcdListing } from "./etcd.js";
import {
  type Batch,
  type GroupAdvice,
  type MachineLoad,
  type MachineRecord,
  PATHS,
  type PartStatus,
  type SharedJob,
} from "./records.js";
import type { Secret } from "./secret.js";

export interface StateChange {
  jobIds: string[];
  /** The kinds of key that changed, such as "machines". */
  kinds: Set<string>;
}

/** The keys below one path, which one watch keeps up to date. */
interface Scope {
  /** Everything up to here has been seen. */
  revision: number;
  revisions: Map<string, number>;
}

const PATH_PARTS = /^(?:state|groups\/(\d+))\/([^/]+)\/(.*)$/s;
const GROUP_AND_BATCH = /^(groups\/\d+\/)(?:jobs\/[^/]+\/)?/;

/** This daemon's copy of the parts of etcd that it follows. */
export class PoolState extends EventEmitter<{ change: [StateChange]; unreadable: [path: string] }> {
  /** By path. No two overlap. */
  readonly scopes: Map<string, Scope> = new Map();
  readonly machines: Map<string, MachineRecord> = new Map();
  /** The revision since which each has held a lease. */
  readonly alive: Map<string, number> = new Map();
  readonly users: Map<string, OwnSettings> = new Map();
  readonly groups: Set<number> = new Set();
  epoch: number = 0;
  /** By path. */
  readonly loads: Map<string, MachineLoad> = new Map();
  readonly advice: Map<string, GroupAdvice> = new Map();
  readonly guests: Map<string, Filing> = new Map();
  readonly batches: Map<string, Filing & { jobIds: string[] }> = new Map();
  /** Replace a job by writing to etcd, and never change it in place. */
  readonly jobs: Map<string, SharedJob> = new Map();
  /** By the job's id and the rank, with a slash between them. */
  private readonly parts: Map<string, PartStatus> = new Map();
  private roster: { live: MachineRecord[]; liveGroups: number[]; byHome: Map<string, MachineRecord> } | null = null;

  constructor() {
    super();
    this.setMaxListeners(0);
  }

  /** What a write to the key must be guarded by: 0 while it does not exist. */
  revisionOf(path: string): number {
    return this.scopeOf(path)?.revisions.get(path) ?? 0;
  }

  isFollowed(path: string): boolean {
    return this.scopeOf(path) !== undefined;
  }

  /** Stops following some paths and begins on others, as one change. */
  replace(dropped: readonly string[], listings: ReadonlyMap<string, EtcdListing>, secret: Secret): void {
    const change: StateChange = { jobIds: [], kinds: new Set() };
    for (const scope of dropped) {
      for (const path of this.scopes.get(scope)?.revisions.keys() ?? []) {
        this.take({ path, value: null, revision: 0, createdRevision: 0 }, secret, change);
      }
      this.scopes.delete(scope);
    }
    for (const [path, { entries, revision }] of listings) {
      const scope: Scope = { revision: 0, revisions: new Map() };
      this.scopes.set(path, scope);
      this.takeNewer(entries, secret, change);
      scope.revision = revision;
    }
    if (change.kinds.size > 0) this.emit("change", change);
  }

  /** A daemon applies its own writes and reads ahead of the watch, and then does not name the path that was `watched`. */
  apply(entries: readonly EtcdEntry[], secret: Secret, watched?: string): void {
    const change: StateChange = { jobIds: [], kinds: new Set() };
    this.takeNewer(entries, secret, change);
    const scope = this.scopes.get(watched ?? "");
    if (scope) scope.revision = Math.max(scope.revision, entries.at(-1)?.revision ?? 0);
    if (change.kinds.size > 0) this.emit("change", change);
  }

  /** The machines that hold a lease, longest-standing first. */
  liveMachines(group?: number): readonly MachineRecord[] {
    const { live } = this.indexedRoster();
    return group === undefined ? live : live.filter((record) => record.group === group);
  }

  /** The groups that have a live machine. The first is that of the pool's longest-standing. */
  get liveGroups(): readonly number[] {
    return this.indexedRoster().liveGroups;
  }

  /** Elected as etcd's own recipe does it, by the oldest leased key. */
  leadOf(group: number | undefined): MachineRecord | undefined {
    return this.indexedRoster().live.find((record) => record.group === group);
  }

  /** A group with no live machine leaves its affairs to that of the longest-standing machine. */
  groupInChargeOf(group: number): number | undefined {
    return this.liveGroups.includes(group) ? group : this.liveGroups[0];
  }

  machineOfHome(home: string | null): MachineRecord | undefined {
    return this.indexedRoster().byHome.get(home ?? "");
  }

  /** What the machine of that rank has said to the job's present gang. */
  partOf({ id, pool }: SharedJob, rank: number): PartStatus | undefined {
    const status = this.parts.get(`${id}/${rank}`);
    return status?.key === pool.gang?.key ? status : undefined;
  }

  /** The names of the machines that have yet to write back what they know, since etcd was restored or wiped. */
  get unreported(): string[] {
    return [...this.machines].flatMap(([name, { epoch = 0 }]) => (epoch < this.epoch ? name : []));
  }

  /** The machine with its latest load, where this daemon follows that. */
  loaded({ machine, group }: MachineRecord): Machine {
    const load = this.loads.get(PATHS.load(group, machine.name));
    if (!load) return machine;
    return { ...machine, cpuLoad: load.cpuLoad, gpus: machine.gpus.map((gpu, at) => ({ ...gpu, ...load.gpus[at] })) };
  }

  private indexedRoster(): NonNullable<PoolState["roster"]> {
    if (this.roster) return this.roster;
    const live = [...this.alive].sort(([, a], [, b]) => a - b).flatMap(([name]) => this.machines.get(name) ?? []);
    const byHome = new Map([...this.machines.values()].map((record) => [record.home, record]));
    this.roster = { live, liveGroups: [...new Set(live.map(({ group }) => group))], byHome };
    return this.roster;
  }

  private scopeOf(path: string): Scope | undefined {
    if (path.startsWith(PATHS.roster)) return this.scopes.get(PATHS.roster);
    const [batch = "", group = ""] = GROUP_AND_BATCH.exec(path) ?? [];
    return this.scopes.get(group) ?? this.scopes.get(batch);
  }

  private takeNewer(entries: readonly EtcdEntry[], secret: Secret, change: StateChange): void {
    for (const entry of entries) {
      const scope = this.scopeOf(entry.path);
      if (!scope || entry.revision <= Math.max(scope.revision, scope.revisions.get(entry.path) ?? 0)) continue;
      if (entry.value) scope.revisions.set(entry.path, entry.revision);
      else scope.revisions.delete(entry.path);
      try {
        this.take(entry, secret, change);
      } catch {
        this.emit("unreadable", entry.path);
      }
    }
  }

  private take(entry: EtcdEntry, secret: Secret, change: StateChange): void {
    const { path, value } = entry;
    const [, group, kind = "", name = ""] = PATH_PARTS.exec(path) ?? [];
    const [first = "", second = "", rank] = name.split("/");
    change.kinds.add(kind);
    const keep = <T>(map: Map<string, T>, key: string, read: () => T = (): T => JSON.parse(String(value))): void =>
      void (value ? map.set(key, read()) : map.delete(key));
    if (kind === "alive" || kind === "machines") this.roster = null;

    if (kind === "alive") keep(this.alive, name, () => entry.createdRevision);
    else if (kind === "machines") keep(this.machines, name);
    else if (kind === "users") keep(this.users, name);
    else if (kind === "groups") this.groups[value ? "add" : "delete"](Number(name));
    else if (kind === "epoch") this.epoch = Number(String(value ?? 0));
    else if (kind === "loads") keep(this.loads, path);
    else if (kind === "advice") keep(this.advice, path);
    else if (kind === "guests") keep(this.guests, path, () => ({ filedUnder: Number(first), batch: second }));
    else if (kind === "jobs" && group !== undefined) {
      const filing = { filedUnder: Number(group), batch: first };
      if (!second) this.takeBatch(filing, value && secret.open<Batch>(path, value), change);
      else if (rank) {
        keep(this.parts, `${second}/${rank}`, () => secret.open(path, value!));
        change.jobIds.push(second);
      } else if (value) this.takeJob(secret.open(path, value), change);
    }
  }

  private takeBatch(filing: Filing, batch: Batch | null, change: StateChange): void {
    const path = PATHS.batch(filing);
    if (!batch) {
      for (const id of this.batches.get(path)?.jobIds ?? []) {
        this.jobs.delete(id);
        change.jobIds.push(id);
      }
      this.batches.delete(path);
      return;
    }
    const { group, owner, submissions } = batch;
    const unclaimed = { hops: 0, movedAtMs: 0, offeredTo: null, offeredGpuUuids: [], claims: 0, attemptsAtClaim: 0 };
    const pool = { ...filing, version: 0, group, owner, lapsed: false, ...unclaimed };
    // A batch that format 1 wrote lacks the fields that came later.
    const jobs = submissions.flatMap(({ submission, indexes, settings }) =>
      newJobs(submissionFromFormat1(submission), indexes, settingsFromFormat1(settings)),
    );
    this.batches.set(path, { ...filing, jobIds: jobs.map((job) => job.id) });
    for (const job of jobs) {
      this.jobs.set(job.id, { ...job, pool });
      change.jobIds.push(job.id);
    }
  }

  private takeJob(job: Omit<SharedJob, "submission">, change: StateChange): void {
    this.jobs.set(job.id, { ...job, submission: this.jobs.get(job.id)!.submission });
    change.jobIds.push(job.id);
  }
}
