import { EventEmitter, once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { IOptions, Lease } from "etcd3";
import { InputError, messageOf, RefusedError } from "../model/errors.js";
import { clientOptions, type Entry, Etcd, type Guard, type Step } from "./etcd.js";
import { agreeOnCharter, enrol, type Newcomer } from "./join.js";
import { type MachineRecord, PATHS, type SharedJob } from "./records.js";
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
}

export class EtcdUnreachableError extends RefusedError {}

/** Keeps this daemon in its pool and `state` up to date, connecting again whenever that fails. */
export class Membership extends EventEmitter<{ joined: []; problem: [message: string] }> {
  readonly state: PoolState = new PoolState();
  /** Null while etcd is out of reach. */
  session: Session | null = null;
  /** It outlasts a session, so that daemons still talk to each other while etcd is away. */
  secret: Secret | null = null;
  private readonly options: IOptions;
  private readonly ownKey: Buffer | undefined;
  private problem: string = "it has not answered yet";
  private timer: NodeJS.Timeout | undefined;
  private closed: boolean = false;

  constructor(
    private readonly settings: PoolSettings,
    private readonly uid: number | null,
    private readonly describeSelf: () => Newcomer,
  ) {
    super();
    this.setMaxListeners(0);
    this.options = clientOptions(settings);
    this.ownKey = readSettingFile(settings.poolKey);
    if (this.ownKey && this.ownKey.length < SHORTEST_KEY_BYTES) {
      throw new InputError(`The file of --pool-key must hold at least ${SHORTEST_KEY_BYTES} random bytes.`);
    }
  }

  /** Tries once. If that fails it throws, and goes on trying in the background. */
  async join(): Promise<void> {
    let etcd: Etcd | undefined;
    let lease: Lease | undefined;
    try {
      etcd = await Etcd.connect(this.options, this.settings.etcdPrefix);
      const secret = await agreeOnCharter(etcd, this.uid, this.ownKey);
      lease = etcd.lease(LEASE_SECONDS);
      const [newcomer, leaseId] = [this.describeSelf(), await lease.grant()];
      await enrol(etcd, newcomer, leaseId, this.settings);
      const { entries, revision } = await etcd.readAll(PATHS.state, 0, FULL_READ_TIMEOUT_MS);
      if (this.closed) throw new Error("the daemon is stopping");
      // The client reports a lost lease once, and nobody has been listening yet.
      if (lease.revoked()) throw new Error("this machine's lease ran out");
      this.begin({ etcd, secret, lease }, entries, revision);
    } catch (error) {
      lease?.release();
      etcd?.close();
      this.retryLater(error);
      throw error instanceof RefusedError ? error : this.unreachable();
    }
  }

  /** The session, after a short wait if it is being replaced. */
  async connected(): Promise<Session> {
    if (!this.session) await once(this, "joined", { signal: AbortSignal.timeout(PATIENCE_MS) }).catch(() => {});
    if (!this.session) throw this.unreachable();
    return this.session;
  }

  /** For a person who is waiting: repeats the call while etcd elects a leader, and then says what is wrong. */
  async patiently<T>(call: (session: Session) => Promise<T>): Promise<T> {
    for (const giveUpAtMs = performance.now() + PATIENCE_MS; ; await sleep(RECONNECT_MS / 5)) {
      const session = await this.connected();
      try {
        return await call(session);
      } catch (error) {
        if (error instanceof RefusedError || error instanceof InputError) throw error;
        this.problem = messageOf(error);
        if (performance.now() > giveUpAtMs) throw this.unreachable();
      }
    }
  }

  /** Says which steps were written. They show in `state` when it returns. */
  async commit(steps: readonly Step[]): Promise<boolean[]> {
    if (steps.length === 0) return [];
    const { etcd, secret } = await this.connected();
    const revisions = await etcd.commit(steps);
    const entries = steps.flatMap(({ writes }, at) =>
      writes.flatMap((write): Entry[] => {
        const revision = revisions[at];
        if (!revision || !("path" in write) || !write.path.startsWith(PATHS.state)) return [];
        return [{ path: write.path, value: Buffer.from(write.value), revision, createdRevision: revision }];
      }),
    );
    if (this.session?.etcd === etcd) this.state.apply(entries, secret);
    return revisions.map((revision) => revision !== null);
  }

