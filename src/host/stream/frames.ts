// The wire format of a run's stream. native/supervisor/stream_link.cc is the other end.
// A frame is its kind in one byte, its payload's length in four, and the payload. Numbers are written as decimal text.

/** What a client sends. */
export const TO_SUPERVISOR = {
  /** The client's id, whether it returns if this connection breaks, and how much output it has, or -1 at first. */
  hello: "H",
  input: "0",
  inputEnd: "Z",
  /** Rows and columns. */
  resize: "R",
  signal: "K",
  /** The offset up to which the output has been passed on. */
  taken: "T",
  /** The id of a client that has gone for good. A daemon may send this for it, in place of a hello. */
  leave: "L",
} as const;

/** What a supervisor sends. */
export const FROM_SUPERVISOR = {
  /** A terminal's modes and recent output. It comes before the welcome, to a client that joins late. */
  replay: "P",
  /** The offsets from which the output and this client's input carry on. */
  welcome: "W",
  stdout: "1",
  stderr: "2",
  /** The offset up to which the job has taken the input. */
  taken: "T",
  /** The run's exit status, after the last of its output. */
  exit: "X",
  /** Another client has taken this one's place. */
  displaced: "D",
} as const;

export const MAX_INPUT_FRAME_BYTES: number = 65_536;
const HEADER_BYTES = 5;

export interface StreamFrame {
  kind: string;
  payload: Buffer;
}

export function encodeFrame(kind: string, content: Buffer | number[]): Buffer {
  const payload = Array.isArray(content) ? Buffer.from(content.join(" ")) : content;
  const header = Buffer.alloc(HEADER_BYTES, kind);
  header.writeUInt32BE(payload.length, 1);
  return Buffer.concat([header, payload]);
}

export function numbersOf({ payload }: StreamFrame): number[] {
  return payload.toString().split(" ").map(Number);
}

/** Puts frames together from the pieces in which they arrive. */
export class FrameReader {
  private rest: Buffer = Buffer.alloc(0);

  *read(piece: Buffer): Generator<StreamFrame> {
    this.rest = this.rest.length === 0 ? piece : Buffer.concat([this.rest, piece]);
    while (this.rest.length >= HEADER_BYTES) {
      const end = HEADER_BYTES + this.rest.readUInt32BE(1);
      if (this.rest.length < end) return;
      const frame = { kind: this.rest.toString("latin1", 0, 1), payload: this.rest.subarray(HEADER_BYTES, end) };
      this.rest = this.rest.subarray(end);
      yield frame;
    }
  }
}
