import { PATHS } from "../../../src/pool/records.js";
import { type Backup, EMPTY } from "./etcd-store.js";
import type { Member } from "./member.js";
import type { SimulatedPool } from "./simulated-pool.js";

type Condition = "isCutFromEtcd" | "isCutFromPeers" | "isDeaf";

/** Breaks a simulated pool at random. Every fault but a machine's removal mends itself after a while. */
export class Faults {
  readonly counts: Map<string, number> = new Map();
  /** What was done, for whoever replays a seed. */
  readonly story: string[] = [];
  readonly removed: Set<Member> = new Set();
  unmended: number = 0;
  private backups: Array<{ atMs: number; backup: Backup }> = [];
  /** What only a removed machine knew cannot be written back to a restored etcd, so a trial has one or the other. */
  private readonly removesMachines: boolean;

  constructor(private readonly pool: SimulatedPool) {
    this.removesMachines = pool.random.chance(0.25);
  }

  takeBackup(): void {
    const { store, clock } = this.pool;
    if (store.isUp) this.backups.push({ atMs: clock.wallMs(), backup: store.backup() });
  }

  strike(): void {
    const { random, members } = this.pool;
    const member = random.pick([...members.values()].filter((candidate) => !this.removed.has(candidate)));
    const faults: Array<[kind: string, cause: () => boolean]> = [
      ["daemon crashes", () => this.kill(member, () => member.crash())],
      ["daemon crashes", () => this.kill(member, () => member.crash())],
      ["power cuts", () => this.kill(member, () => member.losePower())],
      ["partitions from etcd", () => this.impose(member, ["isCutFromEtcd"])],
      ["partitions from everything", () => this.impose(member, ["isCutFromEtcd", "isCutFromPeers"])],
      ["silent watches", () => this.deafen(member)],
      ["slow networks", () => this.slow(member)],
      ["lease losses", () => this.revokeLease(member)],
      ["outages of etcd", () => this.stopEtcd(undefined)],
      ["restores of etcd", () => !this.removesMachines && this.restore()],
      ["wipes of etcd", () => !this.removesMachines && random.chance(0.4) && this.stopEtcd(EMPTY)],
      ["machines removed", () => this.removesMachines && this.remove(member)],
    ];
    for (const [kind, cause] of random.shuffled(faults)) {
      if (!cause()) continue;
      this.counts.set(kind, (this.counts.get(kind) ?? 0) + 1);
      this.story.push(`${Math.round(this.pool.time.elapsedMs)} ${kind} ${member.name}`);
      return;
    }
  }

  private mendLater(mend: () => void, mostSeconds: number = 16): true {
    this.unmended++;
    this.pool.clock.after(1000 * this.pool.random.logBetween(0.2, mostSeconds), () => {
      this.unmended--;
      mend();
    });
    return true;
  }

  private kill(member: Member, how: () => void): boolean {
    if (!member.services) return false;
    how();
    return this.mendLater(() => void member.boot());
  }

  private impose(member: Member, conditions: Condition[]): boolean {
    if (member.isCutFromEtcd) return false;
    for (const condition of conditions) member[condition] = true;
    return this.mendLater(() => {
      for (const condition of conditions) member[condition] = false;
    });
  }

  /** A real watch skips nothing: one that has fallen silent stays so until it is replaced. */
  private deafen(member: Member): boolean {
    const membership = member.serving?.pool?.membership;
    if (!membership?.session || member.isDeaf) return false;
    member.isDeaf = true;
    membership.once("left", () => {
      member.isDeaf = false;
    });
    return true;
  }

  private slow(member: Member): boolean {
    if (member.slowness > 1) return false;
    member.slowness = 100;
    return this.mendLater(() => {
      member.slowness = 1;
    });
  }

  private revokeLease({ name }: Member): boolean {
    const { store } = this.pool;
    const lease = store.isUp ? store.keys.get(PATHS.alive(name))?.lease : undefined;
    if (lease !== undefined) store.revoke(lease);
    return lease !== undefined;
  }

  /** Only a daemon that has been in the pool since a backup can tell that it was restored, and any may come first. */
  private restore(): boolean {
    const noticeableBeforeMs = Math.min(...[...this.pool.members.values()].map(({ markedAtMs }) => markedAtMs));
    const usable = this.backups.filter(({ atMs }) => atMs < noticeableBeforeMs);
    return usable.length > 0 && this.stopEtcd(this.pool.random.pick(usable).backup);
  }

  private stopEtcd(backup: Backup | undefined): boolean {
    const { store } = this.pool;
    if (!store.isUp) return false;
    store.stop();
    if (backup) this.backups = [];
    return this.mendLater(() => store.start(backup), 8);
  }

  private remove(member: Member): boolean {
    if (this.removed.size > 0 || !member.services) return false;
    this.removed.add(member);
    member.losePower();
    const forget = async (): Promise<void> => {
      const lab = this.pool.random.pick([...this.pool.members.values()]).serving?.lab;
      // The daemon that is asked may refuse, or crash before it answers.
      Promise.resolve(lab?.forget(member.name)).catch(() => {});
      const { store } = this.pool;
      if (store.keys.has(PATHS.machine(member.name))) this.mendLater(forget);
    };
    return this.mendLater(forget);
  }
}
