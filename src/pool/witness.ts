import type { OwnSettings } from "../accounts/users.js";
import { Documents } from "../store/documents.js";
import { type Etcd, putIfAbsent } from "./etcd.js";
import type { RoleParts } from "./parts.js";
import { type Charter, type MachineRecord, PATHS } from "./records.js";
import type { PoolState } from "./state.js";

/** This machine's last mark in its pool. */
interface PoolMark {
  prefix: string;
  foundedAtMs: number | undefined;
  epoch: number;
  revision: number;
  atMs: number;
}

interface KnownRoster {
  machines: MachineRecord[];
  users: Array<[string, OwnSettings]>;
}

function rosterOf({ machines, users }: PoolState): KnownRoster {
  return { machines: [...machines.values()], users: [...users] };
}

/**
 * Keeps enough in this machine's own database to tell when etcd has been restored or wiped. The first daemon to notice
 * begins a new epoch, in which every machine must write back what it knows.
 */
export class Witness {
  private readonly marks: Documents<PoolMark>;
  private readonly rosters: Documents<KnownRoster>;
  private latest: PoolMark | undefined;
  /** That of the pool which was joined last. */
  private foundedAtMs: number | undefined;

  constructor(
    private readonly parts: Pick<RoleParts, "database" | "store" | "events" | "clock" | "log">,
    private readonly prefix: string,
  ) {
    this.marks = new Documents(parts.database, "properties");
    this.rosters = new Documents(parts.database, "properties");
    this.latest = this.marks.get("poolMark");
  }

  /** The latest epoch in which this machine has written back. */
  get epoch(): number {
    return this.latest?.epoch ?? 0;
  }

  /** `state` is as the last session left it. */
  async check(etcd: Etcd, { foundedAtMs }: Charter, state: PoolState): Promise<void> {
    const { store, events, clock, log } = this.parts;
    const { latest } = this;
    const [mark, { entry: epochEntry }] = [await etcd.read(PATHS.mark(store.idPrefix)), await etcd.read(PATHS.epoch)];
    const epoch = Number(String(epochEntry?.value ?? 0));
    this.foundedAtMs = foundedAtMs;
    // A pool that was founded before this machine's last mark, and not the one that has it, is simply another pool.
    const isRefounded = latest?.foundedAtMs !== foundedAtMs;
    if (!latest || latest.prefix !== this.prefix || (isRefounded && (foundedAtMs ?? 0) < latest.atMs)) {
      return this.mark(etcd, epoch);
    }
    const seenRevision = Math.max(0, ...[...state.scopes.values()].map(({ revision }) => revision));
    const hasGoneBack = isRefounded || (mark.entry?.revision ?? 0) < latest.revision || mark.revision < seenRevision;
    if (!hasGoneBack && epoch === latest.epoch) return;

    await this.writeRosterBack(etcd, state);
    if (epoch > latest.epoch) return;
    const path = PATHS.epoch;
    const value = String(Math.max(clock.wallMs(), latest.epoch + 1));
    await etcd.commit([{ guards: [{ path, revision: epochEntry?.revision ?? 0 }], writes: [{ path, value }] }]);
    const warning =
      `etcd has been ${isRefounded ? "wiped" : "restored from a backup"}. ` +
      "Earlier jobs wait until every machine has written back what it knows.";
    log.warn(warning);
    events.record("daemon", warning);
  }

  /** Says that etcd now has all that this machine knows. */
  async mark(etcd: Etcd, epoch: number = this.epoch): Promise<void> {
    const { prefix, foundedAtMs } = this;
    const atMs = this.parts.clock.wallMs();
    const writes = [{ path: PATHS.mark(this.parts.store.idPrefix), value: String(atMs) }];
    const [revision] = await etcd.commit([{ guards: [], writes }]);
    this.latest = { prefix, foundedAtMs, epoch, revision: revision!, atMs };
    this.unlessDiskIsFull(() => this.marks.set("poolMark", this.latest!));
  }

  /** A time before that to which etcd has gone back, or 0. */
  async markedAtMs(etcd: Etcd): Promise<number> {
    return Number(String((await etcd.read(PATHS.mark(this.parts.store.idPrefix))).entry?.value ?? 0));
  }

  remember(state: PoolState): void {
    this.unlessDiskIsFull(() => this.rosters.set("poolRoster", rosterOf(state)));
  }

  private async writeRosterBack(etcd: Etcd, state: PoolState): Promise<void> {
    const { machines = [], users = [] } =
      (state.machines.size > 0 ? rosterOf(state) : this.rosters.get("poolRoster")) ?? {};
    await etcd.commit([
      ...machines.map((record) => putIfAbsent(PATHS.machine(record.machine.name), JSON.stringify(record))),
      ...[...new Set(machines.map(({ group }) => group))].map((group) => putIfAbsent(PATHS.knownGroup(group), "")),
      ...users.map(([name, settings]) => putIfAbsent(PATHS.user(name), JSON.stringify(settings))),
    ]);
  }

  /** An older mark only makes this machine a worse witness, which must not keep it out of its pool. */
  private unlessDiskIsFull(write: () => void): void {
    try {
      write();
    } catch (error) {
      this.parts.log.warn({ err: error }, "cannot note the pool's state in the database");
    }
  }
}
