import type { EventEmitter } from "node:events";
import type { IncomingMessage } from "node:http";
import type { Tokens } from "../accounts/tokens.js";
import { tokenIn } from "./gate.js";

/** A token is checked when a request arrives, but a log or the stream can stay open for days. This ends them with it. */
export class TokenWatch {
  private readonly open: Map<string, Set<() => void>> = new Map();

  constructor(
    private readonly tokens: Pick<Tokens, "holderOf" | "on">,
    recorder: EventEmitter<{ sample: [takenAtMs: number] }>,
  ) {
    // The request that revokes a token may itself carry it, and must be answered first.
    tokens.on("revoked", () => setImmediate(() => this.check()));
    recorder.on("sample", () => this.check());
  }

  /** Calls `end` if the request's token is revoked or expires before the answer has closed. */
  watch({ headers }: IncomingMessage, answer: Pick<EventEmitter, "once">, end: () => void): void {
    const token = tokenIn(headers);
    if (token === undefined) return;
    const ends = this.open.get(token) ?? new Set();
    this.open.set(token, ends.add(end));
    answer.once("close", () => {
      ends.delete(end);
      if (ends.size === 0) this.open.delete(token);
    });
  }

  private check(): void {
    for (const [token, ends] of this.open) {
      if (!this.isGood(token)) for (const end of ends) end();
    }
  }

  private isGood(token: string): boolean {
    try {
      return this.tokens.holderOf(token) !== null;
    } catch {
      // A damaged database can vouch for no token.
      return false;
    }
  }
}
