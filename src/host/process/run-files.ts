import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { constants } from "node:os";
import { join } from "node:path";
import { codeOf, FairwarpError, MachineError, messageOf, RefusedError } from "../../model/errors.js";
import type { Cgroup } from "../cpu/own-cgroup.js";
import type { ProcessExit } from "../processes.js";

// native/supervisor/run_files.cc writes both files.
const START_FILE = "start.json";
const EXIT_FILE = "exit.json";
const START_DRAFT = "start.draft";
const VERSION = 1;
/** The shell's status for a command that was found but could not be run. */
const CANNOT_START_STATUS = 126;

export interface RunStart {
  pid: number;
  supervisorPid: number;
  bootId: string;
  cgroup: Cgroup | null;
  watchedMemoryBytes: number;
}

interface StartRecord extends Omit<RunStart, "cgroup"> {
  cgroupPath: string;
  cgroupVersion: 0 | 1 | 2;
}

interface ExitRecord extends Pick<ProcessExit, "memoryKill" | "endedAtMs" | "peakMemoryBytes"> {
  exitCode: number;
  signal: number;
  failure: string;
  cpuMicroseconds: number;
}

let currentBootId: string | undefined;

/** PIDs from another boot mean nothing. */
export function bootId(): string {
  currentBootId ??= readFileSync("/proc/sys/kernel/random/boot_id", "latin1").trim();
  return currentBootId;
}

/** A run begins by renaming this draft to its start file, so it can begin once, and only while the draft is there. */
export function permitStart(runDirectory: string): void {
  writeFileSync(join(runDirectory, START_DRAFT), "", { mode: 0o600 });
}

/** Makes sure that a run which has not begun never will, and returns whether that is so. It needs no disk space. */
export function revokeIfUnstarted(runDirectory: string): boolean {
  rmSync(join(runDirectory, START_DRAFT), { force: true });
  return !existsSync(join(runDirectory, START_FILE));
}

export function readStart(runDirectory: string): RunStart | null {
  const record = readRecord<StartRecord>(join(runDirectory, START_FILE));
  if (!record) return null;
  const { pid, supervisorPid, bootId, watchedMemoryBytes, cgroupPath, cgroupVersion } = record;
  const cgroup = cgroupVersion === 0 ? null : { version: cgroupVersion, path: cgroupPath };
  return { pid, supervisorPid, bootId, watchedMemoryBytes, cgroup };
}

/** A run's supervisor, and the processes that it has adopted, which are not its descendants. */
export function processesOfRun(runDirectory: string): { supervisorPid: number | null; adoptedPids: number[] } {
  // native/common/adopted_list.h: the version and an offset, then each pid with its start time.
  const numbers = (readIfPresent(join(runDirectory, "adopted")) ?? "").split(" ").slice(2).map(Number);
  const supervisorPid = readStart(runDirectory)?.supervisorPid ?? null;
  return { supervisorPid, adoptedPids: numbers.filter((_, at) => at % 2 === 0) };
}

export function readExit(runDirectory: string): ProcessExit | null {
  const record = readRecord<ExitRecord>(join(runDirectory, EXIT_FILE));
  return record && toExit(record);
}

/** The same record, as a supervisor sends it. */
export function parseExit(json: string): ProcessExit {
  return toExit(JSON.parse(json) as ExitRecord);
}

/** For a run of which no supervisor left a record. */
export function unrecordedExit(exitCode: number | null, failure: string): ProcessExit {
  return {
    exitCode,
    signal: null,
    failure,
    memoryKill: null,
    endedAtMs: Date.now(),
    cpuSeconds: 0,
    peakMemoryBytes: 0,
  };
}

/** For a run whose start threw `error`. Unless the job itself is at fault, it is `unstarted`, and can wait its turn again. */
export function failedStartExit(error: unknown): ProcessExit {
  const isJobsFault = error instanceof FairwarpError && !(error instanceof MachineError);
  return { ...unrecordedExit(CANNOT_START_STATUS, messageOf(error).replace(/\.?$/, ".")), unstarted: !isJobsFault };
}

function toExit(record: ExitRecord): ProcessExit {
  return {
    exitCode: record.exitCode,
    signal: record.signal === 0 ? null : signalName(record.signal),
    failure: record.failure || null,
    memoryKill: record.memoryKill,
    endedAtMs: record.endedAtMs,
    cpuSeconds: record.cpuMicroseconds / 1e6,
    peakMemoryBytes: record.peakMemoryBytes,
  };
}

function signalName(signal: number): string {
  return Object.entries(constants.signals).find(([, number]) => number === signal)?.[0] ?? `SIG${signal}`;
}

/** Null if it is missing or, as after a power cut, incomplete. */
function readRecord<Fields>(path: string): Fields | null {
  const text = readIfPresent(path);
  let record: (Fields & { version?: unknown }) | null;
  try {
    record = JSON.parse(text ?? "null");
  } catch {
    return null;
  }
  if (typeof record?.version !== "number") return null;
  if (record.version !== VERSION) {
    throw new RefusedError(`${path} was written by a newer Fairwarp. Run that version until its jobs have ended.`);
  }
  return record;
}

function readIfPresent(path: string): string | null {
  try {
    return readFileSync(path, "utf8");
  } catch (error) {
    if (codeOf(error) === "ENOENT") return null;
    throw error;
  }
}
