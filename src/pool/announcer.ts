import { capacityOf } from "../accounts/charges.js";
import type { OwnSettings } from "../accounts/users.js";
import { MIB } from "../model/units.js";
import { Chore } from "./chore.js";
import type { Newcomer } from "./join.js";
import type { Membership } from "./membership.js";
import type { PoolParts } from "./parts.js";
import { type MachineRecord, PATHS } from "./records.js";
import type { StateChange } from "./state.js";

/** Load and use drift all the time. They are rounded, and written no more often than this. */
const ANNOUNCE_EVERY_MS = 5000;
const LOAD_STEP = 0.25;
const MEMORY_STEP_BYTES = 64 * MIB;

type Parts = Pick<PoolParts, "store" | "machine" | "jobs" | "obstacles" | "reservations" | "users" | "log">;

export function describeMachine(
  { store, machine, jobs, obstacles, reservations, users }: Parts,
  peer: Newcomer["peer"],
): Newcomer {
  const { cpuLoad, gpus, draining, ...fixed } = machine.forPlanner();
  const rounded = (load: number): number => Math.round(load / LOAD_STEP) * LOAD_STEP;
  return {
    home: store.idPrefix,
    peer,
    url: machine.url,
    machine: {
      ...fixed,
      // With a full disk it could record no start, and with another fault it tries only one now and then.
      draining: draining || !jobs.isWritable || obstacles.waitLeftMs > 0,
      cpuLoad: rounded(cpuLoad),
      gpus: gpus.map((gpu) => ({
        ...gpu,
        load: rounded(gpu.load),
        outsideMemoryBytes: Math.ceil(gpu.outsideMemoryBytes / MEMORY_STEP_BYTES) * MEMORY_STEP_BYTES,
      })),
    },
    reservations: reservations.here,
    recentUse: users.useHere.filter(({ recentUseSeconds }) => recentUseSeconds > 0),
  };
}

/** Tells the pool about this machine, and tells this machine's parts about the pool's users and reservations. */
export class Announcer {
  readonly chore: Chore;

  constructor(
    private readonly parts: Parts,
    private readonly membership: Membership,
    private readonly describeSelf: () => Newcomer,
  ) {
    this.chore = new Chore(async () => {
      this.chore.request(ANNOUNCE_EVERY_MS);
      if (membership.session) await this.announce();
    }, parts.log);
    this.chore.request(ANNOUNCE_EVERY_MS);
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

  absorb({ kinds }: StateChange): void {
    const { users, reservations, store } = this.parts;
    const { state } = this.membership;
    if (kinds.has("users")) users.pooledSettings = state.users;
    if (!kinds.has("machines")) return;
    const all = [...state.machines.values()];
    const others = all.filter(({ home }) => home !== store.idPrefix);
    reservations.elsewhere = others.flatMap((other) => other.reservations);
    const capacity = capacityOf(all.map(({ machine }) => machine));
    users.countAcrossPool(
      others.flatMap((other) => other.recentUse),
      capacity,
    );
  }
}
