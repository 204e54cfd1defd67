import { InputError } from "../model/errors.js";
import type { WarningSignal } from "../model/job.js";
import { quoted } from "../model/text.js";

export const MAX_ARRAY_TASKS: number = 10_000;
const MAX_DEPENDENCIES: number = 10_000;
const MAX_ARRAY_INDEX = 2 ** 31 - 1;
const DEFAULT_WARNING_SECONDS = 60;

export interface ArraySpec {
  indexes: number[];
  /** How many tasks may run at once. */
  limit: number | null;
}

/** Reads `0-15:4`, `0,6,16-32` and `1-100%4`. */
export function parseArray(text: string): ArraySpec {
  const malformed = new InputError(`${quoted(text)} is not an array. Write it as 0-15, 0-15:4, 0,6,16-32 or 1-100%4.`);
  const whole = /^([^%]*[^%,]),?(?:%(\d+))?$/.exec(text.replace(/\s/g, "").replace(/^\[([^\]]*)\]/, "$1"));
  if (!whole) throw malformed;

  const indexes = new Set<number>();
  // Repeats count too, or overlapping ranges could take any length of time.
  let listed = 0;
  for (const range of whole[1]!.split(",")) {
    const match = /^(\d+)(?:-(\d+)(?::([1-9]\d*))?)?$/.exec(range);
    if (!match) throw malformed;
    const [first, last, step] = [Number(match[1]), Number(match[2] ?? match[1]), Number(match[3] ?? 1)];
    if (last < first) throw malformed;
    if (last > MAX_ARRAY_INDEX) throw new InputError(`An array index can be at most ${MAX_ARRAY_INDEX}.`);
    for (let index = first; index <= last; index += step) {
      indexes.add(index);
      if (++listed > MAX_ARRAY_TASKS) {
        throw new InputError(`An array can have at most ${MAX_ARRAY_TASKS} tasks. Split ${quoted(text)}.`);
      }
    }
  }
  const limit = Math.min(Number(whole[2]), MAX_ARRAY_TASKS) || null;
  return { indexes: [...indexes].sort((a, b) => a - b), limit };
}

const DEPENDENCY_KINDS = ["after", "afterok", "afterany", "afternotok", "aftercorr"] as const;

export interface Condition {
  kind: (typeof DEPENDENCY_KINDS)[number];
  /** A job's id or an array's. */
  target: string;
}

export interface Dependency {
  /** One of the conditions is enough (`?`), where normally all must hold (`,`). */
  any: boolean;
  clauses: Condition[][];
  /** Also waits for the same user's earlier jobs of the same name. */
  singleton: boolean;
}

/** Reads `afterok:A:B,afterany:C`, `afterok:A?afternotok:B` and `singleton`. A bare id means afterany. */
export function parseDependency(text: string): Dependency {
  const any = text.includes("?");
  if (any && /,|singleton/i.test(text)) {
    throw new InputError(`${quoted(text)} uses "?" together with "," or singleton. Use one or the other.`);
  }
  const parts = text.split(/[,?]/).map((part) => part.trim().toLowerCase());
  const clauses = parts.filter((part) => part !== "singleton").map(parseClause);
  if (clauses.flat().length > MAX_DEPENDENCIES) {
    throw new InputError(`A job can depend on at most ${MAX_DEPENDENCIES} others. Depend on a whole array instead.`);
  }
  return { any, clauses, singleton: parts.includes("singleton") };
}

function parseClause(clause: string): Condition[] {
  const words = clause.split(":").map((word) => word.trim());
  const [kindText, ...targets] = words.length === 1 ? ["afterany", ...words] : words;
  const kind = DEPENDENCY_KINDS.find((known) => known === kindText);
  if (!kind || targets.includes("")) {
    throw new InputError(
      `${quoted(clause)} is not a dependency. Write KIND:ID, where KIND is one of ${DEPENDENCY_KINDS.join(", ")}.`,
    );
  }
  if (clause.includes("+")) throw new InputError(`${quoted(clause)} has a delay, which is not supported. Use --begin.`);
  // Slurm also writes a whole array as `12_*`.
  return targets.map((target) => ({ kind, target: target.replace(/(?<=\d)_\*$/, "") }));
}

export function formatDependency({ any, clauses, singleton }: Dependency): string {
  const written = clauses.map((clause) => [clause[0]!.kind, ...clause.map(({ target }) => target)].join(":"));
  return [...written, ...(singleton ? ["singleton"] : [])].join(any ? "?" : ",");
}

const SIGNAL_NUMBERS: Record<string, number> = {
  HUP: 1,
  INT: 2,
  QUIT: 3,
  ABRT: 6,
  KILL: 9,
  USR1: 10,
  USR2: 12,
  ALRM: 14,
  TERM: 15,
  CONT: 18,
  TSTP: 20,
  URG: 23,
  XCPU: 24,
  WINCH: 28,
};
export const WARNING_SIGNALS: string[] = Object.keys(SIGNAL_NUMBERS);

/** Reads `USR1`, `SIGUSR1@90` and `B:10@90`. */
export function parseWarningSignal(text: string): WarningSignal {
  const match = /^(?:([BR]{1,2}):)?(?:SIG)?(\w+)(?:@(\d{1,9}))?$/.exec(text.trim().toUpperCase());
  const name = WARNING_SIGNALS.find((known) => known === match?.[2] || SIGNAL_NUMBERS[known] === Number(match?.[2]));
  if (!match || !name) {
    throw new InputError(
      `${quoted(text)} is not a warning signal. Write it as USR1@60, with one of ${WARNING_SIGNALS.join(", ")}.`,
    );
  }
  return {
    name,
    beforeSeconds: Number(match[3] ?? DEFAULT_WARNING_SECONDS),
    toShell: match[1]?.includes("B") ?? false,
  };
}

/** The items of --export. A comma between quotes is part of a value, and as in Slurm so are the quotes. */
export function splitExports(text: string): string[] {
  return text.match(/[^,=]*=(?:"[^"]*"|'[^']*')(?=,|$)|[^,]+/g) ?? [];
}

export interface PatternValues {
  number: number;
  arrayNumber: number;
  arrayIndex: number | null;
  name: string;
  user: string;
  node: string;
  /** Absent for the batch script itself. */
  task?: { step: number; rank: number; nodeId?: number };
}

/** Fills in an output file's pattern: %j, %J, %A, %a, %b, %s, %t, %x, %u, %N and %%, with zero padding as in %4a. */
export function expandFilePattern(pattern: string, job: PatternValues): string {
  // As in Slurm, one backslash turns all of that off.
  if (pattern.includes("\\")) return pattern.replaceAll("\\", "");
  // Slurm's own stand-in for "not an array".
  const noIndex = 4294967294;
  const numbers: Record<string, number> = {
    j: job.number,
    J: job.number,
    A: job.arrayNumber,
    a: job.arrayIndex ?? noIndex,
    b: (job.arrayIndex ?? noIndex) % 10,
    n: job.task?.nodeId ?? 0,
    t: job.task?.rank ?? 0,
    ...(job.task && { s: job.task.step }),
  };
  const words: Record<string, string> = {
    x: job.name.replaceAll("/", "_"),
    u: job.user,
    N: job.node,
    s: "batch",
    "%": "%",
  };
  return pattern.replace(/%(\d*)([a-zA-Z%])/g, (whole, width: string, letter: string) => {
    const filled = numbers[letter]?.toString().padStart(Math.min(10, Number(width)), "0") ?? words[letter] ?? whole;
    return letter === "J" && job.task ? `${filled}.${job.task.step}` : filled;
  });
}
