import { DEFAULT_USER_SETTINGS, type RecentUse, type UsageAmounts, type UserSettings } from "../model/lab.js";
import { groupBy, sumOf } from "../model/statistics.js";
import { decayedUse } from "../schedule/fair-share.js";
import type { QueueUser } from "../schedule/snapshot.js";
import type { Database } from "../store/database.js";
import { Documents } from "../store/documents.js";

interface UserRecord extends Omit<RecentUse, "user"> {
  settings: UserSettings;
}

const NEW_USER: UserRecord = { settings: DEFAULT_USER_SETTINGS, recentUseSeconds: 0, recentUseAtMs: 0 };

/** Each user's weight, limits and recent use. */
export class Users {
  private readonly store: Documents<UserRecord>;
  private records: Map<string, UserRecord>;
  /** A pool's settings come before this machine's own. */
  pooledSettings: ReadonlyMap<string, UserSettings> = new Map();
  private elsewhere: Map<string, RecentUse[]> = new Map();

  constructor(
    database: Database,
    private readonly halfLifeSeconds: number,
    private capacity: { cores: number; gpus: number },
  ) {
    this.store = new Documents(database, "users");
    this.records = this.store.all();
  }

  get names(): string[] {
    return [...new Set([...this.records.keys(), ...this.pooledSettings.keys(), ...this.elsewhere.keys()])];
  }

  settingsOf(name: string): UserSettings {
    return this.pooledSettings.get(name) ?? this.recordOf(name).settings;
  }

  change(name: string, changes: Partial<UserSettings>): void {
    this.write(name, { ...this.recordOf(name), settings: { ...this.settingsOf(name), ...changes } });
  }

  recentUseSeconds(name: string, nowMs: number): number {
    return sumOf([this.recordOf(name), ...(this.elsewhere.get(name) ?? [])], (use) => this.decayed(use, nowMs));
  }

  /** What has been used on this machine. */
  get useHere(): RecentUse[] {
    return [...this.records].map(([user, { recentUseSeconds, recentUseAtMs }]) => ({
      user,
      recentUseSeconds,
      recentUseAtMs,
    }));
  }

  /** Adds the use on a pool's other machines, and from now on counts use as a share of the whole pool. */
  countAcrossPool(elsewhere: RecentUse[], capacity: { cores: number; gpus: number }): void {
    this.elsewhere = groupBy(elsewhere, ({ user }) => user);
    this.capacity = capacity;
  }

  /** Counts the dominant share of what was used. What was only reserved does not count, as others could use it. */
  addRecentUse(name: string, { cpuSeconds, gpuSeconds }: UsageAmounts, nowMs: number): void {
    const { cores, gpus } = this.capacity;
    const recentUseSeconds =
      this.decayed(this.recordOf(name), nowMs) + Math.max(cpuSeconds / cores, gpuSeconds / Math.max(1, gpus));
    this.write(name, { ...this.recordOf(name), recentUseSeconds, recentUseAtMs: nowMs });
  }

  /** After a transaction has failed, whose charges will be added again. */
  forgetUncommitted(): void {
    this.records = this.store.all();
  }

  forPlanner(nowMs: number): QueueUser[] {
    return this.names.map((name) => {
      const { weight, maxRunning, maxGpus, maxMemoryBytes } = this.settingsOf(name);
      const limits = { runningJobs: maxRunning, gpus: maxGpus, memoryBytes: maxMemoryBytes };
      return { name, weight, recentUse: this.recentUseSeconds(name, nowMs), limits };
    });
  }

  private decayed({ recentUseSeconds, recentUseAtMs }: Omit<RecentUse, "user">, nowMs: number): number {
    return decayedUse(recentUseSeconds, (nowMs - recentUseAtMs) / 1000, this.halfLifeSeconds);
  }

  private recordOf(name: string): UserRecord {
    return this.records.get(name) ?? NEW_USER;
  }

  private write(name: string, record: UserRecord): void {
    this.store.set(name, record);
    this.records.set(name, record);
  }
}
