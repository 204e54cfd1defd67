// Chooses which of a job's processes get a signal that is meant for its program. Sent to them all, it would kill the
// workers and the `tee` that a checkpoint depends on.
import { readFileSync } from "node:fs";
import { constants } from "node:os";
import { type ChosenScope, FIXED_SCOPES, type FixedScope, type SignalScope } from "../../model/job.js";

const LAUNCHER_NAME = "srun";
const SHELL_NAME = /^(sh|bash|dash|ash|zsh|ksh|mksh|csh|tcsh|fish)$/;
/** The kernel's flag for a process that has forked and not executed a program since. */
const PF_FORKNOEXEC = 0x40;
/** Bash catches every deadly signal once it has an EXIT trap, and still dies of them. Nobody traps this one. */
const SIGVTALRM = 26;

export interface Recipient {
  pid: number;
  parentPid: number;
  name: string;
  /** It is a copy of its parent, and so has the handlers that were meant for the parent. */
  isFork: boolean;
  /** A bit for each signal that it has a handler for. */
  caughtMask: bigint;
}

/** Nothing for a process that has gone. */
function readProcessFacts(pid: number): Recipient[] {
  try {
    const [, name, rest] = /^\d+ \((.*)\) (.*)/s.exec(readFileSync(`/proc/${pid}/stat`, "latin1"))!;
    const fields = rest!.split(" ");
    const isFork = (Number(fields[6]) & PF_FORKNOEXEC) !== 0;
    return fields[0] === "Z"
      ? []
      : [{ pid, parentPid: Number(fields[1]), name: name!, isFork, caughtMask: BigInt(fields[31]!) }];
  } catch {
    return [];
  }
}

/** `fallback` is the scope to use instead, where no process stands out. */
export function chooseRecipients(
  processes: readonly Recipient[],
  leaderPid: number | null,
  signal: number,
  scope: ChosenScope,
): { pids: number[]; fallback: "leader" | "tree" | null } {
  const byPid = new Map(processes.map((one) => [one.pid, one]));
  const parentOf = (one: Recipient): Recipient | undefined => byPid.get(one.parentPid);
  const isLauncher = (one: Recipient | undefined): boolean => one?.name === LAUNCHER_NAME;
  const isShell = (one: Recipient): boolean => SHELL_NAME.test(one.name);
  const hasHandler = (one: Recipient, number: number): boolean => ((one.caughtMask >> BigInt(number - 1)) & 1n) === 1n;
  const catches = (one: Recipient | undefined): boolean =>
    one !== undefined && !isLauncher(one) && hasHandler(one, signal) && !(isShell(one) && hasHandler(one, SIGVTALRM));
  const chosen = (
    those: Recipient[],
    fallback: "leader" | "tree" | null = null,
  ): ReturnType<typeof chooseRecipients> => ({
    pids: those.map(({ pid }) => pid),
    fallback: those.length > 0 ? null : fallback,
  });

  const tasks = processes.filter((one) => isLauncher(parentOf(one)));
  if (typeof scope === "object") return chosen(tasks.filter(({ parentPid }) => parentPid === scope.launcherPid));
  // A subshell sets its traps anew, so only other forks have handlers that are not their own.
  const catchers = processes.filter((one) => catches(one) && !(one.isFork && !isShell(one) && catches(parentOf(one))));
  if (scope === "checkpoint") {
    const savers = catchers.filter((one) => !isShell(one) || one.pid !== leaderPid);
    if (savers.length === 0) return chosen([], "tree");
    // The shells go too, or they would run their next command once the checkpoint is written.
    const above = new Set<Recipient>();
    for (const saver of savers)
      for (let one = parentOf(saver); one && !above.has(one); one = parentOf(one)) above.add(one);
    const idleTasks = tasks.filter((task) => !above.has(task));
    return chosen([
      ...new Set([...savers, ...idleTasks, ...[...above].filter((one) => isShell(one) || isLauncher(one))]),
    ]);
  }
  if (processes.some(isLauncher)) return chosen(tasks);
  // As in Slurm, the script's own shell is told only if that was asked for.
  if (scope === "steps") return chosen(catchers.filter((one) => !isShell(one) || one.pid !== leaderPid));
  return chosen(catchers, "leader");
}

export function isFixed(scope: SignalScope): scope is FixedScope {
  return FIXED_SCOPES.includes(scope as FixedScope);
}

/** Signals those of the pids that the scope picks. If it picks none, it may return a scope to signal instead. */
export function signalChosen(
  pids: readonly number[],
  leaderPid: number | null,
  signal: NodeJS.Signals,
  scope: ChosenScope,
): FixedScope | null {
  const chosen = chooseRecipients(pids.flatMap(readProcessFacts), leaderPid, constants.signals[signal], scope);
  for (const pid of chosen.pids) {
    try {
      process.kill(pid, signal);
    } catch {
      // It has gone meanwhile.
    }
  }
  return chosen.fallback;
}
