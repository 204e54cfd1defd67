// What `srun` says of its steps. While the daemon is away, it appends its reports to a file in the run's folder instead.
import { chownSync, closeSync, openSync, readSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { MAX_NODES } from "../model/job.js";
import type { MissedStep } from "../model/steps.js";
import { MIB } from "../model/units.js";

/** It holds a line of JSON for each step. The name carries the format's version. */
const FILE_NAME = "missed-steps.1";
/** The job's owner can write the file, so only this much of it is read. */
const MOST_BYTES = MIB / 4;
const MOST_LINES = 1001;

const count = z.int().min(1).max(1e5);

export const stepRequestSchema = z.strictObject({
  name: z.string().min(1).max(200),
  tasks: count,
  cpus: count,
  gpus: count.optional(),
  nodeList: z.array(z.string().max(64)).min(1).max(MAX_NODES).optional(),
  pid: z.int().min(1),
  overlaps: z.boolean(),
});

export const stepOutcomeSchema = z.strictObject({
  exitCode: z.int().min(0).max(255),
  signal: z.int().min(1).max(64).nullable(),
  cpuSeconds: z.number().min(0),
  memoryBytes: z.int().min(0),
});

const missedStepSchema = z.strictObject({
  ...stepRequestSchema.shape,
  ...stepOutcomeSchema.shape,
  startedAt: z.iso.datetime(),
  endedAt: z.iso.datetime(),
});

/** Returns its path. Its first byte claims a block, so that the first reports fit on a disk that has filled since. */
export function makeMissedStepsFile(runDirectory: string, owner: { uid: number; gid: number } | null): string {
  const path = join(runDirectory, FILE_NAME);
  writeFileSync(path, "\n", { mode: 0o600 });
  if (owner) chownSync(path, owner.uid, owner.gid);
  return path;
}

/** In the order in which they ended. A line that is not a whole report is passed over. */
export function readMissedSteps(runDirectory: string): MissedStep[] {
  return startOf(join(runDirectory, FILE_NAME))
    .split("\n", MOST_LINES)
    .filter(Boolean)
    .flatMap((line) => {
      try {
        return missedStepSchema.parse(JSON.parse(line));
      } catch {
        return [];
      }
    });
}

function startOf(path: string): string {
  let descriptor: number | undefined;
  try {
    descriptor = openSync(path, "r");
    const bytes = Buffer.allocUnsafe(MOST_BYTES);
    return bytes.toString("utf8", 0, readSync(descriptor, bytes));
  } catch {
    // Most runs have no such file, and one that cannot be read must not keep its run from ending.
    return "";
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}
