import { EventEmitter } from "node:events";
import { InputError, messageOf, RefusedError } from "../model/errors.js";
import { type PoolClock, sleep, waitAtMost } from "./clock.js";
import type { Etcd, EtcdEntry, EtcdListing, EtcdStep, Guard, Lease } from "./etcd.js";
import { agreeOnCharter, enrol, type Newcomer } from "./join.js";
import { type Charter, type MachineRecord, PATHS } from "./records.js";
import type { Secret } from "./secret.js";
import { type PoolSettings, readSettingFile } from "./settings.js";
import { PoolState } from "./state.js";

/** A dead lead is replaced when its lease runs out. */
const LEASE_SECONDS = 5;
const RECONNECT_MS = 500;
const CHECK_WATCH_MS = 5000;
/** Long enough for etcd to elect a new leader. */
const PATIENCE_MS = 5000;
/** Reading all of a long queue takes a while, and giving up early would keep a daemon out of its pool for good. */
const FULL_READ_TIMEOUT_MS = 20_000;
const SHORTEST_KEY_BYTES = 16;

export interface Session {
  etcd: Etcd;
  secret: Secret;
  lease: Lease;
  /** This machine's. */
  group: number;
  /** By path, the function that ends each watch. */
  watches: Map<string, () => void>;
}

export interface MembershipParts {
  clock: PoolClock;
  connect(): Promise<Etcd>;
  /** Whose pool it must be, or null for a multi-user one. */
  uid: number | null;
  describeSelf(): Newcomer;
  /** Runs at each join, before this machine is entered. */
  checkContinuity(etcd: Etcd, charter: Charter): Promise<void>;
}

export class EtcdUnreachableError extends RefusedError {}

/** Adds what an unreachable etcd means for the request. */
export function explained(consequence: string): (error: unknown) => never {
  return (error) => {
    throw error instanceof EtcdUnreachableError ? new RefusedError(`${error.message} ${consequence}`) : error;
  };
}

/** Keeps this daemon in its pool and `state` up to date, connecting again whenever that fails. */
export class Membership extends EventEmitter<{ joined: []; left: []; problem: [message: string] }> {
  readonly state: PoolState = new PoolState();
  /** Null while etcd is out of reach. */
  session: Session | null = null;
  /** It outlasts a session, so that daemons still talk to each other while etcd is away. */
  secret: Secret | null = null;
  private readonly ownKey: Buffer | undefined;
  private problem: string = "it has not answered yet";
  private callOff: (() => void) | undefined;
  private closed: boolean = false;

  constructor(
    private readonly settings: PoolSettings,
    private readonly parts: MembershipParts,
  ) {
    super();
    this.setMaxListeners(0);
    this.ownKey = readSettingFile(settings.poolKey);
    if (this.ownKey && this.ownKey.length < SHORTEST_KEY_BYTES) {
      throw new InputError(`The file of --pool-key must hold at least ${SHORTEST_KEY_BYTES} random bytes.`);
    }
  }

  /** Tries once. If that fails it throws, and goes on trying in the background. */
  async join(): Promise<void> {
    const { clock, uid } = this.parts;
    let etcd: Etcd | undefined;
    let lease: Lease | undefined;
    let session: Session | undefined;
    let loss: Error | undefined;
    try {
      etcd = await this.parts.connect();
      const { charter, secret } = await agreeOnCharter(etcd, uid, this.ownKey, clock);
      await this.parts.checkContinuity(etcd, charter);
      lease = await etcd.lease(LEASE_SECONDS, (error) => {
        loss = error;
        if (session) this.end(session, error);
      });
      const group = await enrol(etcd, this.parts.describeSelf(), lease.id, this.settings, clock);
      const listings = await readEach(etcd, [PATHS.roster, PATHS.group(group)]);
      if (this.closed) throw new Error("the daemon is stopping");
      if (loss) throw loss;
      session = { etcd, secret, lease, group, watches: new Map() };
      this.begin(session, listings);
    } catch (error) {
      this.session = null;
      lease?.release();
      etcd?.close();
      this.retryLater(error);
      throw error instanceof RefusedError ? error : this.unreachable();
    }
  }

  /** The session, after a short wait if it is being replaced. */
  async connected(): Promise<Session> {
    if (this.session) return this.session;
    let onJoined = (): void => {};
    const joined = new Promise<void>((resolve) => {
      onJoined = resolve;
    });
    this.once("joined", onJoined);
    await waitAtMost(this.parts.clock, PATIENCE_MS, joined);
    this.off("joined", onJoined);
    if (!this.session) throw this.unreachable();
    return this.session;
  }

  /** For a person who is waiting: repeats the call while etcd elects a leader, and then says what is wrong. */
  async patiently<T>(call: (session: Session) => Promise<T>): Promise<T> {
    const { clock } = this.parts;
    for (const giveUpAtMs = clock.uptimeMs() + PATIENCE_MS; ; await sleep(clock, RECONNECT_MS / 5)) {
      const session = await this.connected();
      try {
        return await call(session);
      } catch (error) {
        if (error instanceof RefusedError || error instanceof InputError) throw error;
        this.problem = messageOf(error);
        if (clock.uptimeMs() > giveUpAtMs) throw this.unreachable();
      }
    }
  }

  /** Says which steps were written. They show in `state` when it returns. */
  async commit(steps: readonly EtcdStep[]): Promise<boolean[]> {
    if (steps.length === 0) return [];
    // Guards are revisions of this session's. In a later one, after a restore, the same numbers could match other values.
    const { session } = this;
    if (!session) throw new Error(this.problem);
    const revisions = await session.etcd.commit(steps);
    const entries = steps.flatMap(({ writes }, at) =>
      writes.flatMap((write): EtcdEntry[] => {
        const revision = revisions[at];
        if (!revision || !("path" in write)) return [];
        return [{ path: write.path, value: Buffer.from(write.value), revision, createdRevision: revision }];
      }),
    );
    if (this.session === session) this.state.apply(entries, session.secret);
    return revisions.map((revision) => revision !== null);
  }

