import { PassThrough, type Readable, type Writable } from "node:stream";
import type { AttachedStreams } from "../host/processes.js";
import { RefusedError } from "../model/errors.js";

const CONNECT_TIMEOUT_MS = 30_000;

export type OutputStream = "stdout" | "stderr";

export interface AttachmentEvents {
  /** The client reads both outputs, so the job may start. */
  connected(): void;
  /** The client has gone, or never came. */
  abandoned(): void;
}

/** Joins a foreground job's streams to its `run` client, over every restart of the job. */
export class Attachment {
  private readonly stdin: PassThrough = new PassThrough();
  private readonly readers: Map<OutputStream, Writable> = new Map();
  private readonly sources: Set<Readable> = new Set();
  private readonly timeout: NodeJS.Timeout;
  private runInput: Writable | null = null;
  private jobEnded: boolean = false;

  constructor(private readonly events: AttachmentEvents) {
    this.timeout = setTimeout(events.abandoned, CONNECT_TIMEOUT_MS).unref();
  }

  get isConnected(): boolean {
    return this.readers.size === 2;
  }

  writeInputFrom(source: Readable): void {
    source.pipe(this.stdin);
  }

  readOutputInto(stream: OutputStream, reader: Writable): void {
    if (this.readers.has(stream)) throw new RefusedError(`Another client already reads this job's ${stream}.`);
    this.readers.set(stream, reader);
    reader.on("close", () => {
      if (reader.writableEnded) return;
      // With no reader left, the supervisor stops waiting for one and writes only to the log.
      for (const source of this.sources) source.destroy();
      if (!this.jobEnded) this.events.abandoned();
    });
    if (!this.isConnected) return;
    clearTimeout(this.timeout);
    this.events.connected();
  }

  joinRun(streams: AttachedStreams): void {
    this.closeRunInput();
    // A job may exit without reading its input.
    this.runInput = this.stdin.pipe(streams.stdin.on("error", () => {}));
    for (const [stream, reader] of this.readers) {
      const source = streams[stream];
      this.sources.add(source);
      source
        .on("error", () => source.destroy())
        .on("close", () => {
          this.sources.delete(source);
          this.endWhenDrained();
        });
      source.pipe(reader, { end: false });
    }
  }

  finish(): void {
    this.jobEnded = true;
    clearTimeout(this.timeout);
    this.closeRunInput();
    this.stdin.resume();
    this.endWhenDrained();
  }

  /** Input that never ends, as a terminal's, would otherwise keep the run's pipe open for ever. */
  private closeRunInput(): void {
    this.stdin.unpipe();
    this.runInput?.destroy();
  }

  private endWhenDrained(): void {
    if (this.jobEnded && this.sources.size === 0) for (const reader of this.readers.values()) reader.end();
  }
}
