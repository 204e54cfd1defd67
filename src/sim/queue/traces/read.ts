import { ColumnNames } from "../../../input/columns.js";
import { readText, sourceNameOf } from "../../../input/text.js";
import { InputError } from "../../../model/errors.js";
import { plural } from "../../../model/text.js";
import type { JobLog } from "../workload.js";
import { parseHistory } from "./history.js";
import { parseJobTable, SACCT_COMMAND } from "./job-table.js";
import { parsePhilly } from "./philly.js";
import { parseSwf } from "./swf.js";

const HEAD_LENGTH = 65_536;
const SWF_RECORD = /^(?:[-+.\d]+[\s,;]+){3}/;
const FORMATS =
  "Give an SWF log, the output of sacct -P, or that of fairwarp ps --all --json. For any other table of jobs, " +
  "name its columns: --column submit=NAME --column elapsed=NAME --column cores=NAME.";

type Parser = (text: string, sourceName: string, names: ColumnNames) => JobLog;

function parserFor(text: string, sourceName: string, names: ColumnNames): Parser {
  const lines = text
    .slice(0, HEAD_LENGTH)
    .split(/[\r\n]+/)
    .map((line) => line.trim())
    .filter((line) => line !== "" && !/^[;#]/.test(line));
  if (/^[[{]/.test(lines[0] ?? ""))
    return text.slice(0, HEAD_LENGTH).includes('"submitted_time"') ? parsePhilly : parseHistory;
  if (!names.isEmpty) return parseJobTable;
  const header = lines.find((line) =>
    /\b(job.?id(raw)?|submit(ted)?(.?time)?|elapsed|duration)\b.{0,2000}\b(user|start|end|elapsed|duration|state|ncpus|submit)/i.test(
      line,
    ),
  );
  if (header && /[|,;\t]/.test(header)) return parseJobTable;
  if (header)
    throw new InputError(
      `${sourceName} has sacct's padded columns, which cut values short. Make it with: ${SACCT_COMMAND}`,
    );
  if (lines[0]?.includes("|")) {
    throw new InputError(`${sourceName} looks like sacct's output without its header. Make it with: ${SACCT_COMMAND}`);
  }
  if (lines.length === 0 || lines.some((line) => SWF_RECORD.test(line))) return parseSwf;
  throw new InputError(`${sourceName} is not a log of jobs in a form that is known. ${FORMATS}`);
}

/** Tells the format from the content: SWF, a table of jobs, Philly's log or Fairwarp's export. */
export function parseTrace(text: string, sourceName: string, names: ColumnNames = new ColumnNames()): JobLog {
  const workload = parserFor(text, sourceName, names)(text, sourceName, names);
  if (workload.jobs.length > 0) return workload;
  const skipped = workload.skippedJobs > 0 ? ` (${plural(workload.skippedJobs, "record")} never ran)` : "";
  throw new InputError(`${sourceName} has no job to replay${skipped}. ${FORMATS}`);
}

export function readTrace(path: string, names?: ColumnNames): JobLog {
  return parseTrace(readText(path), sourceNameOf(path), names);
}
