import type { Readable, Writable } from "node:stream";
import type { Home } from "../host/home.js";
import { connectToStream } from "../host/stream/connect.js";
import { directConnection, type OutputSink, StreamClient } from "../host/stream/stream-client.js";
import { RefusedError } from "../model/errors.js";
import type { Attachments } from "../queue/attachments.js";

export type OutputStream = "stdout" | "stderr";

/**
 * Serves a foreground job's input and outputs as three plain requests, by being its stream's client on their behalf.
 * Such requests carry no offsets, so they cannot resume: after a restart of the daemon the job runs on into its log.
 */
export class SplitStreams {
  private readonly readers: Map<OutputStream, Writable> = new Map();
  private readonly sources: Readable[] = [];
  private readonly abandoned: AbortController = new AbortController();
  private readonly client: StreamClient = new StreamClient({
    stdout: this.sink("stdout"),
    stderr: this.sink("stderr"),
  });
  private isFinished: boolean = false;

  constructor(
    private readonly parts: { home: Home; attachments: Attachments },
    private readonly id: string,
  ) {}

  writeInputFrom(source: Readable): void {
    if (this.isFinished || this.client.input.writableEnded) return void source.resume();
    this.sources.push(source);
    source.pipe(this.client.input);
  }

  readOutputInto(stream: OutputStream, reader: Writable): void {
    if (this.readers.has(stream)) throw new RefusedError(`Another client already reads this job's ${stream}.`);
    this.readers.set(stream, reader);
    reader.on("close", () => {
      if (!reader.writableEnded) this.abandon();
    });
    if (this.readers.size < 2) return;
    this.followRuns().then(
      () => this.finish(),
      () => {
        for (const each of this.readers.values()) each.destroy();
      },
    );
  }

  /** The job has ended. If it has run, the readers are ended once they have all its output. */
  onEnded(): void {
    if (this.readers.size < 2) this.finish();
  }

  private sink(stream: OutputStream): OutputSink {
    return { write: (bytes, done) => this.readers.get(stream)!.write(bytes, done) };
  }

  private async followRuns(): Promise<void> {
    const { home, attachments } = this.parts;
    const { signal } = this.abandoned;
    let followed = 0;
    for await (const { run } of attachments.attend(this.id, this.client.id, signal)) {
      while (followed < run) {
        const path = home.streamSocket(this.id, ++followed);
        this.client.beginRun();
        for (let socket = await connectToStream(path); socket; socket = await connectToStream(path)) {
          const parting = this.client.converse(directConnection(socket));
          if (signal.aborted) this.client.leave();
          if ((await parting).kind !== "broken") break;
        }
      }
    }
  }

  private abandon(): void {
    this.abandoned.abort();
    this.client.leave();
    this.parts.attachments.dismiss(this.id, this.client.id);
  }

  private finish(): void {
    this.isFinished = true;
    // A job may end without reading its input, and the request that brings it must still be answered.
    for (const source of this.sources) source.unpipe().resume();
    for (const reader of this.readers.values()) reader.end();
  }
}
