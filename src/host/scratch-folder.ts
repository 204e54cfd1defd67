// Each run has a folder for temporary files. It lies outside the home, whose disk a job must not be able to fill, and a
// link in the run's folder records where.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { chownSync, mkdtempSync, readlinkSync, symlinkSync } from "node:fs";
import { lstat, rmdir } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { codeOf } from "../model/errors.js";

const LINK_NAME = "scratch";

/** Null where there is no temporary folder to make it in, which must not keep a job from running. */
export function makeScratchFolder(runDirectory: string, owner: { uid: number; gid: number } | null): string | null {
  let folder: string;
  try {
    folder = mkdtempSync(join(tmpdir(), "fairwarp-scratch-"));
  } catch {
    return null;
  }
  symlinkSync(folder, join(runDirectory, LINK_NAME));
  if (owner) chownSync(folder, owner.uid, owner.gid);
  return folder;
}

export async function removeScratchFolder(runDirectory: string): Promise<void> {
  try {
    const folder = readlinkSync(join(runDirectory, LINK_NAME));
    await rmdir(folder).catch(() => removeAsItsOwner(folder));
  } catch (error) {
    if (codeOf(error) !== "ENOENT") throw error;
  }
}

/** Root never walks a tree that a user can change under it. Folders that the job made read-only are opened first. */
async function removeAsItsOwner(folder: string): Promise<void> {
  const status = await lstat(folder);
  if (!status.isDirectory()) return;
  const owner = status.uid === process.getuid!() ? {} : { uid: status.uid, gid: status.gid };
  const line = 'rm -rf --one-file-system "$1" || { chmod -R u+rwX "$1"; rm -rf --one-file-system "$1"; }';
  const how = { ...owner, cwd: "/", env: { PATH: "/usr/bin:/bin" }, stdio: "ignore" } as const;
  await once(spawn("/bin/sh", ["-c", line, "sh", folder], how), "exit");
}
