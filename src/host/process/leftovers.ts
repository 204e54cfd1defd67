import { existsSync } from "node:fs";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { removeCgroup } from "../cpu/cpu-group.js";
import { membersOf } from "../cpu/own-cgroup.js";
import { nativeSupervisors } from "./native.js";
import { bootId, type RunStart } from "./run-files.js";

const ROUNDS = 100;
const ROUND_MS = 20;

/**
 * Kills what is left of a job whose supervisor was killed, and removes its cgroup. The first round is done before
 * this returns. A cgroup names every process; without one we have the job's process group and those last seen.
 */
export async function endLeftovers(start: RunStart, lastSeen: number[]): Promise<void> {
  if (start.bootId !== bootId()) return;
  const native = nativeSupervisors();
  const { cgroup } = start;
  // Session and group must both match, since either number may have been reused.
  const known = [...lastSeen, ...native.groupMembers(start.supervisorPid, start.pid)];
  killAll(known.flatMap((pid) => [pid, ...native.descendants(pid)]));
  if (!cgroup) return;

  for (let round = 0; round < ROUNDS && existsSync(cgroup.path); round++) {
    killAll(membersOf(cgroup.path));
    await sleep(ROUND_MS);
    removeCgroup(cgroup.path);
  }
  removeCgroup(dirname(cgroup.path));
}

function killAll(pids: number[]): void {
  // A process outside our PID namespace is listed as 0, which kill takes to mean our own group.
  for (const pid of pids.filter((pid) => pid > 0)) {
    try {
      process.kill(pid, "SIGKILL");
    } catch {
      // It has gone by itself.
    }
  }
}
