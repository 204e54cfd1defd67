import { readFileSync } from "node:fs";
import type { RunOutcome } from "../host/job-host.js";
import { RefusedError } from "../model/errors.js";

/** One line of a job's output. programs.ts says which fields each mode prints. */
export interface Message {
  version?: string;
  units?: number;
  atSeconds?: number;
  launches?: number;
  allocator?: string;
  answers?: string[];
  stalledSeconds?: number;
  profiledKernels?: number;
  intact?: boolean;
  passes?: number;
  chosen?: string;
  milliseconds?: Record<string, number>;
}

type UnitCount = Required<Pick<Message, "units" | "atSeconds">>;

/** The clock that the jobs read too: CLOCK_MONOTONIC. */
export function nowSeconds(): number {
  return Number(process.hrtime.bigint()) / 1e9;
}

function linesOf(path: string): string[] {
  try {
    return readFileSync(path, "utf8").split("\n").slice(0, -1);
  } catch {
    return [];
  }
}

/** One job of the check. Its output goes to files that are kept with the results. */
export class CheckRun {
  pid: number | null = null;
  outcome: RunOutcome | null = null;
  /** What the watchdog saw it hold when it went over its cap. */
  bytesOverCap: number | null = null;
  readonly outputPath: string;
  readonly errorPath: string;

  constructor(
    readonly id: string,
    pathStem: string,
  ) {
    this.outputPath = `${pathStem}.out`;
    this.errorPath = `${pathStem}.err`;
  }

  /** Libraries may print there too. */
  messages(): Message[] {
    return linesOf(this.outputPath).flatMap((line) => (/^\{".*\}$/.test(line) ? [JSON.parse(line) as Message] : []));
  }

  last<Field extends keyof Message>(field: Field): Message[Field] {
    return this.messages().findLast((message) => field in message)?.[field];
  }

  ticks(): UnitCount[] {
    return this.messages().filter((message): message is UnitCount => message.atSeconds !== undefined);
  }

  /** Units a second by the job's own count and clock, which owe nothing to Fairwarp's meter. */
  rateBetween(fromSeconds: number, toSeconds: number): number {
    const ticks = this.ticks().filter(({ atSeconds }) => atSeconds >= fromSeconds && atSeconds <= toSeconds);
    const [first, last] = [ticks[0], ticks.at(-1)];
    if (!first || !last || first === last) throw new RefusedError("The job did too little work to give it a rate.");
    return (last.units - first.units) / (last.atSeconds - first.atSeconds);
  }

  throwIfFailed(): void {
    if (!this.outcome || this.outcome.exit.exitCode === 0) return;
    const { failure, signal, exitCode } = this.outcome.exit;
    const cause = failure ?? (signal ? `It was killed by ${signal}.` : `It exited with ${exitCode}.`);
    const lastWords = linesOf(this.errorPath).findLast((line) => /error|cannot|fail/i.test(line));
    throw new RefusedError(`${cause} ${(lastWords ?? linesOf(this.errorPath).at(-1) ?? "").slice(0, 300)}`.trim());
  }
}
