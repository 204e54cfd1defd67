import { readSetting } from "../cpu/own-cgroup.js";

const USUAL_LOWEST_UID = 1000;
/** systemd's dynamic users, and nobody. */
const HIGH_SYSTEM_UIDS = { first: 61184, last: 65535 };

let lowestUid: number | undefined;

export function lowestOrdinaryUid(): number {
  lowestUid ??= Number(/^UID_MIN\s+(\d+)/m.exec(readSetting("/etc", "login.defs"))?.[1]) || USUAL_LOWEST_UID;
  return lowestUid;
}

/** Root and the accounts of services, which are never governed. */
export function isSystemUid(uid: number): boolean {
  return uid < lowestOrdinaryUid() || (uid >= HIGH_SYSTEM_UIDS.first && uid <= HIGH_SYSTEM_UIDS.last);
}
