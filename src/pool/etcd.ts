// What a pool asks of etcd. One suite of tests holds the real client and the simulated one to it.
import { sumOf } from "../model/statistics.js";
import { MIB } from "../model/units.js";

export const CALL_TIMEOUT_MS: number = 2500;
/** By default etcd takes 128 operations in a transaction, counting those of its largest nested one, and 1.5 MiB. */
const MOST_OPERATIONS = 128;
const MOST_TRANSACTION_BYTES = MIB;

/** Paths are relative to the pool's prefix. */
export interface EtcdEntry {
  path: string;
  /** Null when the key has been deleted. */
  value: Buffer | null;
  revision: number;
  createdRevision: number;
}

/** A key that does not exist has the revision 0. */
export type Guard =
  { path: string; revision: number } | { path: string; createdRevision: number } | { path: string; exists: true };
export type Write =
  { path: string; value: Buffer | string; lease?: string } | { remove: string } | { removeAll: string };

/** Writes that happen together, and only if every guard holds. */
export interface EtcdStep {
  guards: Guard[];
  writes: Write[];
}

export interface EtcdListing {
  /** Oldest key first. */
  entries: EtcdEntry[];
  /** Of all the keys below the path, listed or not. */
  keyCount: number;
  revision: number;
}

/** It is kept alive until it is released, and the keys that were written under it go when it runs out. */
export interface Lease {
  readonly id: string;
  release(): void;
  /** Ends it at once. */
  revoke(): Promise<void>;
}

/** A connection to one member of etcd. A call that fails may yet have happened, so every step must be safe to repeat. */
export interface Etcd {
  /** The key, if it exists, and the revision of the whole store. */
  read(path: string): Promise<{ entry: EtcdEntry | null; revision: number }>;
  /** The keys below the path that were written after a revision. */
  readAll(path: string, afterRevision?: number, timeoutMs?: number): Promise<EtcdListing>;
  /**
   * Each step succeeds or fails by itself, and its guards may not see the writes of the steps before it. No two may
   * write the same key. Returns the revision at which each was written, or null.
   */
  commit(steps: readonly EtcdStep[]): Promise<Array<number | null>>;
  lease(seconds: number, lost: (error: Error) => void): Promise<Lease>;
  /** Returns a function that ends the watch. After `broken`, read afresh, as changes may have been skipped. */
  watch(
    path: string,
    afterRevision: number,
    changed: (entries: EtcdEntry[]) => void,
    broken: (error: Error) => void,
  ): () => void;
  close(): void;
}

export function putIfAbsent(path: string, value: Buffer | string, ...moreGuards: Guard[]): EtcdStep {
  return { guards: [{ path, revision: 0 }, ...moreGuards], writes: [{ path, value }] };
}

/** Divides steps among as few transactions as etcd will take. */
export function transactionsOf(steps: readonly EtcdStep[]): EtcdStep[][] {
  const transactions: EtcdStep[][] = [];
  let [bytes, widest] = [Infinity, 0];
  for (const step of steps) {
    const ownBytes = sumOf(step.writes, (write) => ("value" in write ? write.value.length : 0));
    const width = Math.max(step.guards.length, step.writes.length);
    [bytes, widest] = [bytes + ownBytes, Math.max(widest, width)];
    if (bytes > MOST_TRANSACTION_BYTES || transactions.at(-1)!.length + widest >= MOST_OPERATIONS) {
      transactions.push([]);
      [bytes, widest] = [ownBytes, width];
    }
    transactions.at(-1)!.push(step);
  }
  return transactions;
}
