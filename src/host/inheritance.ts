import { readFileSync } from "node:fs";
import { type FullInheritance, RESOURCE_LIMITS } from "../model/resource-limits.js";

/** The columns of /proc/PID/limits that follow a limit's name. */
const SOFT_AND_HARD = /^.{26}(\d+|unlimited) +(\d+|unlimited)/gm;
/** Counted from the field after the process's name. */
const NICE_FIELD = 16;

/** The limits and nice value of a process. Null if it has gone, or is not wholly that user's. */
export function inheritanceOf(pid: number | "self", uid?: number): FullInheritance | null {
  const read = (name: string): string => readFileSync(`/proc/${pid}/${name}`, "latin1");
  try {
    const rows = [...read("limits").matchAll(SOFT_AND_HARD)];
    const nice = Number(read("stat").split(") ").at(-1)!.split(" ")[NICE_FIELD]);
    // Checked last, so that a PID which has been reused meanwhile cannot lend another user's limits.
    if (uid !== undefined && !read("status").includes(`\nUid:\t${uid}\t${uid}\t${uid}\t`)) return null;
    const limits = RESOURCE_LIMITS.map((name, at) => [
      name,
      { soft: amount(rows[at]![1]), hard: amount(rows[at]![2]) },
    ]);
    return { limits: Object.fromEntries(limits), nice };
  } catch {
    return null;
  }
}

function amount(text: string | undefined): number | null {
  return Number.isSafeInteger(Number(text)) ? Number(text) : null;
}
