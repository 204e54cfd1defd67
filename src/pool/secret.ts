import { createCipheriv, createDecipheriv, hkdfSync, randomBytes } from "node:crypto";
import { deflateRawSync, inflateRawSync } from "node:zlib";

const NONCE_BYTES = 12;
const TAG_BYTES = 16;

/** The key that a pool's daemons share. It seals jobs in etcd, and secures the traffic between the daemons. */
export class Secret {
  readonly fingerprint: string;
  readonly peerKey: Buffer;
  private readonly sealingKey: Buffer;

  constructor(key: Buffer) {
    const keyFor = (purpose: string): Buffer => Buffer.from(hkdfSync("sha256", key, "fairwarp", purpose, 32));
    this.fingerprint = keyFor("fingerprint").toString("hex");
    this.peerKey = keyFor("peers");
    this.sealingKey = keyFor("sealing");
  }

  /** Bound to its path, so that it cannot be passed off as another key's value. */
  seal(path: string, value: unknown): Buffer {
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv("aes-256-gcm", this.sealingKey, nonce).setAAD(Buffer.from(path));
    const text = deflateRawSync(JSON.stringify(value), { level: 1 });
    return Buffer.concat([nonce, cipher.update(text), cipher.final(), cipher.getAuthTag()]);
  }

  /** Throws for a value that was not sealed with this key for this path. */
  open<T>(path: string, sealed: Buffer): T {
    const nonce = sealed.subarray(0, NONCE_BYTES);
    const decipher = createDecipheriv("aes-256-gcm", this.sealingKey, nonce, { authTagLength: TAG_BYTES });
    decipher.setAAD(Buffer.from(path)).setAuthTag(sealed.subarray(-TAG_BYTES));
    const text = Buffer.concat([decipher.update(sealed.subarray(NONCE_BYTES, -TAG_BYTES)), decipher.final()]);
    return JSON.parse(inflateRawSync(text).toString());
  }
}
