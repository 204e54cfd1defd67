import type { Socket } from "node:net";
import { constants } from "node:os";
import { type Readable, Writable } from "node:stream";
import { KIB } from "../../model/units.js";
import type { WindowSize } from "../../model/window.js";
import {
  encodeFrame,
  FROM_SUPERVISOR,
  FrameReader,
  MAX_INPUT_FRAME_BYTES,
  numbersOf,
  type StreamFrame,
  TO_SUPERVISOR,
} from "./frames.js";

/** Both are well within the limits that native/supervisor/input.cc and stream.cc set. */
const INPUT_WINDOW_BYTES = 256 * KIB;
const CONFIRM_EVERY_BYTES = 64 * KIB;
const LEAVING_PATIENCE_MS = 1000;

export interface Connection {
  incoming: Readable;
  outgoing: Writable;
  /** It passes through a daemon, so the supervisor should wait for this client if it breaks. */
  mayBreak: boolean;
}

export function directConnection(socket: Socket): Connection {
  return { incoming: socket, outgoing: socket, mayBreak: false };
}

export interface OutputSink {
  /** The job is held back while many calls of `done` are outstanding. */
  write(bytes: Buffer, done: () => void): unknown;
}

export interface StreamListener {
  stdout: OutputSink;
  stderr: OutputSink;
  /** A run has been joined. `replay` is its earlier output, where it has a terminal and this client comes late. */
  joined?(replay: Buffer | null): void;
  /** The same run has been joined again, after a connection broke. */
  resumed?(): void;
}

/** Why a connection ended. After "broken", another one carries on where it stopped. */
export type Parting = { kind: "exited"; exitCode: number } | { kind: "displaced" | "left" | "broken" };

/** How far one run has got. Offsets are the supervisor's. */
class StreamOffsets {
  /** Negative until the first welcome. */
  receivedOffset: number = -1;
  passedOnOffset: number = 0;
  confirmedOffset: number = 0;
  inputTakenOffset: number = 0;
}

/**
 * The client's end of a job's stream, over any number of connections and runs. The other is
 * native/supervisor/stream.cc.
 */
export class StreamClient {
  /** This tells clients apart. It is no secret, since the socket's permissions decide who may connect. */
  readonly id: number = 1 + Math.floor(Math.random() * 2 ** 48);
  /** Input that one run has not read when it ends is sent to the job's next run. */
  readonly input: Writable;
  /** Output that the supervisor no longer had when this client came for it. */
  lostBytes: number = 0;
  private progress: StreamOffsets = new StreamOffsets();
  private untaken: Buffer[] = [];
  private untakenBytes: number = 0;
  private admitInput: (() => void) | null = null;
  private inputEnded: boolean = false;
  private size: WindowSize | null = null;
  /** Null until the supervisor has welcomed us on the present connection. */
  private outgoing: Writable | null = null;
  private part: ((parting: Parting) => void) | null = null;

  constructor(private readonly listener: StreamListener) {
    this.input = new Writable({
      write: (bytes: Buffer, _encoding, done): void => this.addInput(bytes, 0, done),
      final: (done): void => {
        this.inputEnded = true;
        this.send(TO_SUPERVISOR.inputEnd, []);
        done();
      },
    });
  }

  get isConnected(): boolean {
    return this.outgoing !== null;
  }

  /** The next connection is to another run of the job. */
  beginRun(): void {
    this.progress = new StreamOffsets();
  }

  /** Uses a connection until it ends, and closes it. */
  converse({ incoming, outgoing, mayBreak }: Connection): Promise<Parting> {
    return new Promise((resolve) => {
      const reader = new FrameReader();
      let parting: Parting = { kind: "broken" };
      let timer: NodeJS.Timeout | undefined;
      let replay: Buffer | null = null;
      this.part = (reason): void => {
        parting = reason;
        this.outgoing = this.part = null;
        // The supervisor answers by closing the connection.
        outgoing.end(encodeFrame(TO_SUPERVISOR.leave, [this.id]));
        timer = setTimeout(() => incoming.destroy(), LEAVING_PATIENCE_MS);
      };
      incoming.on("data", (piece: Buffer) => {
        for (const frame of reader.read(piece)) {
          if (!this.part) return;
          if (frame.kind === FROM_SUPERVISOR.replay) replay = frame.payload;
          else if (frame.kind === FROM_SUPERVISOR.welcome) this.onWelcome(frame, outgoing, replay);
          else this.onFrame(frame);
        }
      });
      for (const stream of [incoming, outgoing]) stream.on("error", () => {});
      incoming.on("close", () => {
        clearTimeout(timer);
        outgoing.destroy();
        this.outgoing = this.part = null;
        resolve(parting);
      });
      outgoing.write(encodeFrame(TO_SUPERVISOR.hello, [this.id, Number(mayBreak), this.progress.receivedOffset]));
    });
  }

