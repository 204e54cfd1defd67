// Connects a step's tasks to their input and output.

import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { closeSync, constants, fstatSync, mkdirSync, mkdtempSync, openSync, rmSync } from "node:fs";
import { Socket } from "node:net";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { messageOf } from "../../model/errors.js";
import { SlurmError } from "../failure.js";
import { writeAll } from "../output.js";
import type { Asked } from "../submission/options.js";
import type { RankRange } from "./layout.js";

const NEWLINE = 0x0a;
/** A longer line is passed on in pieces. */
export const MAX_LINE_BYTES: number = 65_536;

type Descriptor = number | "ignore";

/** Node joins a child by sockets, on which `> /dev/stderr` fails. So these are real pipes, made by name. */
function makePipes(count: number): Array<{ readEnd: number; writeEnd: number }> {
  if (count === 0) return [];
  const folder = mkdtempSync(join(process.env.FAIRWARP_SCRATCH ?? tmpdir(), ".srun-"));
  try {
    const paths = Array.from({ length: count }, (_, at) => join(folder, String(at)));
    execFileSync("/usr/bin/mkfifo", paths);
    return paths.map((path) => ({
      readEnd: openSync(path, constants.O_RDONLY | constants.O_NONBLOCK),
      writeEnd: openSync(path, constants.O_WRONLY),
    }));
  } finally {
    rmSync(folder, { recursive: true });
  }
}

function isSameFile(first: number, second: number): boolean {
  const [one, other] = [fstatSync(first), fstatSync(second)];
  return one.dev === other.dev && one.ino === other.ino;
}

/** `wholeLines` keeps the lines of several tasks from running into each other. */
async function copyLines(readEnd: number, destination: number, label: Buffer, wholeLines: boolean): Promise<void> {
  const source = new Socket({ fd: readEnd, readable: true, writable: false });
  let held = Buffer.alloc(0);
  let midLine = false;
  const pass = (bytes: Buffer): void => {
    const parts: Buffer[] = [];
    for (let from = 0, to = 0; from < bytes.length; from = to) {
      to = (label.length > 0 && bytes.indexOf(NEWLINE, from) + 1) || bytes.length;
      parts.push(...(midLine ? [] : [label]), bytes.subarray(from, to));
      midLine = bytes[to - 1] !== NEWLINE;
    }
    if (!writeAll(destination, Buffer.concat(parts))) source.destroy();
  };
  source.on("data", (chunk: Buffer) => {
    const bytes = Buffer.concat([held, chunk]);
    const lineEnd = bytes.lastIndexOf(NEWLINE) + 1;
    const end = wholeLines && bytes.length - lineEnd < MAX_LINE_BYTES ? lineEnd : bytes.length;
    held = bytes.subarray(end);
    pass(bytes.subarray(0, end));
  });
  await once(source, "close");
  pass(label.length > 0 && (held.length > 0 || midLine) ? Buffer.concat([held, Buffer.of(NEWLINE)]) : held);
}

export class StepStreams {
  /** For each task, what becomes its descriptors 0, 1 and 2. */
  readonly ofTasks: Descriptor[][];
  /** The same for the link to the step's other machines. */
  readonly ofLink: Descriptor[];
  /** Resolves when every process has closed the pipes that we copy. */
  readonly drained: Promise<unknown>;
  private readonly filesByPath: Map<string, number> = new Map();
  private readonly tasksOwnEnds: number[] = [];

