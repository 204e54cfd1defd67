import { Socket } from "node:net";
import { readSetting } from "../cpu/own-cgroup.js";
import type { AttachedStreams, ProcessExit } from "../processes.js";
import { nativeSupervisors } from "./native.js";
import { parseExit } from "./run-files.js";
import { signalAll } from "./signals.js";

export interface SupervisorEvents {
  started(pid: number): void;
  /** A new figure for the job's memory. */
  measured(memoryBytes: number): void;
  /** The heartbeat ran out, and the supervisor has lifted the job's limits and pause. */
  lifted(): void;
  /** `exit` is null if the connection closed before the supervisor had reported one. */
  ended(exit: ProcessExit | null): void;
}

/** The daemon's end of the connection to one supervisor. The other is native/supervisor/daemon_link.cc. */
export class SupervisorLink {
  private readonly socket: Socket;
  private partial = "";
  private closed = false;

  constructor(
    fd: number,
    private readonly supervisorPid: number,
    private readonly events: SupervisorEvents,
  ) {
    this.socket = new Socket({ fd }).setEncoding("utf8");
    this.socket.on("data", (text: string) => this.receive(text));
    // Every error ends in "close".
    this.socket.on("error", () => {}).on("close", () => this.end(null));
  }

  send(line: string): void {
    if (this.closed) return;
    this.socket.write(`${line}\n`);
    this.wake();
  }

  /** A supervisor blocks every signal that can be blocked, but its job can still stop it. */
  wake(): void {
    if (!this.closed) signalAll([this.supervisorPid], "SIGCONT");
  }

  isStopped(): boolean {
    return /^State:\sT/m.test(readSetting(`/proc/${this.supervisorPid}`, "status"));
  }

  /** Signals the job's processes without the supervisor's help, for a job that stops it as fast as it is woken. */
  bypass(signal: "SIGKILL" | "SIGSTOP"): void {
    if (!this.closed) signalAll(nativeSupervisors().descendants(this.supervisorPid), signal);
  }

  close(): void {
    this.closed = true;
    this.socket.destroy();
  }

  private receive(text: string): void {
    const lines = (this.partial + text).split("\n");
    this.partial = lines.pop()!;
    for (const line of lines) {
      if (this.closed) return;
      const verb = line.split(" ", 1)[0]!;
      if (verb === "started") this.events.started(Number(line.slice(verb.length)));
      if (verb === "memory") this.events.measured(Number(line.slice(verb.length)));
      if (verb === "lifted") this.events.lifted();
      if (verb === "ended") this.end(parseExit(line.slice(verb.length)));
    }
  }

  private end(exit: ProcessExit | null): void {
    if (this.closed) return;
    this.close();
    this.events.ended(exit);
  }
}

export function attachedStreams(descriptors: number[]): AttachedStreams {
  return new AttachedPipes(descriptors);
}

/** Each stream is opened on first use, so that its descriptor can be handed to another thread instead. */
export class AttachedPipes implements AttachedStreams {
  private readonly opened: Socket[] = [];

  constructor(readonly descriptors: number[]) {}

  get stdin(): Socket {
    // A job may close its input at any time, which is no fault of the writer's.
    this.opened[0] ??= new Socket({ fd: this.descriptors[0], readable: false }).on("error", () => {});
    return this.opened[0];
  }

  get stdout(): Socket {
    return this.output(1);
  }

  get stderr(): Socket {
    return this.output(2);
  }

  private output(stream: 1 | 2): Socket {
    this.opened[stream] ??= new Socket({ fd: this.descriptors[stream], writable: false });
    return this.opened[stream];
  }
}

const FIRST_REAP_MS = 20;
const SLOWEST_REAP_MS = 5000;

/** Node reaps only children that it started itself. A supervisor stays on while an attached reader is catching up. */
export function reapSoon(supervisorPid: number, delayMs: number = FIRST_REAP_MS): void {
  setTimeout(() => {
    if (!nativeSupervisors().reapSupervisor(supervisorPid)) {
      reapSoon(supervisorPid, Math.min(delayMs * 2, SLOWEST_REAP_MS));
    }
  }, delayMs).unref();
}
