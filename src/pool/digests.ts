import { EventEmitter } from "node:events";
import type { RecentUse } from "../model/lab.js";
import { groupBy, sumOf } from "../model/statistics.js";
import { decayedUse } from "../schedule/fair-share.js";
import type { HeldAmounts } from "../schedule/snapshot.js";
import { Chore } from "./chore.js";
import type { EtcdEntry } from "./etcd.js";
import type { Membership } from "./membership.js";
import type { RoleParts } from "./parts.js";
import { type GroupDigest, PATHS } from "./records.js";

const READ_GAP_MS = { idle: 5000, seekingRoom: 500 };

/** One entry for each account, as of its latest use. */
export function mergedUse(uses: readonly RecentUse[], halfLifeSeconds: number): RecentUse[] {
  return [...groupBy(uses, ({ user }) => user)].map(([user, own]) => {
    const recentUseAtMs = Math.max(...own.map((use) => use.recentUseAtMs));
    const decayed = (use: RecentUse): number =>
      decayedUse(use.recentUseSeconds, (recentUseAtMs - use.recentUseAtMs) / 1000, halfLifeSeconds);
    return { user, recentUseSeconds: sumOf(own, decayed), recentUseAtMs };
  });
}

/**
 * What the other groups say of themselves. They are read one at a time, in turn, so a larger pool makes this daemon's
 * picture older and not dearer.
 */
export class Digests extends EventEmitter<{ read: [group: number, hasChanged: boolean] }> {
  readonly chore: Chore;
  private readonly known: Map<number, GroupDigest & { revision: number }> = new Map();
  private turn: number = 0;
  private readAtMs: number = -Infinity;

  constructor(
    private readonly parts: Pick<RoleParts, "clock" | "log">,
    private readonly membership: Membership,
  ) {
    super();
    this.chore = new Chore(() => this.readNext(), parts);
    membership.on("joined", () => {
      this.known.clear();
      this.chore.request();
    });
  }

  get recentUse(): RecentUse[] {
    return [...this.known.values()].flatMap(({ recentUse }) => recentUse);
  }

  /** Undefined for a group that is down, or has not been heard from. */
  of(group: number): GroupDigest | undefined {
    return this.membership.state.liveGroups.includes(group) ? this.known.get(group) : undefined;
  }

  heldElsewhereBy(account: string): HeldAmounts {
    const holdings = [...this.known.keys()].flatMap(
      (group) => this.of(group)?.holdings.find(([holder]) => holder === account)?.[1] ?? [],
    );
    const total = (key: keyof HeldAmounts): number => sumOf(holdings, (holding) => holding[key]);
    return { runningJobs: total("runningJobs"), gpus: total("gpus"), memoryBytes: total("memoryBytes") };
  }

  /** For a lead that has a job with no room. */
  hurry(): void {
    this.chore.request(Math.max(0, this.readAtMs + READ_GAP_MS.seekingRoom - this.parts.clock.uptimeMs()));
  }

  async readAll(): Promise<void> {
    const { session } = this.membership;
    for (const entry of (await session?.etcd.readAll(PATHS.digest("")))?.entries ?? []) this.take(entry);
  }

  private async readNext(): Promise<void> {
    const { session, state } = this.membership;
    if (!session) return;
    this.chore.request(READ_GAP_MS.idle);
    const others = [...state.groups].filter((group) => group !== session.group);
    if (others.length === 0) return;
    this.readAtMs = this.parts.clock.uptimeMs();
    if (this.known.size === 0) return this.readAll();
    const { entry } = await session.etcd.read(PATHS.digest(others[this.turn++ % others.length]!));
    if (entry) this.take(entry);
  }

  private take({ path, value, revision }: EtcdEntry): void {
    const group = Number(path.slice(PATHS.digest("").length));
    if (group === this.membership.session?.group) return;
    const hasChanged = revision > (this.known.get(group)?.revision ?? 0);
    if (hasChanged) this.known.set(group, { ...JSON.parse(String(value)), revision });
    this.emit("read", group, hasChanged);
  }
}
