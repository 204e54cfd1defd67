// How much memory a task uses, with all that it has started.
import { readdirSync, readFileSync } from "node:fs";
import { KIB } from "../../model/units.js";

/** A process or thread can end at any moment, and then has nothing to add. */
function unlessGone<Value>(read: () => Value, otherwise: Value): Value {
  try {
    return read();
  } catch {
    return otherwise;
  }
}

function textOf(path: string): string {
  return unlessGone(() => readFileSync(path, "latin1"), "");
}

/** The kernel lists a child under the thread that started it. */
function childrenOf(pid: string): string[] {
  const threads = unlessGone(() => readdirSync(`/proc/${pid}/task`), []);
  return threads.flatMap((thread) => textOf(`/proc/${pid}/task/${thread}/children`).match(/\d+/g) ?? []);
}

/**
 * What a task and its descendants hold now, which is what Slurm samples, since a task is often only a wrapper. One
 * process's own peak counts where it is higher, so that a spike between two samples is not missed.
 */
export function peakMemoryBytesOf(taskPid: number): number {
  const tree = new Set([String(taskPid)]);
  let [residentKib, peakKib] = [0, 0];
  for (const pid of tree) {
    const status = textOf(`/proc/${pid}/status`);
    residentKib += Number(/^VmRSS:\s*(\d+)/m.exec(status)?.[1] ?? 0);
    peakKib = Math.max(peakKib, Number(/^VmHWM:\s*(\d+)/m.exec(status)?.[1] ?? 0));
    for (const child of childrenOf(pid)) tree.add(child);
  }
  return Math.max(residentKib, peakKib) * KIB;
}