  /** Replaces a job, unless anyone has written it since the revision that `state` shows. */
  jobStep(job: SharedJob, ...moreGuards: Guard[]): Step {
    const path = PATHS.job(job);
    const batchExists: Guard = { path: PATHS.batch(job.pool.batch), exists: true };
    return {
      guards: [{ path, revision: this.state.revisionOf(path) }, batchExists, ...moreGuards],
      writes: [{ path, value: this.secret!.seal(path, { ...job, submission: undefined }) }],
    };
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

  /** Reads what the watch has not brought yet. */
  async catchUp(): Promise<void> {
    const { session, state } = this;
    if (session) state.apply((await session.etcd.readAll(PATHS.state, state.revision)).entries, session.secret);
  }

  async close(): Promise<void> {
    this.closed = true;
    clearTimeout(this.timer);
    const { session } = this;
    this.session = null;
    await Promise.race([session?.lease.revoke().catch(() => {}), sleep(RECONNECT_MS * 2, null, { ref: false })]);
    session?.etcd.close();
  }

  private begin(session: Session, entries: Entry[], revision: number): void {
    const { etcd, secret, lease } = session;
    const { name } = this.describeSelf().machine;
    const end = (error: unknown): void => this.end(session, error);
    this.session = session;
    this.secret = secret;
    lease.on("lost", end);
    const changed = (changes: Entry[]): void => {
      if (this.session !== session || changes.length === 0) return;
      this.state.apply(changes, secret, changes.at(-1)!.revision);
      if (!this.state.alive.has(name)) end(new Error("this machine's lease ran out"));
    };
    etcd.watch(PATHS.state, revision, changed, end);
    this.state.replace(entries, revision, secret);
    this.checkWatch(session, revision, 0);
    this.emit("joined");
  }

  /** A watch on a member that has lost the others just falls silent. So ask now and then what it should have brought. */
  private checkWatch(session: Session, checkedRevision: number, dueRevision: number): void {
    this.timer = setTimeout(async () => {
      try {
        if (this.state.revision < dueRevision) throw new Error("its watch fell behind");
        const { revision } = await session.etcd.read(PATHS.charter);
        const isCurrent = revision <= Math.max(checkedRevision, this.state.revision);
        const nextDueRevision = isCurrent ? 0 : await this.revisionOwed(session.etcd);
        if (this.session === session) this.checkWatch(session, revision, nextDueRevision);
      } catch (error) {
        this.end(session, error);
      }
    }, CHECK_WATCH_MS);
  }

  /** A revision that the watch has yet to reach, or 0. A deleted key leaves no entry, and shows only in the count. */
  private async revisionOwed(etcd: Etcd): Promise<number> {
    const { revision, keyCount } = this.state;
    const now = await etcd.readAll(PATHS.state, revision);
    return now.entries[0]?.revision ?? (now.keyCount < keyCount ? revision + 1 : 0);
  }

  private end(session: Session, error: unknown): void {
    if (this.session !== session) return;
    this.session = null;
    // Not revoked: if the next session is quick, the machine never looks absent.
    session.lease.release();
    session.etcd.close();
    this.retryLater(error, 0);
  }

  private retryLater(error: unknown, afterMs: number = RECONNECT_MS): void {
    clearTimeout(this.timer);
    if (this.closed) return;
    if (messageOf(error) !== this.problem) this.emit("problem", messageOf(error));
    this.problem = messageOf(error);
    this.timer = setTimeout(() => this.join().catch(() => {}), afterMs);
  }

  private unreachable(): EtcdUnreachableError {
    const cause = this.problem.replace(/[.\s]+$/, "");
    return new EtcdUnreachableError(`Cannot use etcd at ${this.settings.etcd.join(", ")} (${cause}).`);
  }
}
