import type { NodeStatus } from "../model/lab.js";
import { isNotable, type OutsideProgram, programLabel } from "../model/outside.js";
import { type Column, formatTable } from "../report/table.js";
import { optionalSize } from "./format.js";

type ProgramRow = OutsideProgram & { node?: string; isInLogin?: boolean };

const COLUMNS: Column<ProgramRow>[] = [
  { title: "NODE", value: ({ node }) => node ?? null, align: "left" },
  { title: "OUTSIDE JOBS", value: programLabel, align: "left", maxWidth: 40 },
  { title: "USER", value: ({ user }) => user, align: "left", maxWidth: 16 },
  { title: "IN", value: ({ isInLogin }) => (isInLogin ? "login" : null), align: "left" },
  { title: "PROCESSES", value: ({ processes }) => processes },
  { title: "CORES", value: ({ cores }) => cores.toFixed(2) },
  { title: "GPUS", value: ({ gpus, gpuMemoryBytes }) => (gpus + gpuMemoryBytes > 0 ? gpus.toFixed(2) : null) },
  { title: "MEMORY", value: ({ memoryBytes }) => optionalSize(memoryBytes) },
  { title: "GPU MEMORY", value: ({ gpuMemoryBytes }) => optionalSize(gpuMemoryBytes) },
];

/** The programs worth a line, the largest first, whether in a login or not. A daemon of the first release lists none. */
export function notableProgramsOf({ outside = [], inLogins = [] }: NodeStatus): ProgramRow[] {
  return [...inLogins.map((each) => ({ ...each, isInLogin: true })), ...outside]
    .filter(isNotable)
    .sort((a, b) => b.cores + b.gpus - (a.cores + a.gpus));
}

export function formatOutside(rows: readonly ProgramRow[]): string {
  return formatTable(
    COLUMNS.filter((column) => rows.some((row) => (column.value(row) ?? null) !== null)),
    rows,
  );
}
