import { isIPv6, type Socket } from "node:net";
import { InputError } from "../model/errors.js";
import { plural } from "../model/text.js";

export interface Rations {
  connections: number;
  /** Requests that can be made at any speed, and how fast that allowance comes back. */
  burstRequests: number;
  requestsPerSecond: number;
}

/** Enough for 1,000 `run`s at once, and for cancelling and awaiting a full queue job by job. */
export const RATIONS: Rations = { connections: 4096, burstRequests: 50_000, requestsPerSecond: 500 };
/** A connection past the limit is kept just long enough to be told so. */
const REFUSAL_MS = 1000;
/** Addresses are without number, so beyond this many allowances the idle ones are forgotten. */
const MAX_IDLE_ALLOWANCES = 10_000;

export class TooManyError extends InputError {}

interface Allowance {
  connections: number;
  requestsLeft: number;
  countedAtMs: number;
}

/** Whom a connection is counted against. */
export interface Party {
  /** For messages. */
  noun: "user" | "address";
  of(socket: Socket): string | number;
}

/** One IPv6 machine can have a whole /64 to itself. */
export const BY_ADDRESS: Party = {
  noun: "address",
  of({ remoteAddress = "" }): string {
    if (!isIPv6(remoteAddress) || remoteAddress.includes(".")) return remoteAddress;
    const [head = [], tail = []] = remoteAddress.split("::").map((part) => part.split(":").filter(Boolean));
    return [...head, ...Array(8 - head.length - tail.length).fill("0"), ...tail].slice(0, 4).join(":");
  },
};

/** Keeps one party's runaway script from taking a shared daemon's descriptors or time from the others. */
export class Rationing {
  private readonly allowances: Map<string | number, Allowance> = new Map();
  private readonly admitted: WeakSet<Socket> = new WeakSet();

  constructor(
    private readonly rations: Rations,
    private readonly party: Party,
  ) {}

  onConnection(socket: Socket): void {
    const { connections } = this.rations;
    const allowance = this.allowanceOf(this.party.of(socket));
    allowance.connections++;
    socket.once("close", () => allowance.connections--);
    if (allowance.connections <= connections) this.admitted.add(socket);
    else if (allowance.connections <= connections + Math.ceil(connections / 4))
      setTimeout(() => socket.destroy(), REFUSAL_MS).unref();
    else socket.destroy();
  }

  /** Throws if the request is to be refused. With a token it is its holder's, whoever else shares their address. */
  onRequest(socket: Socket, holderUid?: number): void {
    const { connections, burstRequests, requestsPerSecond } = this.rations;
    const { noun } = this.party;
    const connected = this.allowanceOf(this.party.of(socket));
    if (connected.connections > connections && !this.admitted.has(socket)) {
      throw new TooManyError(
        `You have ${plural(connections, "connection")} to the daemon open, which is the limit for each ${noun}. ` +
          "End some of the commands or pages that hold them, such as `run`, `wait` and `logs -f`.",
      );
    }
    const allowance = holderUid === undefined ? connected : this.allowanceOf(holderUid);
    const nowMs = performance.now();
    const earned = ((nowMs - allowance.countedAtMs) / 1000) * requestsPerSecond;
    allowance.requestsLeft = Math.min(burstRequests, allowance.requestsLeft + earned);
    allowance.countedAtMs = nowMs;
    if (allowance.requestsLeft < 1) {
      throw new TooManyError(
        `You are past the limit of ${plural(requestsPerSecond, "request")} a second for each ` +
          `${holderUid === undefined ? noun : "user"}. ` +
          "Slow the script that asks, or use `fairwarp wait` and arrays in place of loops.",
      );
    }
    allowance.requestsLeft--;
  }

  private allowanceOf(name: string | number): Allowance {
    const known = this.allowances.get(name);
    if (known) return known;
    if (this.allowances.size >= MAX_IDLE_ALLOWANCES) {
      for (const [other, { connections }] of this.allowances) if (connections === 0) this.allowances.delete(other);
    }
    const allowance = { connections: 0, requestsLeft: this.rations.burstRequests, countedAtMs: performance.now() };
    this.allowances.set(name, allowance);
    return allowance;
  }
}
