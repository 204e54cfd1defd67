import { closeSync, openSync, readdirSync, readlinkSync, readSync } from "node:fs";
import { loadAddon } from "../addon.js";

export interface ProcessDescription {
  parent: number;
  /** The real uid, which a setuid program leaves as it was. */
  uid: number;
  /** The kernel's name for the program, of at most 15 bytes. */
  name: string;
  /** Clock ticks from boot to its start. With the pid, it names one process for as long as the machine is up. */
  startTicks: number;
  /** The CPU time of the children that it has waited for. */
  reapedSeconds: number;
  /** Resident memory that no file backs, and that the kernel therefore cannot drop. */
  memoryBytes: number;
  threads: number;
  /** How often its first thread has gone to sleep. */
  sleeps: number;
  /** Its first thread is running, or waiting to. */
  isReady: boolean;
  isZombie: boolean;
  isKernelThread: boolean;
}

/** The machine's processes. Any of them may vanish between two calls. */
export interface ProcessSource {
  list(): number[];
  /** The number that the kernel last gave to a process or thread. */
  lastPid(): number;
  /** CPU seconds so far, or a negative number where the pid is not a process's. */
  readClocks(pids: readonly number[]): ArrayLike<number>;
  describe(pid: number): ProcessDescription | null;
  /** The time that its living threads have spent in run queues. */
  queuedSeconds(pid: number, threads: number): number;
  /** Whether it is in another user namespace than ours, as the processes of a rootless container are. */
  hasOwnUsers(pid: number): boolean;
}

/** USER_HZ, which is 100 on every architecture that Node runs on. */
const TICKS_PER_SECOND = 100;
const PF_KTHREAD = 0x00200000;
/** A status file lists the process's groups before its memory, and there can be hundreds. */
const buffer = Buffer.allocUnsafe(32 * 1024);

/** The start of a file in /proc, or "" once its process has gone. */
export function readProc(path: string): string {
  let fd: number | undefined;
  try {
    fd = openSync(`/proc/${path}`, "r");
    return buffer.toString("utf8", 0, readSync(fd, buffer));
  } catch {
    return "";
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}

function listNumbered(folder: string): number[] {
  try {
    return readdirSync(folder)
      .map(Number)
      .filter((pid) => pid > 0);
  } catch {
    return [];
  }
}

function userNamespaceOf(pid: number | "self"): string | null {
  try {
    return readlinkSync(`/proc/${pid}/ns/user`);
  } catch {
    return null;
  }
}

export function describeProcess(pid: number): ProcessDescription | null {
  const stat = readProc(`${pid}/stat`);
  const status = stat && readProc(`${pid}/status`);
  const statusNumber = (label: string): number => {
    const at = status.indexOf(`\n${label}:`);
    return at < 0 ? 0 : Number.parseInt(status.substr(at + label.length + 2, 24), 10);
  };
  // A thread's number can be opened in /proc too, though it is not listed there.
  if (statusNumber("Tgid") !== pid) return null;
  // The name may hold spaces and brackets.
  const nameEnd = stat.lastIndexOf(")");
  const fields = stat.slice(nameEnd + 2).split(" ", 20);
  const field = (numberInManPage: number): number => Number(fields[numberInManPage - 3]);
  return {
    parent: field(4),
    uid: statusNumber("Uid"),
    name: stat.slice(stat.indexOf("(") + 1, nameEnd),
    startTicks: field(22),
    reapedSeconds: (field(16) + field(17)) / TICKS_PER_SECOND,
    memoryBytes: (statusNumber("RssAnon") + statusNumber("RssShmem")) * 1024,
    threads: field(20),
    sleeps: statusNumber("voluntary_ctxt_switches"),
    isReady: fields[0] === "R",
    // A process whose first thread has exited shows as a zombie while its other threads run.
    isZombie: fields[0] === "Z" && field(20) <= 1,
    isKernelThread: (field(9) & PF_KTHREAD) !== 0,
  };
}

export const PROC: ProcessSource = {
  list: () => listNumbered("/proc"),
  lastPid: () => Number(readProc("loadavg").split(" ")[4]) || 0,
  readClocks: (pids) =>
    loadAddon<{ readProcessClocks(pids: Int32Array): Float64Array }>().readProcessClocks(Int32Array.from(pids)),
  describe: describeProcess,
  queuedSeconds(pid: number, threads: number): number {
    let nanoseconds = 0;
    for (const thread of threads === 1 ? [pid] : listNumbered(`/proc/${pid}/task`)) {
      nanoseconds += Number(readProc(`${pid}/task/${thread}/schedstat`).split(" ")[1] ?? 0);
    }
    return nanoseconds / 1e9;
  },
  hasOwnUsers: (pid) => (userNamespaceOf(pid) ?? userNamespaceOf("self")) !== userNamespaceOf("self"),
};