  /** `role` says whether this machine has all of the step's tasks or, if not, is the job's first. */
  constructor(
    private readonly ranks: RankRange,
    private readonly role: "only" | "first" | "other",
    private readonly options: Asked,
    private readonly expand: (pattern: string, rank: number) => string,
  ) {
    const { label, unbuffered, pty, output, error = output, input = "all" } = options;
    const { first, count: tasks, total } = ranks;
    this.ofTasks = Array.from({ length: tasks }, (_, at) => first + at).map((rank) =>
      pty && rank > 0
        ? ["ignore", "ignore", "ignore"]
        : [this.sourceOf(input, rank), this.destinationOf(output, rank, 1), this.destinationOf(error, rank, 2)],
    );
    const isReadElsewhere =
      input === "all" ? !fstatSync(0).isCharacterDevice() : /^\d+$/.test(input) && !this.isOwn(Number(input));
    this.ofLink = [role === "first" && isReadElsewhere && !pty ? 0 : "ignore", 1, 2];

    const isShared = (stream: number, rank: number): boolean =>
      (role !== "only" && this.ofTasks[rank]![stream] === stream) ||
      (tasks > 1 && this.ofTasks[rank]![stream] === this.ofTasks[(rank + 1) % tasks]![stream]);
    const copied = this.ofTasks.flatMap((own, rank) =>
      [1, 2].flatMap((stream) => {
        const destination = own[stream]!;
        if (destination === "ignore" || pty) return [];
        const wholeLines = !unbuffered && isShared(stream, rank);
        // A task that wrote to /dev/stdout would empty the job's output file, were it given that file itself.
        const isJobsFile = destination === stream && (role === "other" || fstatSync(stream).isFile());
        return label || wholeLines || isJobsFile ? [{ own, rank, stream, destination, wholeLines }] : [];
      }),
    );
    const readers = [...this.ofTasks, this.ofLink].filter(([source]) => source === 0);
    const sharesInput = readers.length > 1 && !fstatSync(0).isCharacterDevice();
    const pipes = makePipes(copied.length + (sharesInput ? readers.length : 0));

    const copies = copied.map(({ own, rank, stream, destination, wholeLines }, at) => {
      const { readEnd, writeEnd } = pipes.pop()!;
      // One pipe keeps the order of two streams that end in the same place.
      const other = copied[at - 1];
      own[stream] = other?.own === own && isSameFile(other.destination, destination) ? own[1]! : writeEnd;
      this.tasksOwnEnds.push(writeEnd);
      const prefix = label ? `${String(first + rank).padStart(String(total - 1).length)}: ` : "";
      return copyLines(readEnd, destination, Buffer.from(prefix), wholeLines);
    });
    this.drained = Promise.all(copies);
    for (const [at, { readEnd, writeEnd }] of pipes.entries()) {
      readers[at]![0] = readEnd;
      this.tasksOwnEnds.push(readEnd);
      // A task need not read its input, and the others still get theirs once it has gone.
      const pipe = new Socket({ fd: writeEnd, readable: false, writable: true }).on("error", () => {});
      process.stdin.setMaxListeners(0).pipe(pipe);
    }
  }

  /** Call once the tasks have started, so that a pipe closes when they do. */
  releaseTasksEnds(): void {
    for (const descriptor of this.tasksOwnEnds.splice(0)) closeSync(descriptor);
  }

  /** `all`, `none`, the one task that is to get ours, or a file. */
  private sourceOf(mode: string, rank: number): Descriptor {
    if (/^(all|none|\d+)$/.test(mode)) return mode === "all" || mode === String(rank) ? 0 : "ignore";
    return this.open(this.pathOf(mode, rank), "r");
  }

  private destinationOf(mode: string | null | undefined, rank: number, ours: number): Descriptor {
    if (!mode || /^(all|none|\d+)$/.test(mode))
      return !mode || mode === "all" || mode === String(rank) ? ours : "ignore";
    const path = this.pathOf(mode, rank);
    const { O_WRONLY, O_CREAT, O_APPEND, O_TRUNC } = constants;
    const flags =
      O_WRONLY |
      O_CREAT |
      O_APPEND |
      (this.options.openMode === "append" || this.isEmptiedElsewhere(mode) ? 0 : O_TRUNC);
    if (!this.filesByPath.has(path)) this.filesByPath.set(path, this.open(path, flags));
    return this.filesByPath.get(path)!;
  }

  private isOwn(rank: number): boolean {
    return rank >= this.ranks.first && rank < this.ranks.first + this.ranks.count;
  }

  /** A file that all machines write to is emptied once, by the machine of rank 0. */
  private isEmptiedElsewhere(pattern: string): boolean {
    return this.role === "other" && !this.isOwn(0) && !/%\d*[tnN]/.test(pattern);
  }

  private pathOf(pattern: string, rank: number): string {
    return resolve(this.options.chdir ?? ".", this.expand(pattern, rank));
  }

  private open(path: string, flags: "r" | number): number {
    try {
      if (flags !== "r") mkdirSync(dirname(path), { recursive: true });
      return openSync(path, flags);
    } catch (error) {
      throw new SlurmError(`srun: error: Could not open file ${path}`, messageOf(error));
    }
  }
}
