import type { Socket } from "node:net";
import { lookupUser, peerCredentials } from "../host/system.js";
import { RefusedError } from "../model/errors.js";
import type { Config } from "./config.js";

/** Someone whom the kernel or a token has vouched for. A viewer without either is null. */
export interface Caller {
  user: string;
  uid: number;
  gid: number;
  admin: boolean;
}

export class ForbiddenError extends RefusedError {}
export class NotFoundError extends RefusedError {}

export function mayControl(caller: Caller | null, owner: { user: string }): boolean {
  return caller !== null && (caller.admin || caller.user === owner.user);
}

export function requireAdmin(caller: Caller, action: string): void {
  if (!caller.admin) throw new ForbiddenError(`Only an administrator can ${action}.`);
}

/** Looks the user up each time, so that leaving the administrators' group takes effect at once. */
export function callerOfUid(uid: number, gid: number, config: Pick<Config, "multiUser" | "admins">): Caller {
  const ownUid = process.getuid!();
  if (!config.multiUser && uid !== ownUid && uid !== 0) {
    throw new ForbiddenError("This daemon is another user's own. To share one, run `serve --multi-user` as root.");
  }
  // Containers often run under ids that have no name.
  const account = lookupUser(config.multiUser ? uid : ownUid);
  if (!config.multiUser)
    return { user: account?.name ?? String(ownUid), uid: ownUid, gid: process.getgid!(), admin: true };

  const user = account?.name ?? String(uid);
  const names = [user, ...(account?.groups ?? []).map((group) => `@${group}`)];
  return { user, uid, gid, admin: uid === 0 || names.some((name) => config.admins.includes(name)) };
}

export function callerOfSocket(socket: Socket, config: Pick<Config, "multiUser" | "admins">): Caller {
  const { uid, gid } = peerCredentials(socket);
  return callerOfUid(uid, gid, config);
}
