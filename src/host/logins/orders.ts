import { join } from "node:path";
import type { Cgroup } from "../cpu/own-cgroup.js";

/** Within a login, processes that never sleep are kept apart from the rest, which can then stay prompt. */
export const LANES = ["prompt", "busy"] as const;
export type LoginLane = (typeof LANES)[number];

export interface LoginOrder {
  uid: number;
  /** The group that the daemon has made for it and weights itself. Null under systemd. */
  cgroup: Cgroup | null;
  /** Under systemd, the slice's CPUWeight. Null leaves it as it was. */
  sliceWeight: number | null;
  /** Under systemd, its part of its user's or project's limit on cores. */
  sliceCores: number | null;
}

export interface ProcessMove {
  pid: number;
  startTicks: number;
  /** Null sends back a process that was born in a login but is another user's, as after sudo. */
  to: { uid: number; lane: LoginLane } | null;
}

/** One line from the daemon to its governor. It is also the heartbeat. */
export interface Order {
  /** Every login. One that is no longer named is released. */
  logins: LoginOrder[];
  /** Under systemd, the CPUWeight of user.slice, which sets the logins against the jobs. */
  userSliceWeight: number | null;
  moves: ProcessMove[];
  /** What governed users' login shells should run. Empty on a machine without GPUs. */
  loginScript: string;
}

/** The folder of a home that holds the logins' channels and the governor's files. */
export function loginsFolder(stateDirectory: string): string {
  return join(stateDirectory, "logins");
}

export function journalPath(stateDirectory: string): string {
  return join(loginsFolder(stateDirectory), "journal.json");
}

/** What the installed login file reads. It is there only while a governor runs. */
export function loginScriptPath(stateDirectory: string): string {
  return join(loginsFolder(stateDirectory), "hook.sh");
}

export function sliceOf(uid: number): string {
  return `user-${uid}.slice`;
}