  /** Follows these paths from now on, beside the roster and this machine's group, and no others. */
  async follow(paths: ReadonlySet<string>): Promise<void> {
    const { session, state } = this;
    if (!session) return;
    const added = [...paths].filter((path) => !session.watches.has(path));
    const listings = await readEach(session.etcd, added);
    if (this.session !== session) return;
    const kept = [PATHS.roster, PATHS.group(session.group)];
    const dropped = [...session.watches.keys()].filter((path) => !paths.has(path) && !kept.includes(path));
    for (const path of dropped) {
      session.watches.get(path)!();
      session.watches.delete(path);
    }
    this.watch(session, listings);
    state.replace(dropped, listings, session.secret);
  }

  /** The machine's record, while it is in touch with etcd and leads its group. */
  asLead(name: string): MachineRecord | null {
    const record = this.state.machines.get(name);
    return this.session && record && this.state.leadOf(record.group) === record ? record : null;
  }

  /** Fails once the machine's lease has lapsed, and with it any role that its seniority gave it. */
  standingOf(name: string): Guard {
    return { path: PATHS.alive(name), createdRevision: this.state.alive.get(name) ?? -1 };
  }

  /** Reads what the watches of the roster and of this machine's group have not brought yet. */
  async catchUp(): Promise<void> {
    const { session } = this;
    if (!session) return;
    const entries = (await this.unseen(session)).flatMap(({ listing }) => listing.entries);
    if (this.session === session) this.state.apply(entries, session.secret);
  }

  async close(): Promise<void> {
    this.closed = true;
    this.callOff?.();
    const { session } = this;
    this.session = null;
    if (session) await waitAtMost(this.parts.clock, RECONNECT_MS * 2, session.lease.revoke());
    session?.etcd.close();
  }

  private begin(session: Session, listings: ReadonlyMap<string, EtcdListing>): void {
    this.session = session;
    this.secret = session.secret;
    this.watch(session, listings);
    this.state.replace([...this.state.scopes.keys()], listings, session.secret);
    if (!this.state.alive.has(this.parts.describeSelf().machine.name)) throw new Error("this machine's lease ran out");
    this.checkWatches(session, new Map());
    this.emit("joined");
  }

  private watch(session: Session, listings: ReadonlyMap<string, EtcdListing>): void {
    const { name } = this.parts.describeSelf().machine;
    const end = (error: unknown): void => this.end(session, error);
    for (const [path, { revision }] of listings) {
      const changed = (entries: EtcdEntry[]): void => {
        if (this.session !== session) return;
        this.state.apply(entries, session.secret, path);
        if (!this.state.alive.has(name)) end(new Error("this machine's lease ran out"));
      };
      session.watches.set(path, session.etcd.watch(path, revision, changed, end));
    }
  }

  private unseen({
    etcd,
    group,
  }: Session): Promise<Array<{ path: string; listing: EtcdListing; owedRevision: number }>> {
    const read = async (path: string): Promise<{ path: string; listing: EtcdListing; owedRevision: number }> => {
      const { revision, revisions } = this.state.scopes.get(path)!;
      const keyCount = revisions.size;
      const listing = await etcd.readAll(path, revision);
      // A deleted key leaves no entry, and shows only in the count.
      const owedRevision = listing.entries[0]?.revision ?? (listing.keyCount < keyCount ? revision + 1 : 0);
      return { path, listing, owedRevision };
    };
    return Promise.all([PATHS.roster, PATHS.group(group)].map(read));
  }

  /** A watch on a member that has lost the others just falls silent. So ask now and then what it should have brought. */
  private checkWatches(session: Session, owedRevisions: ReadonlyMap<string, number>): void {
    this.callOff = this.parts.clock.after(CHECK_WATCH_MS, async () => {
      try {
        for (const [path, revision] of owedRevisions) {
          if (this.state.scopes.get(path)!.revision < revision) throw new Error("its watch fell behind");
        }
        const owed = new Map((await this.unseen(session)).map(({ path, owedRevision }) => [path, owedRevision]));
        if (this.session === session) this.checkWatches(session, owed);
      } catch (error) {
        this.end(session, error);
      }
    });
  }

  private end(session: Session, error: unknown): void {
    if (this.session !== session) return;
    this.session = null;
    // Not revoked: if the next session is quick, the machine never looks absent.
    session.lease.release();
    session.etcd.close();
    this.retryLater(error, 0);
    this.emit("left");
  }

  private retryLater(error: unknown, afterMs: number = RECONNECT_MS): void {
    this.callOff?.();
    if (this.closed) return;
    if (messageOf(error) !== this.problem) this.emit("problem", messageOf(error));
    this.problem = messageOf(error);
    this.callOff = this.parts.clock.after(afterMs, () => this.join().catch(() => {}));
  }

  private unreachable(): EtcdUnreachableError {
    const cause = this.problem.replace(/[.\s]+$/, "");
    return new EtcdUnreachableError(`Cannot use etcd at ${this.settings.etcd.join(", ")} (${cause}).`);
  }
}

async function readEach(etcd: Etcd, paths: readonly string[]): Promise<Map<string, EtcdListing>> {
  const listings = await Promise.all(paths.map((path) => etcd.readAll(path, 0, FULL_READ_TIMEOUT_MS)));
  return new Map(paths.map((path, at) => [path, listings[at]!]));
}
