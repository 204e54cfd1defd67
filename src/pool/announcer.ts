import { type Capacity, capacityOf } from "../accounts/charges.js";
import type { OwnSettings } from "../accounts/users.js";
import { MIB } from "../model/units.js";
import { Chore } from "./chore.js";
import type { Digests } from "./digests.js";
import type { Newcomer } from "./join.js";
import type { Membership } from "./membership.js";
import type { RoleParts } from "./parts.js";
import { type MachineLoad, type MachineRecord, PATHS } from "./records.js";

/** Load and use drift all the time. They are rounded, and written no more often than this. */
const ANNOUNCE_EVERY_MS = 5000;
const LOAD_STEP = 0.25;
const MEMORY_STEP_BYTES = 64 * MIB;

type Parts = Pick<RoleParts, "store" | "machine" | "jobs" | "obstacles" | "reservations" | "users" | "clock" | "log">;

export function describeMachine(
  { store, machine, jobs, obstacles, reservations }: Parts,
  peer: Newcomer["peer"],
  epoch: number,
): Newcomer {
  const { gpus, draining, ...fixed } = machine.forPlanner();
  return {
    home: store.idPrefix,
    peer,
    url: machine.url,
    machine: {
      ...fixed,
      // With a full disk it could record no start, and with another fault it tries only one now and then.
      draining: draining || !jobs.isWritable || obstacles.waitLeftMs > 0,
      cpuLoad: 0,
      gpus: gpus.map((gpu) => ({ ...gpu, load: 0, outsideMemoryBytes: 0 })),
    },
    reservations: reservations.here,
    epoch,
  };
}

function describeLoad({ machine, users }: Parts): MachineLoad {
  const { cpuLoad, gpus } = machine.forPlanner();
  const rounded = (load: number): number => Math.round(load / LOAD_STEP) * LOAD_STEP;
  return {
    cpuLoad: rounded(cpuLoad),
    gpus: gpus.map(({ load, outsideMemoryBytes }) => ({
      load: rounded(load),
      outsideMemoryBytes: Math.ceil(outsideMemoryBytes / MEMORY_STEP_BYTES) * MEMORY_STEP_BYTES,
    })),
    recentUse: users.useHere.filter(({ recentUseSeconds }) => recentUseSeconds > 0),
  };
}

/** Tells the pool about this machine, and tells this machine's parts about the pool's users and reservations. */
export class Announcer {
  readonly chore: Chore;
  private capacity: Capacity | null = null;

  constructor(
    private readonly parts: Parts,
    private readonly membership: Membership,
    private readonly digests: Digests,
    private readonly describeSelf: () => Newcomer,
  ) {
    this.chore = new Chore(async () => {
      this.chore.request(ANNOUNCE_EVERY_MS);
      if (membership.session) await Promise.all([this.announce(), this.announceLoad(membership.session.group)]);
    }, parts);
    membership.on("joined", () => this.chore.request());
    membership.state.on("change", ({ kinds }) => {
      if (kinds.has("users")) parts.users.pooledSettings = membership.state.users;
      if (kinds.has("machines")) this.takeMachines();
      if (kinds.has("machines") || kinds.has("loads")) this.takeUse();
    });
    digests.on("read", (_group, hasChanged) => hasChanged && this.takeUse());
  }

  async announce(): Promise<void> {
    const { membership } = this;
    const { name } = this.parts.machine;
    const path = PATHS.machine(name);
    for (;;) {
      const known = membership.state.machines.get(name)!;
      const value = JSON.stringify({ ...this.describeSelf(), group: known.group } satisfies MachineRecord);
      if (value === JSON.stringify(known)) return;
      const guards = [{ path, revision: membership.state.revisionOf(path) }];
      if ((await membership.commit([{ guards, writes: [{ path, value }] }]))[0]) return;
      await membership.catchUp();
      if (membership.state.machines.get(name)?.home !== known.home) throw new Error("this machine has lost its name");
    }
  }

  /** Says whether it was written, which it is not if someone else changed the user meanwhile. */
  async setUser(name: string, settings: OwnSettings, revision?: number): Promise<boolean> {
    const path = PATHS.user(name);
    const guards = [{ path, revision: revision ?? this.membership.state.revisionOf(path) }];
    return (await this.membership.commit([{ guards, writes: [{ path, value: JSON.stringify(settings) }] }]))[0]!;
  }

  /** A machine that joins brings its users' settings along, where the pool has none for them. */
  async shareUsers(): Promise<void> {
    const { users } = this.parts;
    for (const name of users.accounts) {
      const own = users.ownSettingsOf(name);
      if (Object.keys(own).length > 0 && !this.membership.state.users.has(name)) await this.setUser(name, own, 0);
    }
  }

  private async announceLoad(group: number): Promise<void> {
    const path = PATHS.load(group, this.parts.machine.name);
    const value = JSON.stringify(describeLoad(this.parts));
    if (value === JSON.stringify(this.membership.state.loads.get(path))) return;
    await this.membership.commit([{ guards: [], writes: [{ path, value }] }]);
  }

  private takeMachines(): void {
    const { reservations, store } = this.parts;
    const all = [...this.membership.state.machines.values()];
    reservations.elsewhere = all.flatMap((other) => (other.home === store.idPrefix ? [] : other.reservations));
    this.capacity = capacityOf(all.map(({ machine }) => machine));
  }

  private takeUse(): void {
    const { state, session } = this.membership;
    if (!session || !this.capacity) return;
    const inGroup = [...state.machines.values()].flatMap(({ home, group, machine }) =>
      group === session.group && home !== this.parts.store.idPrefix
        ? (state.loads.get(PATHS.load(group, machine.name))?.recentUse ?? [])
        : [],
    );
    this.parts.users.countAcrossPool([...inGroup, ...this.digests.recentUse], this.capacity);
  }
}
