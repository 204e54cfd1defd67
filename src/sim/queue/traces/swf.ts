// The Standard Workload Format of the Parallel Workloads Archive: 18 numbers a line, with -1 for unknown.
import { InputError } from "../../../model/errors.js";
import { quoted } from "../../../model/text.js";
import { KIB } from "../../../model/units.js";
import { NO_NEEDS } from "../../../schedule/snapshot.js";
import { type JobLog, type LoggedJob, MOST_CORES, MOST_SECONDS } from "../workload.js";

const FIELD_COUNT = 18;
/** The fields that are used: where each is, and the most that it may hold. */
const FIELDS = {
  "submit time": [1, MOST_SECONDS],
  "wait time": [2, MOST_SECONDS],
  "run time": [3, MOST_SECONDS],
  processors: [4, MOST_CORES],
  "used memory": [6, 1e12],
  "requested processors": [7, MOST_CORES],
  "requested time": [8, MOST_SECONDS],
  "requested memory": [9, 1e12],
  status: [10, Infinity],
  user: [11, Infinity],
} as const;
/** A job that was swapped out has a line for each part, with these statuses, as well as one for the whole. */
const PART_STATUSES = [2, 3, 4];
const NUMBER = /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i;

function numbersOf(line: string, place: string): number[] {
  const cells = line.split(/[\s,;]+/).filter((cell) => cell !== "");
  const wrongAt = cells.findIndex((cell) => !NUMBER.test(cell));
  if (wrongAt >= 0) {
    throw new InputError(
      `${place}, field ${wrongAt + 1}: ${quoted(cells[wrongAt]!)} is not a number. Write -1 for unknown, and start a comment with ";".`,
    );
  }
  if (cells.length !== FIELD_COUNT) {
    throw new InputError(
      `${place}: an SWF record has ${FIELD_COUNT} fields, and this has ${cells.length}. Mend or remove it.`,
    );
  }
  return cells.map(Number);
}

/** Null for a record that cannot be replayed, and undefined for a part of another. */
function jobOf(numbers: readonly number[], place: string): LoggedJob | null | undefined {
  const known = (name: keyof typeof FIELDS): number | null => {
    const [at, most] = FIELDS[name];
    const value = numbers[at]!;
    if (value === -1) return null;
    if (value >= 0 && value <= most) return value;
    throw new InputError(`${place}, field ${at + 1}: ${value} is out of range for the ${name}. Write -1 for unknown.`);
  };
  if (PART_STATUSES.includes(known("status") ?? -1)) return undefined;
  const [submitSeconds, runSeconds] = [known("submit time"), known("run time")];
  const cores = Math.ceil(known("processors") || known("requested processors") || 0);
  if (submitSeconds === null || runSeconds === null || cores === 0) return null;
  const kibPerCore = known("requested memory") || known("used memory") || 0;
  return {
    user: `user${known("user") ?? ""}`,
    priority: 0,
    submitSeconds,
    waitSeconds: known("wait time"),
    runSeconds,
    timeLimitSeconds: known("requested time") || null,
    needs: { ...NO_NEEDS, cores, memoryBytes: Math.round(kibPerCore * KIB) * cores },
    knowsMemory: kibPerCore > 0,
  };
}

function headerNumber(text: string, name: string): number | null {
  const value = Number(new RegExp(`^[ \\t]*;[ \\t]*${name}[ \\t]*:[ \\t]*(\\d+)`, "im").exec(text)?.[1]);
  return value > 0 && value <= MOST_CORES ? value : null;
}

export function parseSwf(text: string, sourceName: string): JobLog {
  const jobs: LoggedJob[] = [];
  let skippedJobs = 0;
  for (const [index, line] of text.split(/\r*\n|\r/).entries()) {
    if (/^[\s,]*([;#]|$)/.test(line)) continue;
    const place = `${sourceName}, line ${index + 1}`;
    const job = jobOf(numbersOf(line, place), place);
    if (job) jobs.push(job);
    else if (job === null) skippedJobs++;
  }
  const widest = jobs.reduce((cores, job) => Math.max(cores, job.needs.cores), 0);
  const nodes = headerNumber(text, "MaxNodes") ?? 0;
  // A node may have several processors, and then the count of nodes is no guide.
  const cores = headerNumber(text, "MaxProcs") ?? (nodes >= widest ? nodes : null);
  return { format: "swf", jobs, skippedJobs, cores, machines: 1 };
}
