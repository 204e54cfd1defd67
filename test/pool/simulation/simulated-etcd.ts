import { type PoolClock, sleep } from "../../../src/pool/clock.js";
import {
  CALL_TIMEOUT_MS,
  type Etcd,
  type EtcdEntry,
  type EtcdListing,
  type EtcdStep,
  type Lease,
  transactionsOf,
} from "../../../src/pool/etcd.js";
import type { EtcdStore } from "./etcd-store.js";

const RESEND_MS = 400;

/** One process's way to etcd. */
export interface Wire {
  /** Stops with the process. */
  clock: PoolClock;
  /** Goes on, so that a call which has been sent arrives even if its sender dies. */
  networkClock: PoolClock;
  delayMs(): number;
  isCut(): boolean;
  /** Watches bring nothing, while calls still work. */
  isDeaf(): boolean;
  /** Is told of every answer and of all that a watch brings. */
  onRead(entries: readonly EtcdEntry[]): void;
}

/** A connection to a simulated etcd, on which calls and their answers are delayed, and may each be lost. */
export class SimulatedEtcd implements Etcd {
  private isOpen: boolean = true;
  private readonly starts: number;
  private readonly endings: Set<() => void> = new Set();

  constructor(
    private readonly store: EtcdStore,
    private readonly wire: Wire,
  ) {
    this.starts = store.starts;
  }

  async read(path: string): Promise<{ entry: EtcdEntry | null; revision: number }> {
    const answer = await this.call(() => this.store.read(path));
    this.wire.onRead(answer.entry ? [answer.entry] : []);
    return answer;
  }

  async readAll(path: string, afterRevision: number = 0, timeoutMs: number = CALL_TIMEOUT_MS): Promise<EtcdListing> {
    const listing = await this.call(() => this.store.readAll(path, afterRevision), timeoutMs);
    this.wire.onRead(listing.entries);
    return listing;
  }

  async commit(steps: readonly EtcdStep[]): Promise<Array<number | null>> {
    const revisions: Array<number | null> = [];
    for (const part of transactionsOf(steps)) revisions.push(...(await this.call(() => this.store.transact(part))));
    return revisions;
  }

  async lease(seconds: number, lost: (error: Error) => void): Promise<Lease> {
    const { store, wire } = this;
    const id = await this.call(() => store.grant(seconds));
    let isKept = true;
    const keepAlive = async (): Promise<void> => {
      for (let renewedAtMs = wire.clock.uptimeMs(); ; ) {
        await sleep(wire.clock, (seconds * 1000) / 3);
        if (!isKept || !this.isOpen) return;
        const stands = await this.call(() => store.renew(id), (seconds * 1000) / 3).catch(() => null);
        if (stands) renewedAtMs = wire.clock.uptimeMs();
        const isLost = stands === false || wire.clock.uptimeMs() - renewedAtMs > seconds * 1000;
        if (isLost && isKept) return lost(new Error("the lease is lost"));
      }
    };
    void keepAlive();
    const release = (): void => {
      isKept = false;
    };
    return { id, release, revoke: () => this.call(() => store.revoke(id)).finally(release) };
  }

  /** Each watch keeps its own order, but may overtake another. */
  watch(
    path: string,
    afterRevision: number,
    changed: (entries: EtcdEntry[]) => void,
    broken: (error: Error) => void,
  ): () => void {
    const { store, wire } = this;
    const pending: Array<() => void> = [];
    let isSilent = false;
    const deliver = (): void => {
      if (!this.endings.has(end)) return;
      if (wire.isCut()) return void wire.clock.after(RESEND_MS, deliver);
      const due = pending.splice(0);
      for (const action of due) if (this.endings.has(end)) action();
    };
    const send = (action: () => void): void => {
      if (pending.push(action) === 1) wire.clock.after(wire.delayMs(), deliver);
    };
    const watcher = {
      changed: (entries: EtcdEntry[]): void => {
        isSilent ||= wire.isDeaf();
        if (isSilent) return;
        send(() => {
          wire.onRead(entries);
          changed(entries);
        });
      },
      broken: () => send(() => broken(new Error("the connection was reset"))),
    };
    const stop = this.isConnected ? store.watch(path, afterRevision, watcher) : watcher.broken();
    const end = (): void => {
      stop?.();
      this.endings.delete(end);
    };
    this.endings.add(end);
    return end;
  }

  close(): void {
    this.isOpen = false;
    for (const end of this.endings) end();
  }

  private get isConnected(): boolean {
    return this.store.isUp && this.store.starts === this.starts;
  }

  private call<T>(action: () => T, timeoutMs: number = CALL_TIMEOUT_MS): Promise<T> {
    const { wire } = this;
    return new Promise((resolve, reject) => {
      if (!this.isOpen) throw new Error("the client is closed");
      const callOff = wire.clock.after(timeoutMs, () => reject(new Error("deadline exceeded")));
      const answer = (settle: () => void): void => {
        wire.clock.after(wire.delayMs(), () => {
          if (wire.isCut()) return;
          callOff();
          settle();
        });
      };
      wire.networkClock.after(wire.delayMs(), () => {
        if (wire.isCut()) return;
        try {
          if (!this.isConnected) throw new Error("connection refused");
          const result = action();
          answer(() => resolve(result));
        } catch (error) {
          answer(() => reject(error));
        }
      });
    });
  }
}
