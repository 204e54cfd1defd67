import type { Socket } from "node:net";
import { peerCredentials } from "../host/system.js";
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

export class TooManyError extends InputError {}

interface Account {
  connections: number;
  requestsLeft: number;
  countedAtMs: number;
}

/** Keeps one user's runaway script from taking a shared daemon's descriptors or time from the others. */
export class Rationing {
  private readonly accounts: Map<number, Account> = new Map();
  private readonly admitted: WeakMap<Socket, Account> = new WeakMap();

  constructor(
    private readonly rations: Rations = RATIONS,
    private readonly uidOf: (socket: Socket) => number = (socket): number => peerCredentials(socket).uid,
  ) {}

  onConnection(socket: Socket): void {
    const { connections, burstRequests } = this.rations;
    const uid = this.uidOf(socket);
    const account = this.accounts.get(uid) ?? { connections: 0, requestsLeft: burstRequests, countedAtMs: 0 };
    this.accounts.set(uid, account);
    account.connections++;
    socket.once("close", () => account.connections--);
    if (account.connections <= connections) this.admitted.set(socket, account);
    else if (account.connections <= 2 * connections) setTimeout(() => socket.destroy(), REFUSAL_MS).unref();
    else socket.destroy();
  }

  /** Throws if the request is to be refused. */
  onRequest(socket: Socket): void {
    const { connections, burstRequests, requestsPerSecond } = this.rations;
    const account = this.admitted.get(socket);
    if (!account) {
      throw new TooManyError(
        `You have ${plural(connections, "connection")} to the daemon open, which is the limit for each user. ` +
          "End some of your `run`, `wait` or `logs -f` commands.",
      );
    }
    const nowMs = performance.now();
    const earned = ((nowMs - account.countedAtMs) / 1000) * requestsPerSecond;
    account.requestsLeft = Math.min(burstRequests, account.requestsLeft + earned);
    account.countedAtMs = nowMs;
    if (account.requestsLeft < 1) {
      throw new TooManyError(
        `You are past the limit of ${plural(requestsPerSecond, "request")} a second for each user. ` +
          "Slow the script that asks, or use `fairwarp wait` and arrays in place of loops.",
      );
    }
    account.requestsLeft--;
  }
}
