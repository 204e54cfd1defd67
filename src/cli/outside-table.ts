import { type OutsideProgram, programLabel } from "../model/outside.js";
import { type Column, formatTable } from "../report/table.js";
import { optionalSize } from "./format.js";

type Row = OutsideProgram & { node?: string };

const COLUMNS: Column<Row>[] = [
  { title: "NODE", value: ({ node }) => node ?? null, align: "left" },
  { title: "OUTSIDE JOBS", value: programLabel, align: "left", maxWidth: 40 },
  { title: "USER", value: ({ user }) => user, align: "left", maxWidth: 16 },
  { title: "PROCESSES", value: ({ processes }) => processes },
  { title: "CORES", value: ({ cores }) => cores.toFixed(2) },
  { title: "GPUS", value: ({ gpus, gpuMemoryBytes }) => (gpus + gpuMemoryBytes > 0 ? gpus.toFixed(2) : null) },
  { title: "MEMORY", value: ({ memoryBytes }) => optionalSize(memoryBytes) },
  { title: "GPU MEMORY", value: ({ gpuMemoryBytes }) => optionalSize(gpuMemoryBytes) },
];

export function formatOutside(rows: readonly Row[]): string {
  return formatTable(
    COLUMNS.filter((column) => rows.some((row) => column.value(row) !== null)),
    rows,
  );
}
