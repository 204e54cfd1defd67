import { resolve } from "node:path";
import { bytesOf } from "../../model/bytes.js";
import { InputError } from "../../model/errors.js";
import { RESOURCE_LIMITS } from "../../model/resource-limits.js";
import type { RunCgroups } from "../cpu/enforcer.js";
import type { ProcessLaunch } from "../processes.js";
import { bootId } from "./run-files.js";

type LaunchEntry = [key: string, value: Buffer | string | number | null];

/** The limit that the supervisor must hold the job to, or 0. */
export function watchedMemoryBytes(launch: ProcessLaunch, placement: RunCgroups): number {
  return placement.kernelLimitsMemory ? 0 : Math.ceil(launch.memoryLimitBytes ?? 0);
}

/** What native/supervisor/launch.cc reads: "key=value" entries, each ended by a NUL. */
export function encodeLaunch(launch: ProcessLaunch, placement: RunCgroups): Buffer {
  const { adopted } = launch;
  if (adopted && adopted.bootId !== bootId()) throw new InputError("the machine has restarted since it was adopted");
  if (launch.command.length === 0 && !adopted) throw new InputError("the command is empty");
  const entries: LaunchEntry[] = [
    ["owner", launch.owner && `${launch.owner.uid} ${launch.owner.gid}`],
    ["adopted", adopted ? `${adopted.pid} ${adopted.startTicks} ${adopted.uid}` : null],
    ["cwd", launch.cwd],
    ["umask", launch.umask],
    ["log", resolve(launch.logDirectory)],
    ["logLimit", Math.min(Math.floor(launch.logLimitBytes), Number.MAX_SAFE_INTEGER)],
    ["stdout", launch.stdoutPath],
    ["stderr", launch.stderrPath],
    ["append", Number(launch.appendOutput)],
    ["attached", Number(launch.attached)],
    ["stream", launch.stream ? resolve(launch.stream.path) : null],
    ["awaitsClient", Number(launch.stream?.awaitsClient ?? false)],
    ["terminal", launch.stream?.terminal ? `${launch.stream.terminal.rows} ${launch.stream.terminal.columns}` : null],
    ["watchedMemory", watchedMemoryBytes(launch, placement)],
    ["cgroup", placement.cgroup?.path ?? null],
    ["cgroupVersion", placement.cgroup?.version ?? null],
    // A freezer group would take an adopted process out of a group that its session depends on.
    ...(adopted ? [] : placement.freezerPaths).map((path): LaunchEntry => ["freezer", path]),
    ["nice", launch.nice ?? null],
    ...RESOURCE_LIMITS.map((name, number): LaunchEntry => {
      const limit = launch.limits?.[name];
      return ["limit", limit ? `${number} ${limit.soft ?? -1} ${limit.hard ?? -1}` : null];
    }),
    ["boot", bootId()],
    ...launch.command.map((argument): LaunchEntry => ["argument", argument]),
    ...launch.environment.map((variable): LaunchEntry => ["variable", variable]),
    ["end", ""],
  ];
  let text = "";
  for (const [key, value] of entries) {
    if (value === null) continue;
    // As latin1, one character is one byte.
    const bytes = (Buffer.isBuffer(value) ? value : bytesOf(String(value))).toString("latin1");
    // No program can be given a NUL, and in this format one would let the submitter add entries of their own.
    if (bytes.includes("\0")) throw new InputError(`its ${key} contains a NUL byte`);
    text += `${key}=${bytes}\0`;
  }
  return Buffer.from(text, "latin1");
}
