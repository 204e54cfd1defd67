import { lookupUserAsync } from "../host/system.js";
import { ForbiddenError, InputError } from "../model/errors.js";
import { quoted } from "../model/text.js";

export interface Account {
  uid: number;
  gid: number;
}

/** Someone whom the kernel or a token has vouched for. A viewer without either is null. */
export interface Caller extends Account {
  user: string;
  admin: boolean;
  /** The names of their Unix groups. */
  groups?: string[];
}

export function mayControl(caller: Caller | null, owner: { user: string }): boolean {
  return caller !== null && (caller.admin || caller.user === owner.user);
}

export function requireAdmin(caller: Caller, action: string): void {
  if (!caller.admin) throw new ForbiddenError(`Only an administrator can ${action}.`);
}

/** A user's name from a name or a uid. A uid that has no account stands for itself. */
export async function accountName(nameOrUid: string): Promise<string> {
  const isUid = /^\d{1,9}$/.test(nameOrUid);
  const name = (await lookupUserAsync(isUid ? Number(nameOrUid) : nameOrUid))?.name ?? (isUid ? nameOrUid : null);
  if (name === null) throw new InputError(`There is no user ${quoted(nameOrUid)} on this machine.`);
  return name;
}

export interface IdentitySettings {
  multiUser: boolean;
  admins: readonly string[];
}

/** Looks the user up each time, so that leaving the administrators' group takes effect at once. */
export async function callerOf({ uid, gid }: Account, { multiUser, admins }: IdentitySettings): Promise<Caller> {
  const ownUid = process.getuid!();
  if (!multiUser && uid !== ownUid && uid !== 0) {
    throw new ForbiddenError("This daemon is another user's own. To share one, run `serve --multi-user` as root.");
  }
  // Containers often run under ids that have no name.
  const account = await lookupUserAsync(multiUser ? uid : ownUid);
  const groups = account?.groups ?? [];
  if (!multiUser)
    return { user: account?.name ?? String(ownUid), uid: ownUid, gid: process.getgid!(), admin: true, groups };

  const user = account?.name ?? String(uid);
  const names = [user, ...groups.map((group) => `@${group}`)];
  return { user, uid, gid, admin: uid === 0 || names.some((name) => admins.includes(name)), groups };
}
