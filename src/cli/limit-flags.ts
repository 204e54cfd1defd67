// The weight and limits that users and projects both have.
import type { Command } from "commander";
import type { ProjectSettings } from "../model/project.js";
import { formatDuration, formatSize, MIB } from "../model/units.js";
import type { Column } from "../report/table.js";
import { type FlagParser, integerFlag, numberFlag, orNone, sizeFlag } from "./flags.js";

type Limits = Omit<ProjectSettings, "members">;
type Row = Limits & { recentUseSeconds: number; running: number; queued: number };

export const LIMIT_COLUMNS: Column<Row>[] = [
  { title: "WEIGHT", value: (row) => row.weight },
  { title: "RECENT USE", value: (row) => formatDuration(row.recentUseSeconds), align: "right" },
  { title: "RUNNING", value: (row) => row.running },
  { title: "QUEUED", value: (row) => row.queued },
  { title: "MAX RUNNING", value: (row) => row.maxRunning },
  { title: "MAX CPUS", value: (row) => row.maxCpus },
  { title: "MAX GPUS", value: (row) => row.maxGpus },
  { title: "MAX MEMORY", value: (row) => (row.maxMemoryBytes === null ? null : formatSize(row.maxMemoryBytes)) },
];

/** Adds the flags to a command. The result fills as the command line is parsed. */
export function addLimitFlags(command: Command): Partial<Limits> {
  const changes: Partial<Limits> = {};
  const add = (key: keyof Limits, flags: string, help: string, parse: FlagParser<number | null>): void =>
    void command.option(flags, help, (text) => void Object.assign(changes, { [key]: parse(text) }));
  add("weight", "--weight <w>", "the share, relative to the others'", numberFlag(0.001, 1e6));
  add("maxRunning", "--max-running <n>", "jobs running at once", orNone(integerFlag(0)));
  add("maxCpus", "--max-cpus <n>", "cores in use at once, on each machine", orNone(numberFlag(0.01, 1e5)));
  add("maxGpus", "--max-gpus <n>", "GPUs held or used at once", orNone(integerFlag(0)));
  add("maxMemoryBytes", "--max-mem <size>", "memory set aside or used at once", orNone(sizeFlag(MIB)));
  return changes;
}
