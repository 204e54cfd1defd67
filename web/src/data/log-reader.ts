import { jobPath } from "../../../src/model/job.js";
import type { LogPart } from "../../../src/model/log-part.js";
import { formatSize, KIB, MIB } from "../../../src/model/units.js";
import { call } from "./api.js";
import type { LogLine, LogTerminal } from "./log-terminal.js";

const FIRST_TAIL_BYTES = 256 * KIB;
const TAIL_GROWTH = 8;
/** A job that writes this much between two reads cannot be followed line by line, so the reader skips to the end. */
const MOST_BEHIND_BYTES = 4 * MIB;

/** How far back to read: until there are this many lines, but no further than this many bytes. */
export interface Reach {
  lines: number;
  bytes: number;
}

export interface LogText {
  reach: Reach;
  lines: LogLine[];
  /** The log begins before the first of the lines. */
  hasEarlier: boolean;
}

/** Follows a log by polling. A held connection for each open log would soon take the six that a browser allows. */
export class LogReader {
  private tailBytes: number = FIRST_TAIL_BYTES;
  private reading: { terminal: LogTerminal; nextOffset: number; beginsLate: boolean; lines?: LogLine[] } | null = null;

  constructor(private readonly id: string) {}

  /** A progress bar makes one line of megabytes, so the tail is widened until it holds the lines that are wanted. */
  async read(reach: Reach, signal: AbortSignal): Promise<LogText> {
    for (; ; this.tailBytes *= TAIL_GROWTH, this.reading = null) {
      const reading = await this.catchUp(signal);
      reading.lines ??= reading.terminal.lines();
      const { lines, beginsLate } = reading;
      if (beginsLate && lines.length < reach.lines && this.tailBytes < reach.bytes) continue;
      return { reach, lines, hasEarlier: beginsLate || (lines[0]?.number ?? 1) > 1 };
    }
  }

  private async catchUp(signal: AbortSignal): Promise<NonNullable<LogReader["reading"]>> {
    const { LogTerminal } = await import("./log-terminal.js");
    for (let targetOffset: number | undefined; ; ) {
      const path = jobPath(this.id, `log/part?offset=${this.reading?.nextOffset ?? -this.tailBytes}`);
      const { base64, offset, nextOffset, endOffset } = await call<LogPart>(path, { signal });
      signal.throwIfAborted();
      const wantedOffset = this.reading?.nextOffset ?? Math.max(0, endOffset - this.tailBytes);
      const behindBytes = endOffset - wantedOffset;
      // The end moves back when the log is deleted.
      if (behindBytes < 0 || (targetOffset === undefined && behindBytes > this.tailBytes + MOST_BEHIND_BYTES)) {
        this.reading = null;
        continue;
      }
      let text = atob(base64);
      if (!this.reading && wantedOffset > 0) text = text.slice(text.search(/[\r\n]/) + 1);
      this.reading ??= { terminal: new LogTerminal(), nextOffset, beginsLate: wantedOffset > 0 };
      const { reading } = this;
      reading.nextOffset = nextOffset;
      if (offset > wantedOffset) {
        void reading.terminal.write(
          `\n[fairwarp: ${formatSize(offset - wantedOffset)} dropped here, over the log's limit]\n`,
        );
      }
      if (text !== "") {
        await reading.terminal.write(Uint8Array.from(text, (character) => character.charCodeAt(0)));
        reading.lines = undefined;
        signal.throwIfAborted();
      }
      targetOffset ??= endOffset;
      if (nextOffset >= targetOffset || base64 === "") return reading;
    }
  }
}
