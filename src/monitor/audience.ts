import type { WebSocket } from "ws";
import type { LabEvent } from "../model/lab.js";
import type { Overview } from "../model/overview.js";
import { OverviewFrame } from "./frame.js";

/** A viewer has this many frames in which to answer a ping. */
export const FRAMES_PER_PING: number = 15;
const MAX_EVENTS_PER_FRAME = 100;

export type ViewerSocket = Pick<WebSocket, "bufferedAmount" | "send" | "ping" | "pong" | "terminate" | "on">;

interface Viewer {
  socket: ViewerSocket;
  /** It has missed an update, so only a snapshot can bring it up to date. */
  isBehind: boolean;
  owesPong: boolean;
  /** Counted from its arrival, which spreads the pings. */
  frames: number;
}

/**
 * The viewers of the stream. Nothing is written to one whose last message is still unsent, and messages are shared
 * buffers, so a slow viewer costs no memory beyond its socket.
 */
export class StreamAudience {
  private readonly viewers: Set<Viewer> = new Set();
  /** Null while nobody watches. */
  private frame: OverviewFrame | null = null;
  private events: LabEvent[] = [];

  constructor(private readonly overview: () => Overview) {}

  get size(): number {
    return this.viewers.size;
  }

  admit(socket: ViewerSocket): void {
    const viewer = { socket, isBehind: false, owesPong: false, frames: 0 };
    socket.on("error", () => socket.terminate());
    socket.on("close", () => this.viewers.delete(viewer));
    socket.on("pong", () => {
      viewer.owesPong = false;
    });
    socket.on("ping", (data) => {
      if (socket.bufferedAmount === 0) socket.pong(data);
    });
    this.viewers.add(viewer);
    this.frame ??= new OverviewFrame(this.overview());
    socket.send(this.frame.snapshot(), { binary: false });
  }

  announce(event: LabEvent): void {
    if (this.frame && this.events.length < MAX_EVENTS_PER_FRAME) this.events.push(event);
  }

  /** Call it for each new sample. */
  broadcast(takenAtMs: number): void {
    const [before, events] = [this.frame, this.events.splice(0)];
    this.frame = this.viewers.size > 0 ? new OverviewFrame(this.overview()) : null;
    if (!before || !this.frame) return;
    const update = this.frame.updateFrom(before, takenAtMs, events);
    for (const viewer of this.viewers) {
      if (++viewer.frames % FRAMES_PER_PING === 0 && !this.check(viewer)) continue;
      const isBusy = viewer.socket.bufferedAmount > 0;
      if (!isBusy) viewer.socket.send(viewer.isBehind ? this.frame.snapshot() : update, { binary: false });
      viewer.isBehind = isBusy;
      if (viewer.frames % FRAMES_PER_PING === 0) viewer.socket.ping();
    }
  }

  close(): void {
    for (const { socket } of this.viewers) socket.terminate();
  }

  /** Drops a viewer that has not answered the last ping. Returns whether it stays. */
  private check(viewer: Viewer): boolean {
    const { socket, owesPong } = viewer;
    viewer.owesPong = true;
    if (owesPong) socket.terminate();
    return !owesPong;
  }
}
