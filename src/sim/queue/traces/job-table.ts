// A table with a row for each job: Slurm's accounting as `sacct -P` prints it, or a cluster's published log.
import { isNumber } from "../../../input/cells.js";
import type { Aliases, ColumnNames } from "../../../input/columns.js";
import { splitRecords } from "../../../input/records.js";
import { listNames, plainName } from "../../../input/spelling.js";
import { headerNamesOf, type Row, Table, type TableOptions } from "../../../input/table.js";
import { parseTime } from "../../../input/time.js";
import { InputError } from "../../../model/errors.js";
import { sum } from "../../../model/statistics.js";
import { printable, quoted } from "../../../model/text.js";
import { MIB, MINUTE_SECONDS, parseDuration, parseSize } from "../../../model/units.js";
import { NO_NEEDS } from "../../../schedule/snapshot.js";
import { type JobLog, type LoggedJob, MOST_CORES, MOST_GPUS, MOST_SECONDS } from "../workload.js";
import { mendedRows } from "./raw-sacct.js";

/** Slurm's names come first. The lower-case ones are from NREL's logs, SenseTime's Helios and their like. */
const ALIASES: Aliases = {
  submit: ["submit_time", "submitted_time"],
  id: ["JobID", "JobIDRaw"],
  user: ["UID", "Account"],
  start: ["start_time"],
  end: ["end_time"],
  elapsed: ["ElapsedRaw", "run_time", "duration"],
  cores: ["NCPUS", "AllocCPUS", "ReqCPUS", "processors_req", "cpu_num", "num_cpus", "cpus"],
  tres: ["AllocTRES", "ReqTRES"],
  gpus: ["gpus_req", "gpu_num", "num_gpus", "num_gpu", "ngpus", "AllocGRES", "ReqGRES"],
  memory: ["ReqMem"],
  nodes: ["NNodes", "AllocNodes", "node_num"],
  limit: ["Timelimit", "TimelimitRaw", "wallclock_req"],
};
export const JOB_COLUMNS: readonly string[] = Object.keys(ALIASES);

const NO_VALUE = /^(none|unknown|unlimited|partition_limit|invalid)$/i;
const SMALLEST_MILLISECONDS = 1e11;
export const SACCT_COMMAND =
  "sacct -a -X -P -S START -o JobID,User,Submit,Start,End,Elapsed,NCPUS,ReqMem,AllocTRES,Timelimit";

