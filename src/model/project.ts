import type { UserSettings } from "./lab.js";

export const PROJECT_NAME: RegExp = /^[\p{L}\p{N}][\p{L}\p{N}_.-]{0,62}$/u;

/** What an administrator sets for a project. Its limits count all its members' jobs together. */
export interface ProjectSettings
  extends Pick<UserSettings, "weight" | "maxRunning" | "maxGpus" | "maxMemoryBytes" | "maxCpus"> {
  /** Users and @groups. With none listed, anyone may use it. */
  members: string[];
}

export interface Project extends ProjectSettings {
  name: string;
  recentUseSeconds: number;
  running: number;
  queued: number;
}

/** A project has an account like a user's, under a name that no user can have. */
export function accountOfProject(name: string): string {
  return `project:${name}`;
}

/** Null for a user's account. */
export function projectOfAccount(account: string): string | null {
  return /^project:(.*)$/.exec(account)?.[1] ?? null;
}
