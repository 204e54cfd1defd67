import { createHash, randomBytes } from "node:crypto";
import { EventEmitter } from "node:events";
import type { Database } from "../store/database.js";
import { Documents } from "../store/documents.js";
import type { Account } from "./identity.js";

const MAX_TOKENS_PER_USER = 20;

interface TokenRecord {
  uid: number;
  gid: number;
  issuedAtMs: number;
  expiresAtMs: number;
}

function hashOf(token: string): string {
  return createHash("sha256").update(token).digest("hex");
}

/** Bearer tokens, which carry an identity from the socket over to TCP. Only their hashes are stored. */
export class Tokens extends EventEmitter<{ revoked: [] }> {
  private readonly store: Documents<TokenRecord>;

  constructor(database: Database) {
    super();
    this.store = new Documents(database, "tokens");
  }

  issue({ uid, gid }: Account, lifeSeconds: number): { token: string; expiresAt: string } {
    const token = `fw_${randomBytes(24).toString("base64url")}`;
    const nowMs = Date.now();
    const expiresAtMs = nowMs + lifeSeconds * 1000;
    for (const hash of this.hashesOf(uid).slice(MAX_TOKENS_PER_USER - 1)) this.store.delete(hash);
    this.store.set(hashOf(token), { uid, gid, issuedAtMs: nowMs, expiresAtMs });
    return { token, expiresAt: new Date(expiresAtMs).toISOString() };
  }

  /** Null for a token that is unknown, revoked or expired. */
  holderOf(token: string): Account | null {
    const record = this.store.get(hashOf(token));
    return record && record.expiresAtMs > Date.now() ? record : null;
  }

  revokeAll({ uid }: Account): number {
    const hashes = this.hashesOf(uid);
    for (const hash of hashes) this.store.delete(hash);
    this.emit("revoked");
    return hashes.length;
  }

  /** Newest first. */
  private hashesOf(uid: number): string[] {
    return [...this.store.all()]
      .filter(([, record]) => record.uid === uid)
      .sort(([, a], [, b]) => b.issuedAtMs - a.issuedAtMs)
      .map(([hash]) => hash);
  }
}
