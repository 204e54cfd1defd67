import { DEFAULT_USER_SETTINGS, type RecentUse, type UserSettings } from "../model/lab.js";
import { projectOfAccount } from "../model/project.js";
import { groupBy, sumOf } from "../model/statistics.js";
import { decayedUse } from "../schedule/fair-share.js";
import type { QueueUser } from "../schedule/snapshot.js";
import type { Database } from "../store/database.js";
import { Documents } from "../store/documents.js";
import { type Capacity, type Charged, dominantSecondsOf } from "./charges.js";

/** What an administrator has set for one account, and nothing else. Only a project has members. */
export type OwnSettings = Partial<UserSettings> & { members?: string[] };

export interface AccountSettings {
  halfLifeSeconds: number;
  /** By "default" or "@group". Of a user's groups, the one that is listed first has the last word. */
  limits: Readonly<Record<string, Partial<UserSettings>>>;
}

interface AccountRecord extends Omit<RecentUse, "user"> {
  settings: OwnSettings;
  groups?: string[];
}

const NEW_ACCOUNT: AccountRecord = { settings: {}, recentUseSeconds: 0, recentUseAtMs: 0 };

/** The weight, limits and recent use of each account, which is a user's or a project's. */
export class Users {
  private readonly store: Documents<AccountRecord>;
  private records: Map<string, AccountRecord>;
  /** As last seen. They are stored along with the account's next charge. */
  private readonly groupsByUser: Map<string, string[]> = new Map();
  /** A pool's settings come before this machine's own. */
  pooledSettings: ReadonlyMap<string, OwnSettings> = new Map();
  private elsewhere: Map<string, RecentUse[]> = new Map();
  private poolCapacity: Capacity | null = null;

  constructor(
    database: Database,
    private readonly config: AccountSettings,
    private readonly ownCapacity: () => Capacity,
  ) {
    this.store = new Documents(database, "users");
    this.records = this.store.all();
  }

  get accounts(): string[] {
    return [...new Set([...this.records.keys(), ...this.pooledSettings.keys(), ...this.elsewhere.keys()])];
  }

  /** The users among the accounts. */
  get names(): string[] {
    return this.accounts.filter((account) => projectOfAccount(account) === null);
  }

  ownSettingsOf(account: string): OwnSettings {
    return this.pooledSettings.get(account) ?? this.recordOf(account).settings;
  }

  settingsOf(account: string): UserSettings {
    const { members, ...own } = this.ownSettingsOf(account);
    const rules = this.rulesFor(account).map((rule) => this.config.limits[rule]);
    return Object.assign({}, DEFAULT_USER_SETTINGS, ...rules.reverse(), own);
  }

  /** The entry of the configuration's `limits` that a setting comes from, or null if it is the account's own. */
  ruleBehind(account: string, key: keyof UserSettings): string | null {
    if (key in this.ownSettingsOf(account)) return null;
    return this.rulesFor(account).find((rule) => key in this.config.limits[rule]!) ?? null;
  }

  /** It also makes a new user known to the planner, so that the default limits hold from their first job. */
  noteGroups(user: string, groups: string[] | undefined): void {
    this.groupsByUser.set(user, groups ?? this.groupsByUser.get(user) ?? this.recordOf(user).groups ?? []);
  }

  /** With null, the account goes back to the site's defaults. */
  change(account: string, changes: OwnSettings | null): void {
    const settings = changes ? { ...this.ownSettingsOf(account), ...changes } : {};
    this.write(account, { ...this.recordOf(account), settings });
  }

  recentUseSeconds(account: string, nowMs: number): number {
    return sumOf([this.recordOf(account), ...(this.elsewhere.get(account) ?? [])], (use) => this.decayed(use, nowMs));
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
  countAcrossPool(elsewhere: RecentUse[], capacity: Capacity): void {
    this.elsewhere = groupBy(elsewhere, ({ user }) => user);
    this.poolCapacity = capacity;
  }

  addRecentUse(account: string, charged: Charged, nowMs: number): void {
    const addedSeconds = dominantSecondsOf(charged, this.poolCapacity ?? this.ownCapacity());
    const recentUseSeconds = this.decayed(this.recordOf(account), nowMs) + addedSeconds;
    this.write(account, { ...this.recordOf(account), recentUseSeconds, recentUseAtMs: nowMs });
  }

  /** After a transaction has failed, whose charges will be added again. */
  forgetUncommitted(): void {
    this.records = this.store.all();
  }

  forPlanner(nowMs: number): QueueUser[] {
    return [...new Set([...this.accounts, ...this.groupsByUser.keys()])].map((name) => {
      const { weight, maxRunning, maxGpus, maxMemoryBytes } = this.settingsOf(name);
      const limits = { runningJobs: maxRunning, gpus: maxGpus, memoryBytes: maxMemoryBytes };
      return { name, weight, recentUse: this.recentUseSeconds(name, nowMs), limits };
    });
  }

  /** The entries of `limits` that apply, the strongest first. */
  private rulesFor(account: string): string[] {
    const rules = Object.keys(this.config.limits);
    if (rules.length === 0 || projectOfAccount(account) !== null) return [];
    const groups = this.groupsByUser.get(account) ?? this.recordOf(account).groups ?? [];
    const ofGroups = rules.filter((rule) => rule.startsWith("@") && groups.includes(rule.slice(1)));
    return rules.includes("default") ? [...ofGroups, "default"] : ofGroups;
  }

  private decayed({ recentUseSeconds, recentUseAtMs }: Omit<RecentUse, "user">, nowMs: number): number {
    return decayedUse(recentUseSeconds, (nowMs - recentUseAtMs) / 1000, this.config.halfLifeSeconds);
  }

  private recordOf(account: string): AccountRecord {
    return this.records.get(account) ?? NEW_ACCOUNT;
  }

  private write(account: string, record: AccountRecord): void {
    const stored = { ...record, groups: this.groupsByUser.get(account) ?? record.groups };
    this.store.set(account, stored);
    this.records.set(account, stored);
  }
}
