// Node can read certificates but not make them, so this runs openssl, with options that version 1.1.1 has too.
import { spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { rmSync, writeFileSync } from "node:fs";
import { isIP } from "node:net";
import { RefusedError } from "../model/errors.js";

const VALID_DAYS = "3650";

export interface KeyPair {
  certificatePath: string;
  keyPath: string;
}

function openssl(words: readonly string[], input?: Buffer): Buffer {
  const { error, status, stdout, stderr } = spawnSync("openssl", words, { input });
  if (error) throw new RefusedError("Making certificates needs openssl on the PATH.");
  if (status !== 0) throw new RefusedError(`openssl ${words[0]} failed: ${stderr.toString().trim()}`);
  return stdout;
}

function issue(name: string, pair: KeyPair, extensions: readonly string[], signer: readonly string[]): void {
  const key = openssl(["genpkey", "-algorithm", "EC", "-pkeyopt", "ec_paramgen_curve:P-256"]);
  writeFileSync(pair.keyPath, key, { mode: 0o600 });
  const request = openssl(["req", "-new", "-key", pair.keyPath, "-subj", `/CN=${name}`]);
  const extensionsPath = `${pair.certificatePath}.extensions`;
  writeFileSync(extensionsPath, extensions.join("\n"));
  const terms = [
    "-days",
    VALID_DAYS,
    "-set_serial",
    `0x${randomBytes(16).toString("hex")}`,
    "-extfile",
    extensionsPath,
  ];
  openssl(["x509", "-req", "-sha256", ...signer, ...terms, "-out", pair.certificatePath], request);
  rmSync(extensionsPath);
}

export function makeAuthority(pair: KeyPair): void {
  const extensions = ["basicConstraints=critical,CA:TRUE", "keyUsage=critical,keyCertSign"];
  issue("Fairwarp pool", pair, extensions, ["-signkey", pair.keyPath]);
}

/** One certificate serves a machine as etcd's server, as its peer and as its client. */
export function certifyMachine(name: string, addresses: readonly string[], pair: KeyPair, authority: KeyPair): void {
  const names = [...new Set(addresses)].map((address) => `${isIP(address) ? "IP" : "DNS"}:${address}`);
  const extensions = ["basicConstraints=CA:FALSE", "extendedKeyUsage=serverAuth,clientAuth", `subjectAltName=${names}`];
  issue(name, pair, extensions, ["-CA", authority.certificatePath, "-CAkey", authority.keyPath]);
}