function tableOf(text: string, sourceName: string, names: ColumnNames): Table {
  const options: TableOptions = { optional: JOB_COLUMNS, aliases: ALIASES, names };
  // A quote means nothing in sacct's own output.
  const isRaw = /^(?=.*\b(submit|jobid)\b)[^"\n]*$/im.exec(text)?.[0].includes("|");
  const records = splitRecords(isRaw ? text.replaceAll('"', "'") : text, sourceName, headerNamesOf(options));
  const { header, separator } = records;
  const body = (isRaw && mendedRows(text, header)) || records.body;
  for (const { cells, line } of body) {
    const lacksValues = header.cells.slice(cells.length).some((name) => name && plainName(name) !== "jobname");
    if ((lacksValues && separator === "|") || cells.slice(header.cells.length).some(Boolean)) {
      throw new InputError(
        `${sourceName}, line ${line}: there are ${cells.length} cells, but the header has ${header.cells.length}. Mend or remove the row.`,
      );
    }
  }
  return new Table(sourceName, { ...records, body }, options);
}

function checkColumns(table: Table): void {
  const missing = [
    ...(table.has("submit") ? [] : [["Submit", "submit"]]),
    ...(table.has("elapsed") || (table.has("start") && table.has("end")) ? [] : [["Elapsed", "elapsed"]]),
    ...(["cores", "tres", "gpus"].some((name) => table.has(name)) ? [] : [["NCPUS", "cores"]]),
  ];
  if (missing.length === 0) return;
  throw new InputError(
    `${table.sourceName}: the header lacks ${listNames(missing.map(([slurms]) => slurms!))}. Name the file's own ` +
      `columns with ${missing.map(([, ours]) => `--column ${ours}=NAME`).join(" ")}, or make it with: ${SACCT_COMMAND}`,
  );
}

/** A log that is replayed without its GPUs gives figures that look right and are not. */
function unreadGpuWarnings(table: Table): string[] {
  const column = table.columns.find((name) => /gpu|gres/i.test(name) && table.holdsNumbers(name));
  if (column === undefined || table.has("gpus") || table.has("tres")) return [];
  const name = printable(column);
  return [`The jobs are replayed without GPUs. If the column ${name} counts them, give --column gpus=${name}.`];
}

function optional<T>(row: Row, column: string, parse: (text: string) => T): T | null {
  const text = row.optionalText(column);
  if (text === undefined || NO_VALUE.test(text)) return null;
  // The table settles what 3.600 means, and the parser then gives the number its unit.
  const plain = isNumber(text) ? String(row.number(column)) : text;
  return row.parsed(column, () => parse(plain));
}

/** A number is seconds from 1970 or from the log's start, or milliseconds from 1970. A date needs its year. */
function parseMoment(text: string): number {
  if (/^\d{1,13}(\.\d+)?$/.test(text)) return Number(text) / (Number(text) < SMALLEST_MILLISECONDS ? 1 : 1000);
  if (/\d{4}|\d+[-/.]\d+[-/.]\d+/.test(text)) return parseTime(text, 0) / 1000;
  throw new InputError(`${quoted(text)} is not a full date and time. Run sacct with SLURM_TIME_FORMAT=standard.`);
}

function parseSeconds(text: string, bareUnitSeconds: number): number {
  const seconds = parseDuration(text, bareUnitSeconds);
  if (seconds > MOST_SECONDS) throw new InputError(`${quoted(text)} is too long to be true. Mend or remove the row.`);
  return seconds;
}

/** Slurm writes 2,048 as 2K unless it is told --noconvert. */
function parseCount(text: string, most: number): number {
  const match = /^(\d+(?:\.\d+)?(?:e\+?\d+)?)(k?)$/i.exec(text);
  const count = match ? Math.round(Number(match[1]) * (match[2] ? 1024 : 1)) : Number.NaN;
  if (count <= most) return count;
  throw new InputError(`${quoted(text)} is not a count from 0 to ${most}. Mend or remove the row.`);
}

interface Tres {
  cores: number;
  nodes: number;
  gpus: number;
  memoryBytes: number;
}

/** Such as `cpu=8,gres/gpu:a100=2,gres/gpu=2,mem=64G,node=1`, in which the same GPUs are listed twice. */
function parseTres(text: string): Tres {
  const items = text.split(",").map((item) => item.trim().toLowerCase().split("=") as [string, string?]);
  const values = new Map(items.map(([name, value]) => [name, value ?? ""]));
  const count = (name: string, most: number): number => parseCount(values.get(name) ?? "0", most);
  const typedGpus = [...values.keys()].filter((name) => name.startsWith("gres/gpu:"));
  return {
    cores: count("cpu", MOST_CORES),
    nodes: count("node", MOST_CORES),
    gpus: count("gres/gpu", MOST_GPUS) || sum(typedGpus.map((name) => count(name, MOST_GPUS))),
    memoryBytes: parseSize(values.get("mem") ?? "0", MIB),
  };
}

/** Older versions end it in c for each core or n for each node, and any may print `0?` for no request. */
function parseRequestedMemory(text: string, cores: number, nodes: number): number {
  const [, size, per] = /^(.*?)([cn?]?)$/is.exec(text)!;
  return parseSize(size!, MIB) * ({ c: cores, n: nodes }[per!.toLowerCase()] ?? 1);
}

/** Older versions of Slurm list GPUs among the generic resources, as in `gpu:2` or `gpu:v100:2`. */
function parseGpus(text: string): number {
  if (!text.includes(":")) return parseCount(text, MOST_GPUS);
  return sum(Array.from(text.matchAll(/gpu(?::[^:,]+)?:(\d+)/gi), ([, count]) => parseCount(count!, MOST_GPUS)));
}

/** Null for a job that never started. One that is still running is replayed for as long as it has run. */
function jobOf(row: Row, hasStarts: boolean, limitUnitSeconds: number): LoggedJob | null {
  const submitSeconds = row.parsed("submit", parseMoment);
  const startSeconds = optional(row, "start", parseMoment);
  const endSeconds = optional(row, "end", parseMoment);
  const spanSeconds = startSeconds === null || endSeconds === null ? null : endSeconds - startSeconds;
  const runSeconds = optional(row, "elapsed", (text) => parseSeconds(text, 1)) ?? spanSeconds;
  if (runSeconds === null || (hasStarts ? startSeconds === null : runSeconds === 0)) return null;
  if (runSeconds < 0) throw row.error("the job ends before it starts. Mend or remove the row.", "end");

  const tres = optional(row, "tres", parseTres);
  const gpus = tres?.gpus || optional(row, "gpus", parseGpus) || 0;
  const cores = optional(row, "cores", (text) => parseCount(text, MOST_CORES)) || tres?.cores || gpus;
  if (!cores) return null;
  const nodes = optional(row, "nodes", (text) => parseCount(text, MOST_CORES)) || tres?.nodes || 1;
  const requestedBytes = optional(row, "memory", (text) => parseRequestedMemory(text, cores, nodes));
  const memoryBytes = tres?.memoryBytes || requestedBytes || 0;
  return {
    user: row.optionalText("user") ?? "user",
    priority: 0,
    submitSeconds,
    waitSeconds: startSeconds === null ? null : Math.max(0, startSeconds - submitSeconds),
    runSeconds,
    timeLimitSeconds: optional(row, "limit", (text) => parseSeconds(text, limitUnitSeconds)) || null,
    needs: { ...NO_NEEDS, cores, memoryBytes, gpus, exclusive: gpus > 0 },
    knowsMemory: memoryBytes > 0,
  };
}

/** A spreadsheet may save a date as its count of days since 1900, which would pass for a few hours of seconds. */
function checkTimesAreSeconds(table: Table): void {
  const isDayCount = (row: Row): boolean => /^[34]\d{4}(\.\d+)?$/.test(row.optionalText("submit") ?? "");
  if (table.rows.length === 0 || !table.rows.every(isDayCount)) return;
  throw table.rows[0]!.error("these times look like a spreadsheet's day numbers. Format them as dates.", "submit");
}

export function parseJobTable(text: string, sourceName: string, names: ColumnNames): JobLog {
  const table = tableOf(text, sourceName, names);
  checkColumns(table);
  checkTimesAreSeconds(table);
  const ids = new Set(table.rows.map((row) => row.optionalText("id")));
  const isStep = (row: Row): boolean => {
    const [, job, step] = /^(\d[\d_+]*)\.(.*)/.exec(row.optionalText("id") ?? "") ?? [];
    // With no job 101 beside it, 101.0 is a whole number as pandas writes it.
    return job !== undefined && (step !== "0" || ids.has(job));
  };
  const labelOf = (column: string): string => plainName(table.labelOf(column));
  const limitUnitSeconds = labelOf("limit").startsWith("timelimit") ? MINUTE_SECONDS : 1;
  const read = table.rows.filter((row) => !isStep(row)).map((row) => jobOf(row, table.has("start"), limitUnitSeconds));
  const jobs = read.filter((job) => job !== null);
  const isSlurms = table.has("tres") || /^(n|alloc|req)cpus$|^processorsreq$/.test(labelOf("cores"));
  return {
    format: isSlurms ? "sacct" : "table",
    jobs,
    skippedJobs: read.length - jobs.length,
    cores: null,
    machines: 1,
    warnings: unreadGpuWarnings(table),
  };
}
