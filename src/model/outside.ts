import { formatSize } from "./units.js";

/** One user's processes of one name that run outside jobs. Anyone may see this, so it never holds arguments. */
export interface OutsideProgram {
  user: string;
  program: string;
  /** The name of the Docker container that they run in, or the short id of a container whose name is not known. */
  container: string | null;
  processes: number;
  /** Cores and GPUs kept busy, over the last few seconds. */
  cores: number;
  gpus: number;
  memoryBytes: number;
  gpuMemoryBytes: number;
}

/** What a user's program used outside jobs and logins in a period. It is not charged. */
export interface OutsideUsageRow {
  user: string;
  /** Followed by " in NAME" for a container's. */
  program: string;
  period: string | null;
  cpuSeconds: number;
  gpuSeconds: number;
  peakMemoryBytes: number;
}

export function programLabel({ program, container }: Pick<OutsideProgram, "program" | "container">): string {
  return container === null ? program : `${program} in ${container}`;
}

const NOTABLE_AMOUNT = 0.02;
const NOTABLE_MEMORY_BYTES = 2 ** 30;

/** Whether it takes enough to be worth a line on a crowded screen. */
export function isNotable({ cores, gpus, memoryBytes, gpuMemoryBytes }: OutsideProgram): boolean {
  return Math.max(cores, gpus) >= NOTABLE_AMOUNT || memoryBytes >= NOTABLE_MEMORY_BYTES || gpuMemoryBytes > 0;
}

export type OutsideAmount = "cores" | "gpus" | "memoryBytes" | "gpuMemoryBytes";

/** The three that take the most, as in "USER's python3 (1.9 cores), root's dockerd (0.1 cores)". */
export function describeLargest(programs: readonly OutsideProgram[], amount: OutsideAmount): string {
  const isTime = amount === "cores" || amount === "gpus";
  const figure = (value: number): string =>
    isTime ? `${value.toFixed(2)} ${amount === "cores" ? "cores" : "GPUs"}` : formatSize(value);
  return programs
    .filter((each) => each[amount] >= (isTime ? NOTABLE_AMOUNT : 1))
    .sort((a, b) => b[amount] - a[amount])
    .slice(0, 3)
    .map((each) => `${each.user}'s ${programLabel(each)} (${figure(each[amount])})`)
    .join(", ");
}
