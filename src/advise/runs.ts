import { HOUR_SECONDS } from "../model/units.js";

/** What the user knows of a job before it runs: a value for each column of the history. */
export type JobDescription = ReadonlyMap<string, string>;

export interface InstanceType {
  name: string;
  provider: string | null;
  vcpus: number;
  memoryGib: number;
  usdPerHour: number;
  clockMhz: number | null;
  gpuCount: number;
  gpuModel: string | null;
  gpuTflops: number | null;
}

/** Somewhere to run a job: a number of instances of one type. */
export interface Setup {
  type: InstanceType;
  count: number;
}

export interface RecordedRun extends Setup {
  job: JobDescription;
  /** Equal for all runs of one job. */
  jobKey: string;
  seconds: number;
  completed: boolean;
}

export interface RunHistory {
  /** The columns that describe a job. */
  columns: string[];
  /** Those that do not: dates, run ids and outcomes. */
  ignoredColumns: string[];
  /** Oldest first. */
  runs: RecordedRun[];
  /** When the newest run took place, if the file says. */
  newestMs: number | null;
  warnings: string[];
}

export function setupKey({ type, count }: Setup): string {
  return `${count} × ${type.name}`;
}

export function distinctSetups(setups: readonly Setup[]): Setup[] {
  return [...new Map(setups.map(({ type, count }) => [setupKey({ type, count }), { type, count }])).values()];
}

export function costUsd({ type, count }: Setup, seconds: number): number {
  return (seconds / HOUR_SECONDS) * count * type.usdPerHour;
}

export function jobKeyOf(job: JobDescription): string {
  return JSON.stringify([...job.values()]);
}
