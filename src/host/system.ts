import { execFile } from "node:child_process";
import { closeSync, existsSync, openSync, statfsSync } from "node:fs";
import type { Socket } from "node:net";
import { totalmem } from "node:os";
import { dirname, resolve } from "node:path";
import { promisify } from "node:util";
import { loadAddon } from "./addon.js";
import { findOwnCgroup, type KernelRoots, limitsAbove, namedCgroup, SYSTEM_ROOTS } from "./cpu/own-cgroup.js";

export interface PeerCredentials {
  pid: number;
  uid: number;
  gid: number;
}

export interface SystemUser {
  name: string;
  uid: number;
  gid: number;
  home: string;
  /** Names, the primary group's among them. */
  groups: string[];
}

interface SystemExports {
  peerCredentials(fd: number): PeerCredentials;
  lookupUser(nameOrUid: string | number): SystemUser | null;
  lookupUserAsync(nameOrUid: string | number, done: (error: Error | null, user: SystemUser | null) => void): void;
  tryLock(fd: number): boolean;
}

/** Who opened a Unix socket connection, according to the kernel. Throws for any other socket, and a closed one. */
export function peerCredentials(socket: Socket): PeerCredentials {
  // Node has no public way to a socket's descriptor.
  const handle = (socket as unknown as { _handle: { fd: number } | null })._handle;
  return loadAddon<SystemExports>().peerCredentials(handle?.fd ?? -1);
}

/** C would cut a name at a NUL, or wrap a number beyond 32 bits, and so look up a different user. */
function isRepresentable(nameOrUid: string | number): boolean {
  return typeof nameOrUid === "string" ? !nameOrUid.includes("\0") : nameOrUid === nameOrUid >>> 0;
}

/** Looks through NSS, so that LDAP and SSSD users are found too. A string is always a name. */
export function lookupUser(nameOrUid: string | number): SystemUser | null {
  return isRepresentable(nameOrUid) ? loadAddon<SystemExports>().lookupUser(nameOrUid) : null;
}

/** False too where the directory gives no answer in time. */
export function isMissingGroup(name: string): Promise<boolean> {
  const notFoundStatus = 2;
  if (!isRepresentable(name)) return Promise.resolve(true);
  return new Promise((resolve) =>
    execFile("getent", ["group", "--", name], { timeout: 2000 }, (error) => resolve(error?.code === notFoundStatus)),
  );
}

/** Node has four threads for such work, and a directory server that hangs must leave some for files and the GPUs. */
const MOST_LOOKUPS_AT_ONCE = 2;
const lookups = new Map<string | number, Promise<SystemUser | null>>();
const waitingLookups: Array<() => void> = [];

/** As `lookupUser`, on a background thread. Callers who ask for the same user meanwhile share the answer. */
export async function lookupUserAsync(nameOrUid: string | number): Promise<SystemUser | null> {
  if (!isRepresentable(nameOrUid)) return null;
  if (!lookups.has(nameOrUid)) lookups.set(nameOrUid, lookupInTurn(nameOrUid));
  return lookups.get(nameOrUid)!;
}

async function lookupInTurn(nameOrUid: string | number): Promise<SystemUser | null> {
  const mustWait = lookups.size >= MOST_LOOKUPS_AT_ONCE;
  await (mustWait && new Promise<void>((resume) => waitingLookups.push(resume)));
  try {
    return await promisify(loadAddon<SystemExports>().lookupUserAsync)(nameOrUid);
  } finally {
    lookups.delete(nameOrUid);
    waitingLookups.shift()?.();
  }
}

/** Takes a lock that ends with this process and that no job inherits. Returns its release, or null if it is held. */
export function lockFile(path: string): (() => void) | null {
  const fd = openSync(path, "a", 0o600);
  let held = false;
  try {
    held = loadAddon<SystemExports>().tryLock(fd);
  } finally {
    if (!held) closeSync(fd);
  }
  if (!held) return null;
  return () => {
    if (held) closeSync(fd);
    held = false;
  };
}

/** Physical memory, or the tightest limit of a cgroup that jobs will be in. */
export function memoryCapacityBytes(roots: KernelRoots = SYSTEM_ROOTS): number {
  const own = findOwnCgroup("memory", roots);
  // On v1, jobs leave our group only in the cpu hierarchy.
  const limits = limitsAbove(own?.version === 2 ? (namedCgroup(own) ?? own) : own, (read, version) =>
    Number.parseInt(read(version === 2 ? "memory.max" : "memory.limit_in_bytes"), 10),
  );
  return Math.min(totalmem(), ...limits);
}

/** The f_type that statfs(2) reports. FUSE is left out, since it is as often local. */
const NETWORK_FILESYSTEMS: Readonly<Record<string, number>> = {
  nfs: 0x6969,
  smb: 0x517b,
  cifs: 0xff534d42,
  smb2: 0xfe534d42,
  ceph: 0x00c36400,
  afs: 0x5346414f,
  kafs: 0x6b414653,
  "9p": 0x01021997,
  ocfs2: 0x7461636f,
  gfs2: 0x01161970,
  lustre: 0x0bd00bd0,
  gpfs: 0x47504653,
  beegfs: 0x19830326,
  panfs: 0xaad7aaea,
};

/** A path that does not exist yet is judged by where it would be made. */
export function isNetworkFilesystem(path: string): boolean {
  let existing = resolve(path);
  while (!existsSync(existing)) existing = dirname(existing);
  const type = Number(BigInt.asUintN(32, statfsSync(existing, { bigint: true }).type));
  return Object.values(NETWORK_FILESYSTEMS).includes(type);
}
