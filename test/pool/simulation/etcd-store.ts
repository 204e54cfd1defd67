import { sumOf } from "../../../src/model/statistics.js";
import { MIB } from "../../../src/model/units.js";
import type { PoolClock } from "../../../src/pool/clock.js";
import type { EtcdEntry, EtcdListing, EtcdStep, Guard } from "../../../src/pool/etcd.js";

type Stored = EtcdEntry & { lease?: string };

export interface Backup {
  revision: number;
  keys: ReadonlyMap<string, Stored>;
  leases: ReadonlyMap<string, number>;
}

export interface Watcher {
  changed(entries: EtcdEntry[]): void;
  broken(): void;
}

export const EMPTY: Backup = { revision: 1, keys: new Map(), leases: new Map() };

function entryOf({ path, value, revision, createdRevision }: Stored): EtcdEntry {
  return { path, value, revision, createdRevision };
}

/** What a cluster of etcd members agrees on. */
export class EtcdStore {
  isUp: boolean = true;
  /** Grows at each stop, which breaks every connection. */
  starts: number = 0;
  revision: number = EMPTY.revision;
  keys: Map<string, Stored> = new Map();
  private history: EtcdEntry[][] = [];
  private readonly leases: Map<string, { seconds: number; callOff(): void }> = new Map();
  private readonly watchers: Map<string, Set<Watcher>> = new Map();
  private leaseCount: number = 0;

  constructor(private readonly clock: PoolClock) {}

  read(path: string): { entry: EtcdEntry | null; revision: number } {
    const stored = this.keys.get(path);
    return { entry: stored ? entryOf(stored) : null, revision: this.revision };
  }

  readAll(path: string, afterRevision: number): EtcdListing {
    const below = this.below(path);
    const entries = below.filter(({ revision }) => revision > afterRevision).map(entryOf);
    entries.sort((a, b) => a.createdRevision - b.createdRevision || (a.path < b.path ? -1 : 1));
    return { entries, keyCount: below.length, revision: this.revision };
  }

  /** One transaction. As in etcd, all its guards are judged before any of its writes. */
  transact(steps: readonly EtcdStep[]): Array<number | null> {
    const puts = steps.flatMap(({ writes }) => writes.flatMap((write) => ("path" in write ? write : [])));
    const widest = Math.max(...steps.flatMap(({ guards, writes }) => [guards.length, writes.length]));
    if (steps.length + widest > 128) throw new Error("too many operations in txn request");
    if (sumOf(puts, ({ value }) => value.length) > 1.5 * MIB) throw new Error("request is too large");
    if (new Set(puts.map(({ path }) => path)).size < puts.length) throw new Error("duplicate key given in txn request");
    const holds = steps.map(({ guards }) => guards.every((guard) => this.holds(guard)));
    const writes = steps.flatMap((step, at) => (holds[at] ? step.writes : []));
    if (writes.some((write) => "lease" in write && !this.leases.has(write.lease!))) throw new Error("lease not found");

    const revision = this.revision + 1;
    const entries = writes.flatMap((write): EtcdEntry[] => {
      if ("remove" in write) return this.remove(this.keys.has(write.remove) ? [this.keys.get(write.remove)!] : []);
      if ("removeAll" in write) return this.remove(this.below(write.removeAll));
      const { path, value, lease } = write;
      const createdRevision = this.keys.get(path)?.createdRevision ?? revision;
      this.keys.set(path, { path, value: Buffer.from(value), revision, createdRevision, lease });
      return [entryOf(this.keys.get(path)!)];
    });
    this.publish(entries);
    return holds.map((held) => (held ? this.revision : null));
  }

  grant(seconds: number, id: string = String(++this.leaseCount)): string {
    this.leases.get(id)?.callOff();
    this.leases.set(id, { seconds, callOff: this.clock.after(seconds * 1000, () => this.isUp && this.revoke(id)) });
    return id;
  }

  /** Says whether the lease still stood. */
  renew(id: string): boolean {
    return this.leases.has(id) && this.grant(this.leases.get(id)!.seconds, id) === id;
  }

  revoke(id: string): void {
    this.leases.get(id)?.callOff();
    this.leases.delete(id);
    this.publish(this.remove([...this.keys.values()].filter(({ lease }) => lease === id)));
  }

  /** The path must end in a slash. */
  watch(path: string, afterRevision: number, watcher: Watcher): () => void {
    for (const entries of this.history.slice(
      this.history.findLastIndex(([first]) => first!.revision <= afterRevision) + 1,
    )) {
      const below = entries.filter((entry) => entry.path.startsWith(path));
      if (below.length > 0) watcher.changed(below);
    }
    const watchers = this.watchers.get(path) ?? new Set();
    this.watchers.set(path, watchers.add(watcher));
    return () => watchers.delete(watcher);
  }

  backup(): Backup {
    const leases = new Map([...this.leases].map(([id, { seconds }]) => [id, seconds]));
    return { revision: this.revision, keys: new Map(this.keys), leases };
  }

  stop(): void {
    this.isUp = false;
    this.starts++;
    for (const watchers of this.watchers.values()) for (const watcher of watchers) watcher.broken();
    this.watchers.clear();
  }

  /** Every lease begins afresh, as it does when etcd starts. */
  start({ revision, keys, leases }: Backup = this.backup()): void {
    for (const { callOff } of this.leases.values()) callOff();
    this.leases.clear();
    [this.revision, this.keys, this.history, this.isUp] = [revision, new Map(keys), [], true];
    for (const [id, seconds] of leases) this.grant(seconds, id);
  }

  private below(path: string): Stored[] {
    const found: Stored[] = [];
    for (const stored of this.keys.values()) if (stored.path.startsWith(path)) found.push(stored);
    return found;
  }

  private holds(guard: Guard): boolean {
    const stored = this.keys.get(guard.path);
    if ("exists" in guard) return stored !== undefined;
    return "revision" in guard
      ? (stored?.revision ?? 0) === guard.revision
      : (stored?.createdRevision ?? 0) === guard.createdRevision;
  }

  private remove(stored: readonly Stored[]): EtcdEntry[] {
    const paths = stored.map(({ path }) => path).sort();
    for (const path of paths) this.keys.delete(path);
    return paths.map((path) => ({ path, value: null, revision: this.revision + 1, createdRevision: 0 }));
  }

  private publish(entries: EtcdEntry[]): void {
    if (entries.length === 0) return;
    this.revision++;
    this.history.push(entries);
    const folders = entries.flatMap(({ path }) =>
      [...path.matchAll(/\//g)].map(({ index }) => path.slice(0, index + 1)),
    );
    for (const folder of new Set(folders)) {
      for (const watcher of this.watchers.get(folder) ?? []) {
        watcher.changed(entries.filter(({ path }) => path.startsWith(folder)));
      }
    }
  }
}
