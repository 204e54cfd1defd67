import { spawnSync } from "node:child_process";
import { dirname, relative } from "node:path";
import { findOwnCgroup, type KernelRoots, type MountedCgroup, readSetting } from "./own-cgroup.js";
import { shortHash } from "./short-hash.js";

const MANAGER = ["org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager"];
const TIMEOUT_MS = 2000;
const POLL_MS = 10;

/**
 * A daemon started from a terminal is in the login's cgroup, which is not its own to divide. This asks systemd to
 * move it to a delegated scope, or back into the scope where an earlier daemon's jobs still run. Null if it did not.
 */
export function enterOwnScope(
  own: MountedCgroup,
  roots: KernelRoots,
  stateDirectory: string,
  leaf: string,
): MountedCgroup | null {
  const uid = process.getuid!();
  if (!mayLeave(own, uid)) return null;
  const unit = `fairwarp-${shortHash(stateDirectory)}.scope`;
  const pid = String(process.pid);
  const call = (...method: string[]): boolean =>
    spawnSync("busctl", [uid === 0 ? "--system" : "--user", "call", ...MANAGER, ...method], {
      stdio: "ignore",
      timeout: TIMEOUT_MS,
    }).status === 0;

  const properties = [
    ["PIDs", "au", "1", pid],
    ["Delegate", "b", "true"],
    ["CollectMode", "s", "inactive-or-failed"],
  ];
  const start = (list: string[][]): boolean =>
    call("StartTransientUnit", "ssa(sv)a(sa(sv))", unit, "fail", String(list.length), ...list.flat(), "0");
  // From version 253 systemd stops a whole scope when one job runs out of memory. Older ones refuse the setting.
  const asked =
    call("AttachProcessesToUnit", "ssau", unit, `/${leaf}`, "1", pid) ||
    start([...properties, ["OOMPolicy", "s", "continue"]]) ||
    start(properties);
  return asked ? awaitMove(unit, roots) : null;
}

/** The daemon leaves only a login's or a terminal's scope, and only one with no limits, which leaving would escape. */
function mayLeave(own: MountedCgroup, uid: number): boolean {
  if (!/^user\.slice\/.*\.scope$/.test(relative(own.mount, own.path))) return false;
  const userSlice = `${own.mount}/user.slice/user-${uid}.slice`;
  if (!own.path.startsWith(`${userSlice}/`)) return false;
  const isLimited = (path: string): boolean =>
    ["cpu.max", "memory.max"].some((name) => /^\d/.test(readSetting(path, name)));
  if (isLimited(own.path) || isLimited(dirname(own.path))) return false;
  return uid === 0 || readSetting(`${userSlice}/user@${uid}.service`, "cgroup.controllers").split(" ").includes("cpu");
}

/** systemd answers before it has made the move. */
function awaitMove(unit: string, roots: KernelRoots): MountedCgroup | null {
  for (let waitedMs = 0; waitedMs < TIMEOUT_MS; waitedMs += POLL_MS) {
    const own = findOwnCgroup("cpu", roots);
    if (own?.path.includes(`/${unit}`)) return own;
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, POLL_MS);
  }
  return null;
}
