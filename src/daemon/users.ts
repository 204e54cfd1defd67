import { DEFAULT_USER_SETTINGS, type UsageAmounts, type UserSettings } from "../model/lab.js";
import { decayedUse } from "../schedule/fair-share.js";
import type { QueueUser } from "../schedule/snapshot.js";
import type { Database } from "../store/database.js";
import { Documents } from "../store/documents.js";

interface UserRecord {
  settings: UserSettings;
  recentUseSeconds: number;
  recentUseAtMs: number;
}

const NEW_USER: UserRecord = { settings: DEFAULT_USER_SETTINGS, recentUseSeconds: 0, recentUseAtMs: 0 };

/** Each user's weight, limits and recent use. */
export class Users {
  private readonly store: Documents<UserRecord>;
  private readonly records: Map<string, UserRecord>;

  constructor(
    database: Database,
    private readonly halfLifeSeconds: number,
    private readonly capacity: { cores: number; gpus: number },
  ) {
    this.store = new Documents(database, "users");
    this.records = this.store.all();
  }

  get names(): string[] {
    return [...this.records.keys()];
  }

  settingsOf(name: string): UserSettings {
    return this.recordOf(name).settings;
  }

  change(name: string, changes: Partial<UserSettings>): void {
    this.write(name, { ...this.recordOf(name), settings: { ...this.settingsOf(name), ...changes } });
  }

  recentUseSeconds(name: string, nowMs: number): number {
    const { recentUseSeconds, recentUseAtMs } = this.recordOf(name);
    return decayedUse(recentUseSeconds, Math.max(0, nowMs - recentUseAtMs) / 1000, this.halfLifeSeconds);
  }

  /** Counts the dominant share of what was used. What was only reserved does not count, as others could use it. */
  addRecentUse(name: string, { cpuSeconds, gpuSeconds }: UsageAmounts, nowMs: number): void {
    const { cores, gpus } = this.capacity;
    const recentUseSeconds =
      this.recentUseSeconds(name, nowMs) + Math.max(cpuSeconds / cores, gpuSeconds / Math.max(1, gpus));
    this.write(name, { ...this.recordOf(name), recentUseSeconds, recentUseAtMs: nowMs });
  }

  forPlanner(nowMs: number): QueueUser[] {
    return [...this.records].map(([name, { settings }]) => ({
      name,
      weight: settings.weight,
      recentUse: this.recentUseSeconds(name, nowMs),
      limits: { runningJobs: settings.maxRunning, gpus: settings.maxGpus, memoryBytes: settings.maxMemoryBytes },
    }));
  }

  private recordOf(name: string): UserRecord {
    return this.records.get(name) ?? NEW_USER;
  }

  private write(name: string, record: UserRecord): void {
    this.store.set(name, record);
    this.records.set(name, record);
  }
}
