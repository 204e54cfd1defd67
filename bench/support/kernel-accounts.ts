// CPU and memory use read straight from /proc, so that no benchmark rests on Fairwarp's own measuring.
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { sumOf } from "../../src/model/statistics.js";

const TICKS_PER_SECOND = 100;

function unlessGone<T>(read: () => T[]): T[] {
  try {
    return read();
  } catch {
    return [];
  }
}

function numbersIn(path: string): number[] {
  return unlessGone(() =>
    readFileSync(path, "latin1").split(") ").at(-1)!.trim().split(" ").filter(Boolean).map(Number),
  );
}

function threadFiles(pid: number, name: string): number[][] {
  return unlessGone(() => readdirSync(`/proc/${pid}/task`)).map((id) => numbersIn(`/proc/${pid}/task/${id}/${name}`));
}

export function childrenOf(pid: number): number[] {
  return threadFiles(pid, "children").flat();
}

/** A process and all its descendants, exited ones included. Good to a tick for each. */
export function treeCpuSeconds(pid: number): number {
  const ticks = sumOf(numbersIn(`/proc/${pid}/stat`).slice(11, 15), (count) => count);
  return ticks / TICKS_PER_SECOND + sumOf(childrenOf(pid), treeCpuSeconds);
}

/** The present threads of one process, to the nanosecond. */
export function ownCpuSeconds(pid: number): number {
  return sumOf(threadFiles(pid, "schedstat"), ([ranNs = 0]) => ranNs / 1e9);
}

export function memoryMib(pid: number, file: "status" | "smaps_rollup", field: string): number {
  return (
    Number(new RegExp(`^${field}:\\s+(\\d+)`, "m").exec(readFileSync(`/proc/${pid}/${file}`, "latin1"))![1]) / 1024
  );
}

/** Runs `action` with this thread, and so all that it starts, confined to two cores. */
export async function onTwoCores(action: () => Promise<void>): Promise<void> {
  const pid = String(process.pid);
  const all = execFileSync("taskset", ["-p", pid], { encoding: "utf8" }).trim().split(" ").at(-1)!;
  const mask = BigInt(`0x${all}`);
  const allButLowest = mask & (mask - 1n);
  if (allButLowest === 0n) throw new Error("This benchmark needs two cores.");
  execFileSync("taskset", ["-p", (mask ^ (allButLowest & (allButLowest - 1n))).toString(16), pid]);
  try {
    await action();
  } finally {
    execFileSync("taskset", ["-p", all, pid]);
  }
}
