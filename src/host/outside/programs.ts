import { groupBy } from "../../model/statistics.js";
import { printable } from "../../model/text.js";
import { MIB } from "../../model/units.js";
import type { ContainerNames } from "./container-names.js";
import type { KnownProcess } from "./process-watch.js";

/** What the processes of one user and one program used in a period, and what they hold at its end. */
export interface ProgramUse {
  uid: number;
  program: string;
  container: string | null;
  processes: number;
  cpuSeconds: number;
  gpuSeconds: number;
  memoryBytes: number;
  gpuMemoryBytes: number;
}

/** Stands for a user's programs that are too small or too many to be listed. */
export const OTHER_PROGRAMS: string = "(other)";
const MOST_PROGRAMS_PER_USER = 12;
const NOTABLE_CPU_SECONDS = 0.002;
const NOTABLE_MEMORY_BYTES = 32 * MIB;
const AMOUNTS = ["processes", "cpuSeconds", "gpuSeconds", "memoryBytes", "gpuMemoryBytes"] as const;

interface ProgramIdentity {
  key: string;
  name: string;
  containerId: string | null;
}

/** A program that sets its own title, as npm does, puts its arguments in its name. Only the first word is kept. */
export function programName({ facts }: Pick<KnownProcess, "facts">): string {
  return facts.isKernelThread ? "(kernel)" : printable(facts.name.trim().split(/:?\s/)[0]!) || OTHER_PROGRAMS;
}

/** Adds up outside load by user and program. */
export class ProgramTally {
  private readonly programs: WeakMap<KnownProcess, ProgramIdentity> = new WeakMap();
  private uses: Map<string, ProgramUse> = new Map();

  constructor(private readonly containers: ContainerNames) {}

  /** Call it when a process is first seen, and when its name or owner changes. */
  identify(process: KnownProcess): void {
    const name = programName(process);
    const containerId = process.facts.isKernelThread ? null : this.containers.idOf(process.pid);
    this.programs.set(process, { key: `${process.owner} ${containerId} ${name}`, name, containerId });
  }

  /** The row of this period that the process adds to. */
  useOf(process: KnownProcess): ProgramUse {
    if (!this.programs.has(process)) this.identify(process);
    const { key, name, containerId } = this.programs.get(process)!;
    let use = this.uses.get(key);
    if (!use) {
      use = unused(process.owner, name, containerId && printable(this.containers.nameOf(containerId)));
      this.uses.set(key, use);
    }
    return use;
  }

  /** Ends the period. Each user's smallest programs are merged, so that the list stays short and its sums whole. */
  take(living: Iterable<KnownProcess>): ProgramUse[] {
    for (const process of living) {
      const use = this.useOf(process);
      use.processes++;
      use.memoryBytes += process.facts.memoryBytes;
    }
    const byUser = groupBy(this.uses.values(), ({ uid }) => uid);
    this.uses = new Map();
    return [...byUser].flatMap(([uid, uses]) => {
      const listed = uses
        .filter(isNotable)
        .sort((a, b) => importanceOf(b) - importanceOf(a))
        .slice(0, MOST_PROGRAMS_PER_USER);
      if (listed.length === uses.length) return listed;
      const rest = unused(uid, OTHER_PROGRAMS, null);
      for (const use of uses.filter((each) => !listed.includes(each))) {
        for (const amount of AMOUNTS) rest[amount] += use[amount];
      }
      return [...listed, rest];
    });
  }
}

function unused(uid: number, program: string, container: string | null): ProgramUse {
  return { uid, program, container, processes: 0, cpuSeconds: 0, gpuSeconds: 0, memoryBytes: 0, gpuMemoryBytes: 0 };
}

function isNotable({ cpuSeconds, gpuSeconds, memoryBytes, gpuMemoryBytes }: ProgramUse): boolean {
  return cpuSeconds >= NOTABLE_CPU_SECONDS || memoryBytes >= NOTABLE_MEMORY_BYTES || gpuSeconds + gpuMemoryBytes > 0;
}

/** Holding a GPU, or 4 GiB of memory, ranks with keeping a core busy. */
export function importanceOf(use: Omit<ProgramUse, "uid">): number {
  return use.cpuSeconds + use.gpuSeconds + Math.sign(use.gpuMemoryBytes) + use.memoryBytes / (4096 * MIB);
}
