import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { removeCgroup } from "../cpu/cpu-group.js";
import { freezerParents, freezerPaths, thawAndRemove } from "../cpu/freezer.js";
import { membersOf, SYSTEM_ROOTS } from "../cpu/own-cgroup.js";
import { nativeSupervisors } from "./native.js";
import { bootId, type RunStart } from "./run-files.js";
import { signalAll } from "./signals.js";

const ROUNDS = 100;
const ROUND_MS = 20;

/**
 * Kills what is left of a job whose supervisor was killed, and removes its cgroup. The first round is done before
 * this returns. A cgroup lists every process. Without one, they are found by the job's process group, by the last
 * sample, and by the job's environment.
 */
export async function endLeftovers(runDirectory: string, start: RunStart, lastSeen: number[]): Promise<void> {
  if (start.bootId !== bootId()) return;
  const native = nativeSupervisors();
  const { cgroup } = start;
  const remaining = (): number[] => (cgroup ? membersOf(cgroup.path) : carriersOf(runDirectory));
  // Session and group must both match, since either number may have been reused.
  const known = [...lastSeen, ...native.groupMembers(start.supervisorPid, start.pid), ...remaining()];
  signalAll(
    known.flatMap((pid) => [pid, ...native.descendants(pid)]),
    "SIGKILL",
  );

  const freezers = freezerPaths(freezerParents(SYSTEM_ROOTS), runDirectory);
  freezers.forEach(thawAndRemove);

  for (let round = 0; round < ROUNDS; round++) {
    await sleep(ROUND_MS);
    if (cgroup) removeCgroup(cgroup.path);
    freezers.forEach(removeCgroup);
    const left = [...remaining(), ...freezers.flatMap(membersOf)];
    const groups = cgroup ? [cgroup.path, ...freezers] : freezers;
    if (left.length === 0 && !groups.some((path) => existsSync(path))) break;
    signalAll(left, "SIGKILL");
  }
  if (cgroup) removeCgroup(dirname(cgroup.path));
}

/** The processes that were started with this run's own value of a variable that every job gets. */
function carriersOf(runDirectory: string): number[] {
  const mark = `FAIRWARP_PROGRESS=${runDirectory}/`;
  return readdirSync("/proc")
    .map(Number)
    .filter((pid) => {
      try {
        return pid > 0 && pid !== process.pid && readFileSync(`/proc/${pid}/environ`).includes(mark);
      } catch {
        // It has gone, or is another user's.
        return false;
      }
    });
}