  resize(size: WindowSize): void {
    this.size = size;
    this.send(TO_SUPERVISOR.resize, [size.rows, size.columns]);
  }

  /** To the process group of the job's first process. It is dropped while there is no connection. */
  signal(signal: NodeJS.Signals): void {
    this.send(TO_SUPERVISOR.signal, [constants.signals[signal]]);
  }

  /** Ends the present connection for good. The job runs on. */
  leave(): void {
    this.part?.({ kind: "left" });
  }

  private send(kind: string, content: Buffer | number[]): void {
    this.outgoing?.write(encodeFrame(kind, content));
  }

  private onWelcome(frame: StreamFrame, outgoing: Writable, replay: Buffer | null): void {
    const { progress } = this;
    const [outputOffset, inputOffset] = numbersOf(frame) as [number, number];
    const isFirst = progress.receivedOffset < 0;
    const skippedBytes = outputOffset - Math.max(0, progress.receivedOffset);
    if (!replay) this.lostBytes += skippedBytes;
    progress.passedOnOffset += skippedBytes;
    progress.receivedOffset = progress.confirmedOffset = outputOffset;
    this.outgoing = outgoing;
    if (this.size) this.resize(this.size);
    this.dropTakenInput(inputOffset);
    for (const bytes of this.untaken) this.send(TO_SUPERVISOR.input, bytes);
    if (this.inputEnded) this.send(TO_SUPERVISOR.inputEnd, []);
    this.admitMoreInput();
    if (isFirst) this.listener.joined?.(replay);
    else this.listener.resumed?.();
  }

  private onFrame(frame: StreamFrame): void {
    if (frame.kind === FROM_SUPERVISOR.stdout) this.passOn(frame.payload, this.listener.stdout);
    if (frame.kind === FROM_SUPERVISOR.stderr) this.passOn(frame.payload, this.listener.stderr);
    if (frame.kind === FROM_SUPERVISOR.exit) this.part!({ kind: "exited", exitCode: numbersOf(frame)[0]! });
    if (frame.kind === FROM_SUPERVISOR.displaced) this.part!({ kind: "displaced" });
    if (frame.kind === FROM_SUPERVISOR.taken) {
      this.dropTakenInput(numbersOf(frame)[0]!);
      this.admitMoreInput();
    }
  }

  private passOn(bytes: Buffer, sink: OutputSink): void {
    const { progress } = this;
    progress.receivedOffset += bytes.length;
    sink.write(bytes, () => {
      progress.passedOnOffset += bytes.length;
      if (progress !== this.progress || progress.passedOnOffset - progress.confirmedOffset < CONFIRM_EVERY_BYTES)
        return;
      progress.confirmedOffset = progress.passedOnOffset;
      this.send(TO_SUPERVISOR.taken, [progress.confirmedOffset]);
    });
  }

  private addInput(bytes: Buffer, from: number, done: () => void): void {
    for (let at = from; at < bytes.length; at += MAX_INPUT_FRAME_BYTES) {
      if (this.untakenBytes >= INPUT_WINDOW_BYTES) {
        this.admitInput = (): void => this.addInput(bytes, at, done);
        return;
      }
      const part = bytes.subarray(at, at + MAX_INPUT_FRAME_BYTES);
      this.untaken.push(part);
      this.untakenBytes += part.length;
      this.send(TO_SUPERVISOR.input, part);
    }
    done();
  }

  private admitMoreInput(): void {
    const admit = this.admitInput;
    this.admitInput = null;
    admit?.();
  }

  private dropTakenInput(takenOffset: number): void {
    let count = takenOffset - this.progress.inputTakenOffset;
    this.progress.inputTakenOffset = takenOffset;
    this.untakenBytes -= count;
    this.untaken = this.untaken.flatMap((bytes) => {
      const rest = bytes.subarray(Math.max(0, count));
      count -= bytes.length;
      return rest.length > 0 ? [rest] : [];
    });
  }
}
