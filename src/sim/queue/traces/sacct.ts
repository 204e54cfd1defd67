// Slurm's accounting, as `sacct -P` prints it or as a spreadsheet saves that.
import { splitRecords } from "../../../input/records.js";
import { listNames, plainName } from "../../../input/spelling.js";
import { type Row, Table } from "../../../input/table.js";
import { parseTime } from "../../../input/time.js";
import { InputError } from "../../../model/errors.js";
import { sum } from "../../../model/statistics.js";
import { quoted } from "../../../model/text.js";
import { MIB, MINUTE_SECONDS, parseDuration, parseSize } from "../../../model/units.js";
import { NO_NEEDS } from "../../../schedule/snapshot.js";
import { type LoggedJob, MOST_CORES, MOST_GPUS, MOST_SECONDS, type Workload } from "../workload.js";

/** The columns that each value can come from, best first. The lower-case ones are from NREL's published logs. */
const COLUMNS = {
  id: ["JobID", "JobIDRaw"],
  user: ["User", "UID", "Account"],
  submit: ["Submit", "submit_time"],
  start: ["Start", "start_time"],
  end: ["End", "end_time"],
  elapsed: ["Elapsed", "ElapsedRaw", "run_time"],
  cores: ["NCPUS", "AllocCPUS", "ReqCPUS", "processors_req"],
  tres: ["AllocTRES", "ReqTRES"],
  gpus: ["gpus_req"],
  memory: ["ReqMem"],
  nodes: ["NNodes", "AllocNodes"],
  limit: ["Timelimit", "TimelimitRaw", "wallclock_req"],
} as const;
type Columns = Record<keyof typeof COLUMNS, string>;

const FREE_TEXT_COLUMNS = ["jobname", "submitline", "comment", "workdir"];
const NO_VALUE = /^(none|unknown|unlimited|partition_limit|invalid)$/i;
export const SACCT_COMMAND =
  "sacct -a -X -P -S START -o JobID,User,Submit,Start,End,Elapsed,NCPUS,ReqMem,AllocTRES,Timelimit";

/** sacct quotes nothing, so a bar in a job's name splits its cell and a quote in one means nothing. */
function tableOf(text: string, sourceName: string): Table {
  const expected = Object.values(COLUMNS).flat();
  const isRaw = /^(?=.*\bsubmit\b)[^"\n]*$/im.exec(text)?.[0].includes("|");
  const records = splitRecords(isRaw ? text.replaceAll('"', "'") : text, sourceName, expected);
  const { header, separator } = records;
  const freeAt = header.cells.findIndex((name) => FREE_TEXT_COLUMNS.includes(plainName(name)));
  for (const { cells, line } of records.body) {
    const extra = cells.length - header.cells.length;
    const lacksValues = header.cells.slice(cells.length).some((name, at) => name && cells.length + at !== freeAt);
    if (extra > 0 && freeAt >= 0) cells.splice(freeAt + 1, extra);
    else if ((lacksValues && separator === "|") || cells.slice(header.cells.length).some(Boolean)) {
      throw new InputError(
        `${sourceName}, line ${line}: there are ${cells.length} cells, but the header has ${header.cells.length}. Mend or remove the row.`,
      );
    }
  }
  return new Table(sourceName, records, expected);
}

function columnsOf(table: Table): Columns {
  const entries = Object.entries(COLUMNS).map(([key, names]) => [
    key,
    names.find((name) => table.has(name)) ?? names[0],
  ]);
  const columns = Object.fromEntries(entries) as Columns;
  const has = (key: keyof Columns): boolean => table.has(columns[key]);
  const missing = [
    ...(has("submit") ? [] : ["Submit"]),
    ...(has("elapsed") || (has("start") && has("end")) ? [] : ["Elapsed"]),
    ...(has("cores") || has("tres") ? [] : ["NCPUS"]),
  ];
  if (missing.length === 0) return columns;
  throw new InputError(
    `${table.sourceName}: the header lacks ${listNames(missing)}. Make the file with: ${SACCT_COMMAND}`,
  );
}

function optional<T>(row: Row, column: string, parse: (text: string) => T): T | null {
  const text = row.optionalText(column);
  return text === undefined || NO_VALUE.test(text) ? null : row.parsed(column, parse);
}

/** With SLURM_TIME_FORMAT=%s a time is in seconds since 1970. One without a year cannot be placed. */
function parseMoment(text: string): number {
  if (/^\d{9,10}$/.test(text)) return Number(text);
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

/** Null for a job that never started. One that is still running is replayed for as long as it has run. */
function jobOf(row: Row, columns: Columns, hasStarts: boolean): LoggedJob | null {
  const submitSeconds = row.parsed(columns.submit, parseMoment);
  const startSeconds = optional(row, columns.start, parseMoment);
  const endSeconds = optional(row, columns.end, parseMoment);
  const spanSeconds = startSeconds === null || endSeconds === null ? null : endSeconds - startSeconds;
  const runSeconds = optional(row, columns.elapsed, (text) => parseSeconds(text, 1)) ?? spanSeconds;
  if (runSeconds === null || (hasStarts ? startSeconds === null : runSeconds === 0)) return null;
  if (runSeconds < 0) throw row.error("the job ends before it starts. Mend or remove the row.", columns.end);

  const tres = optional(row, columns.tres, parseTres);
  const cores = optional(row, columns.cores, (text) => parseCount(text, MOST_CORES)) || tres?.cores;
  if (!cores) return null;
  const nodes = optional(row, columns.nodes, (text) => parseCount(text, MOST_CORES)) || tres?.nodes || 1;
  const gpus = tres?.gpus || optional(row, columns.gpus, (text) => parseCount(text, MOST_GPUS)) || 0;
  const requestedBytes = optional(row, columns.memory, (text) => parseRequestedMemory(text, cores, nodes));
  const memoryBytes = tres?.memoryBytes || requestedBytes || 0;
  const limitUnitSeconds = columns.limit === "wallclock_req" ? 1 : MINUTE_SECONDS;
  return {
    user: row.optionalText(columns.user) ?? "user",
    priority: 0,
    submitSeconds,
    waitSeconds: startSeconds === null ? null : Math.max(0, startSeconds - submitSeconds),
    runSeconds,
    timeLimitSeconds: optional(row, columns.limit, (text) => parseSeconds(text, limitUnitSeconds)) || null,
    needs: { ...NO_NEEDS, cores, memoryBytes, gpus, exclusive: gpus > 0 },
    knowsMemory: memoryBytes > 0,
  };
}

export function parseSacct(text: string, sourceName: string): Workload {
  const table = tableOf(text, sourceName);
  const columns = columnsOf(table);
  const ids = new Set(table.rows.map((row) => row.optionalText(columns.id)));
  const isStep = (row: Row): boolean => {
    const [, job, step] = /^(\d[\d_+]*)\.(.*)/.exec(row.optionalText(columns.id) ?? "") ?? [];
    // With no job 101 beside it, 101.0 is a whole number as pandas writes it.
    return job !== undefined && (step !== "0" || ids.has(job));
  };
  const read = table.rows.filter((row) => !isStep(row)).map((row) => jobOf(row, columns, table.has(columns.start)));
  const jobs = read.filter((job) => job !== null);
  return { format: "sacct", jobs, skippedJobs: read.length - jobs.length, cores: null, machines: 1 };
}
