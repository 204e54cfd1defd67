import { chmodSync, mkdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import type { Home } from "../host/home.js";
import { lockFile } from "../host/system.js";
import { FairwarpError, messageOf, RefusedError } from "../model/errors.js";

/** Sets up the home's folders and locks it against other daemons. Returns what unlocks it. */
export function claimHome(home: Home, { multiUser, shared }: { multiUser: boolean; shared: boolean }): () => void {
  if (multiUser && process.getuid!() !== 0) {
    throw new RefusedError("--multi-user runs jobs as their owners, so the daemon must run as root.");
  }
  try {
    mkdirSync(home.path, { recursive: true, mode: multiUser ? 0o755 : 0o700 });
    checkOwner(home, multiUser);
    const unlock = lockFile(home.lock);
    if (!unlock) {
      throw new RefusedError(
        `A daemon is already running in ${home.path}. End it with \`fairwarp stop\`, or set another FAIRWARP_HOME.`,
      );
    }
    home.makeFolders(multiUser);
    // Other users must reach the socket, but list and read nothing.
    if (multiUser) chmodSync(home.path, 0o711);
    if (shared) writeFileSync(home.sharedMarker, "");
    else rmSync(home.sharedMarker, { force: true });
    return unlock;
  } catch (error) {
    if (error instanceof FairwarpError) throw error;
    throw new RefusedError(`Cannot use ${home.path}: ${messageOf(error)}. Set FAIRWARP_HOME to a folder of your own.`);
  }
}

/** Whoever can write to the home can make the daemon run anything. */
function checkOwner(home: Home, multiUser: boolean): void {
  const { uid } = statSync(home.path);
  if (multiUser && uid !== 0) throw new RefusedError(`${home.path} must belong to root for --multi-user.`);
}
