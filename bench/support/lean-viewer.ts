import { connect, type Socket } from "node:net";

const [TEXT, PING] = [0x1, 0x9];
const EMPTY_MASKED_PONG = Buffer.from([0x8a, 0x80, 0, 0, 0, 0]);
const LONGEST_HEADER = 10;
const START_LENGTH = 80;
const SHARED = Buffer.alloc(2 ** 18);

/**
 * A viewer that reads every byte of the stream, but keeps only each message's start. Hundreds of `ws` clients in one
 * process spend more time collecting their buffers than the daemon does sending, and would be what gets measured.
 */
export class LeanViewer {
  readonly socket: Socket;
  messages: number = 0;
  /** Called when a message's last byte has arrived. */
  onMessage: (start: string, bytes: number) => void = (): void => {};
  private isUpgraded: boolean = false;
  /** The first bytes of the frame that is arriving, and how many of its bytes have come in all. */
  private start: string = "";
  private received: number = 0;

  constructor(url: string) {
    const { hostname, host, port } = new URL(url);
    const callback = (length: number): boolean => {
      this.read(SHARED.subarray(0, length));
      return true;
    };
    this.socket = connect({ host: hostname, port: Number(port), onread: { buffer: SHARED, callback } });
    this.socket.on("error", () => this.socket.destroy());
    const headers = [
      "Connection: Upgrade",
      "Upgrade: websocket",
      "Sec-WebSocket-Version: 13",
      `Sec-WebSocket-Key: ${"A".repeat(22)}==`,
    ];
    this.socket.write(["GET /api/v1/stream HTTP/1.1", `Host: ${host}`, ...headers, "", ""].join("\r\n"));
  }

  private read(chunk: Buffer): void {
    let rest = this.isUpgraded ? chunk : chunk.subarray(chunk.indexOf("\r\n\r\n") + 4);
    this.isUpgraded = true;
    while (rest.length > 0) {
      this.start += rest.toString("latin1", 0, LONGEST_HEADER + START_LENGTH - this.start.length);
      const { opcode, bytes } = frameOf(Buffer.from(this.start, "latin1"));
      const taken = Math.min(rest.length, bytes - this.received);
      rest = rest.subarray(taken);
      this.received += taken;
      if (this.received < bytes) return;
      if (opcode === PING) this.socket.write(EMPTY_MASKED_PONG);
      if (opcode === TEXT && ++this.messages) this.onMessage(this.start, bytes);
      [this.start, this.received] = ["", 0];
    }
  }
}

/** The length is infinite until the whole header has come. */
function frameOf(start: Buffer): { opcode: number; bytes: number } {
  const [opcode, short] = [start[0]! & 0xf, start[1] ?? 127];
  const lengthBytes = short === 127 ? 8 : short === 126 ? 2 : 0;
  if (start.length < 2 + lengthBytes) return { opcode, bytes: Number.POSITIVE_INFINITY };
  const payload = lengthBytes === 8 ? start.readUIntBE(4, 6) : lengthBytes === 2 ? start.readUInt16BE(2) : short;
  return { opcode, bytes: 2 + lengthBytes + payload };
}
