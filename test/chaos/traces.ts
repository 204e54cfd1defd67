// What a lab's jobs have on the machine, found without asking the daemon.
import { spawnSync } from "node:child_process";
import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { join } from "node:path";
import { readSetting } from "../../src/host/cpu/own-cgroup.js";
import { shortHash } from "../../src/host/cpu/short-hash.js";
import { Home } from "../../src/host/home.js";
import type { Lab } from "../support/lab.js";

/** kRunDirectoryFd in native/common/descriptors.h. */
const RUN_DIRECTORY_FD = 4;

export interface JobProcess {
  pid: number;
  jobId: string;
}

function eachProcess<T>(look: (pid: number) => T | null): T[] {
  return readdirSync("/proc").flatMap((name) => {
    try {
      return (/^\d+$/.test(name) ? look(Number(name)) : null) ?? [];
    } catch {
      // It has gone, or is another user's.
      return [];
    }
  });
}

export function supervisorsOf(lab: Lab): JobProcess[] {
  const runs = `${new Home(lab.home).runs}/`;
  return eachProcess((pid) => {
    const folder = readlinkSync(`/proc/${pid}/fd/${RUN_DIRECTORY_FD}`);
    const isSupervisor = folder.startsWith(runs) && readlinkSync(`/proc/${pid}/exe`).includes("fairwarp-supervisor");
    return isSupervisor ? { pid, jobId: folder.slice(runs.length).split(".")[0]! } : null;
  });
}

/** Every process that has a job's environment, wherever in the tree it has got to. */
export function jobProcessesOf(lab: Lab): JobProcess[] {
  const mark = `FAIRWARP_PROGRESS=${new Home(lab.home).runs}/`;
  return eachProcess((pid) => {
    const run = readFileSync(`/proc/${pid}/environ`, "latin1").split(mark)[1];
    return run ? { pid, jobId: run.split(".")[0]! } : null;
  });
}

function childrenOf(pid: number): number[] {
  return readdirSync(`/proc/${pid}/task`).flatMap((thread) =>
    readSetting(`/proc/${pid}/task/${thread}`, "children").split(" ").filter(Boolean).map(Number),
  );
}

function isGovernor(pid: number): boolean {
  return /^fairwarp-governor|governor\/main\.js/.test(readSetting(`/proc/${pid}`, "cmdline"));
}

export function governorOf(lab: Lab): number | undefined {
  return childrenOf(lab.daemon!.pid!).find(isGovernor);
}

/** Call it while the daemon is up and has no job. */
export function leaksOf(lab: Lab): string[] {
  const home = new Home(lab.home);
  const children = childrenOf(lab.daemon!.pid!).filter((pid) => !isGovernor(pid));
  const search = ["/sys/fs/cgroup", "-type", "d", "-name", `fairwarp-${shortHash(lab.home)}`];
  const cgroups = spawnSync("find", search, { encoding: "utf8" }).stdout.split("\n").filter(Boolean);
  return [
    ...jobProcessesOf(lab).map(({ jobId }) => `a process of ${jobId} is left`),
    ...supervisorsOf(lab).map(({ jobId }) => `the supervisor of ${jobId} is left`),
    ...children.map((child) => `the daemon has not reaped ${child}`),
    ...readdirSync(home.runs).map((name) => `${join(home.runs, name)} is left`),
    ...readdirSync(home.streams).map((name) => `${join(home.streams, name)} is left`),
    ...cgroups.map((path) => `${path} is left`),
  ];
}
