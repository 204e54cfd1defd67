import { readFileSync } from "node:fs";
import { InputError, messageOf } from "../model/errors.js";
import { quoted } from "../model/text.js";

export const REBALANCING_POLICIES = ["heuristic", "rl"] as const;
export const REBALANCING_MODES = ["off", "advise", "move"] as const;

/** How a daemon reaches its pool. The files are named by their paths. */
export interface PoolSettings {
  etcd: string[];
  etcdPrefix: string;
  etcdCa?: string;
  etcdCert?: string;
  etcdKey?: string;
  etcdUser?: string;
  etcdPasswordFile?: string;
  poolKey?: string;
  /** Without it, the machine keeps its group or joins the first that has room. */
  group?: number;
  groupSize: number;
  peerAddress?: string;
  peerPort: number;
  lostAfterSeconds: number;
  rebalance: (typeof REBALANCING_MODES)[number];
  rebalancePolicy: (typeof REBALANCING_POLICIES)[number];
  rebalanceEverySeconds: number;
}

export function readSettingFile(path: string | undefined): Buffer | undefined {
  try {
    return path === undefined ? undefined : readFileSync(path);
  } catch (error) {
    throw new InputError(`Cannot read ${quoted(path!)}: ${messageOf(error)}.`);
  }
}

export function etcdHostsOf({ etcd }: PoolSettings): string[] {
  return etcd.map((url) => new URL(url).hostname.replace(/^\[|\]$/g, ""));
}

/** Whether etcd is reached over TLS, and knows who we are. Throws for settings that contradict each other. */
export function isProtected({ etcd, etcdCa, etcdCert, etcdKey, etcdUser, etcdPasswordFile }: PoolSettings): boolean {
  const tlsCount = etcd.filter((url) => url.startsWith("https:")).length;
  if (tlsCount < etcd.length && (tlsCount > 0 || etcdCa || etcdCert)) {
    throw new InputError("With TLS, every address in --etcd must begin with https://.");
  }
  if (!etcdCert !== !etcdKey) throw new InputError("Give --etcd-cert and --etcd-key together.");
  if (!etcdUser !== !etcdPasswordFile) throw new InputError("Give --etcd-user and --etcd-password-file together.");
  return tlsCount > 0 && Boolean(etcdCert ?? etcdUser);
}
