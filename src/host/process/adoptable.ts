import { ForbiddenError, NotFoundError, RefusedError } from "../../model/errors.js";
import type { AdoptedProcess } from "../../model/job.js";
import { sumOf } from "../../model/statistics.js";
import { isContainerCgroup } from "../outside/container-names.js";
import { describeProcess, readProc } from "../outside/proc.js";
import { programName } from "../outside/programs.js";
import { nativeSupervisors } from "./native.js";
import { bootId } from "./run-files.js";

export interface Adoptable {
  process: AdoptedProcess;
  gid: number;
  name: string;
  command: string[];
  /** What it and its descendants hold. */
  memoryBytes: number;
  /** The process itself, its ancestors and its descendants. A job that has any of them would overlap. */
  kin: Set<number>;
}

function ancestryOf(pid: number): number[] {
  const line: number[] = [];
  for (let at = pid; at > 0; at = describeProcess(at)?.parent ?? 0) line.push(at);
  return line;
}

/** Refuses a process that cannot be made a job, or not by this caller. */
export function findAdoptable(pid: number, caller: { uid: number; mayTakeOthers: boolean }): Adoptable {
  const facts = describeProcess(pid);
  if (!facts || facts.isZombie) throw new NotFoundError(`There is no running process ${pid}.`);
  if (facts.uid !== caller.uid && !caller.mayTakeOthers) {
    throw new ForbiddenError(`Process ${pid} is another user's. Only they or an administrator can adopt it.`);
  }
  if (pid === 1 || facts.isKernelThread) throw new RefusedError(`Process ${pid} is part of the system.`);
  const ancestry = ancestryOf(pid);
  if (ancestry.includes(process.pid))
    throw new RefusedError(`Process ${pid} is Fairwarp's own, or already part of a job.`);
  if (isContainerCgroup(readProc(`${pid}/cgroup`))) {
    throw new RefusedError(`Process ${pid} is in a container, whose runtime would lose track of it. Use --image.`);
  }
  const { descendants } = nativeSupervisors();
  const daemons = new Set(descendants(process.pid));
  const tree = [pid, ...descendants(pid).filter((each) => each !== pid && !daemons.has(each))];
  const name = programName({ facts });
  const words = readProc(`${pid}/cmdline`).replace(/\0+$/, "").split("\0");
  return {
    process: { pid, startTicks: facts.startTicks, bootId: bootId(), uid: facts.uid },
    gid: Number(/^Gid:\s+(\d+)/m.exec(readProc(`${pid}/status`))?.[1] ?? facts.uid),
    name,
    command: words[0] ? words : [name],
    memoryBytes: sumOf(tree, (each) => describeProcess(each)?.memoryBytes ?? 0),
    kin: new Set([...ancestry, ...tree]),
  };
}
