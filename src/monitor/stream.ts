import { type IncomingMessage, STATUS_CODES } from "node:http";
import type { Duplex } from "node:stream";
import type { Logger } from "pino";
import type { WebSocketServer } from "ws";
import { API_ROOT, describeError } from "../api/router.js";
import { NotFoundError, RefusedError } from "../model/errors.js";
import { STREAM_PROTOCOL, TOKEN_LAPSED } from "../model/overview.js";
import { KIB } from "../model/units.js";
import type { EventLog } from "../queue/event-log.js";
import { StreamAudience } from "./audience.js";
import type { PortGate } from "./gate.js";
import { type OverviewParts, overviewOf } from "./overview.js";
import type { TokenWatch } from "./token-watch.js";

export const MAX_VIEWERS: number = 1000;

async function openSocketServer(): Promise<WebSocketServer> {
  const { WebSocketServer } = await import("ws");
  return new WebSocketServer({
    noServer: true,
    clientTracking: false,
    // Viewers have nothing to say, and one that pings without reading must not make us queue answers.
    maxPayload: KIB,
    autoPong: false,
    allowSynchronousEvents: false,
    handleProtocols: (offered) => offered.has(STREAM_PROTOCOL) && STREAM_PROTOCOL,
  });
}

/** The WebSocket at /api/v1/stream. Until somebody connects, it loads no library and builds no overview. */
export class Stream {
  readonly audience: StreamAudience;
  private socketServer: Promise<WebSocketServer> | null = null;

  constructor(
    private readonly parts: OverviewParts & { events: EventLog; log: Logger },
    private readonly gate: PortGate,
    private readonly tokenWatch: TokenWatch,
    private readonly ration: (request: IncomingMessage) => void,
  ) {
    this.audience = new StreamAudience(() => overviewOf(parts));
    parts.events.on("event", (event) => this.audience.announce(event));
    parts.recorder.on("sample", (takenAtMs) => {
      try {
        this.audience.broadcast(takenAtMs);
      } catch (error) {
        parts.log.error({ err: error }, "cannot update the monitor's viewers");
      }
    });
  }

  async upgrade(request: IncomingMessage, socket: Duplex, head: Buffer): Promise<void> {
    socket.on("error", () => socket.destroy());
    try {
      const { headers, url = "" } = request;
      this.ration(request);
      this.gate.checkSite(headers);
      if (url.split("?")[0] !== `${API_ROOT}/stream`) throw new NotFoundError("There is no such stream.");
      this.gate.admit(headers);
      this.socketServer ??= openSocketServer();
      const socketServer = await this.socketServer;
      if (this.audience.size >= MAX_VIEWERS)
        throw new RefusedError(`The stream has its limit of ${MAX_VIEWERS} viewers.`);
      socketServer.handleUpgrade(request, socket, head, (viewer) => {
        this.audience.admit(viewer);
        this.tokenWatch.watch(request, viewer, () =>
          viewer.close(TOKEN_LAPSED, "The token has expired or been revoked."),
        );
      });
    } catch (error) {
      const [status, message] = describeError(error);
      if (status >= 500) this.parts.log.error({ err: error }, "cannot open the stream");
      const start = `HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\nConnection: close\r\nContent-Type: application/json`;
      socket.end(`${start}\r\n\r\n${JSON.stringify({ error: message })}`, () => socket.destroy());
    }
  }
}
