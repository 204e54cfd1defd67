import { messageOf } from "../../model/errors.js";
import type { Hooks } from "../hooks.js";
import type { ProcessSource } from "../outside/proc.js";
import type { KnownProcess } from "../outside/process-watch.js";
import { isSystemUid, lowestOrdinaryUid } from "./accounts.js";
import { Login } from "./login.js";
import { LoginChannel } from "./login-channel.js";
import { loginScript } from "./login-file.js";
import { type SteeredProcesses, Steering } from "./steering.js";

/** A login ends when its user has had no process for this long, so that a run of short commands is one login. */
export const LOGIN_LINGER_SECONDS: number = 10;
/** A user who was not taken up is announced again after this long, since their groups may have changed. */
const ANNOUNCEMENT_GAP_SECONDS = 30;

export interface LoginEvents {
  /** An ordinary user who has no login is running something outside jobs. */
  userArrived(uid: number): void;
  loginProblem(message: string): void;
}

export interface LoginParts {
  stateDirectory: string;
  source: ProcessSource;
  processes: SteeredProcesses;
  hooks: Hooks;
  events: LoginEvents;
}

/** Keeps each process of a governed user in that user's login. */
export class Logins {
  readonly byUid: Map<number, Login> = new Map();
  readonly channels: Map<Login, LoginChannel> = new Map();
  readonly steering: Steering;
  private readonly loginOf: WeakMap<KnownProcess, Login> = new WeakMap();
  /** Other users' processes that were started from a login, as by sudo. Their children were born in it too. */
  private readonly evicted: WeakSet<KnownProcess> = new WeakSet();
  private readonly announcedAtSeconds: Map<number, number> = new Map();
  private nowSeconds: number = 0;

  constructor(private readonly parts: LoginParts) {
    const { stateDirectory, processes, events } = parts;
    this.steering = new Steering({
      stateDirectory,
      processes,
      logins: this.byUid,
      onProblem: events.loginProblem,
    });
  }

  /** Users and @groups, for the login script. Whether a uid is one of them is for the caller of `begin` to say. */
  setGoverned(names: readonly string[]): void {
    const { stateDirectory, hooks } = this.parts;
    this.steering.loginScript = hooks.gpus.length > 0 ? loginScript(stateDirectory, names, lowestOrdinaryUid()) : "";
    this.announcedAtSeconds.clear();
  }

  /** `processes` are all that run outside jobs. Returns false for a system account, or one that has a login. */
  begin(id: string, owner: { uid: number; gid: number }, processes: Iterable<KnownProcess>): boolean {
    const { stateDirectory, source, hooks, events } = this.parts;
    const { uid } = owner;
    if (isSystemUid(uid) || this.byUid.has(uid)) return false;
    const login = new Login(id, uid, source, this.nowSeconds);
    this.byUid.set(uid, login);
    for (const process of processes) if (process.owner === uid) this.changed(process);
    try {
      if (hooks.gpus.length > 0) this.channels.set(login, new LoginChannel(hooks, stateDirectory, id, owner));
    } catch (error) {
      events.loginProblem(`The GPU time of uid ${uid} cannot be metered: ${messageOf(error)}`);
    }
    return true;
  }

  /** Its processes, if it has any, go back to being outside load. */
  end(login: Login): void {
    for (const process of login.lanes.keys()) this.loginOf.delete(process);
    this.byUid.delete(login.uid);
    this.announcedAtSeconds.delete(login.uid);
    this.steering.release(login);
    this.channels.get(login)?.remove();
    this.channels.delete(login);
  }

  changed(process: KnownProcess): void {
    const { owner, parent, facts } = process;
    const before = this.loginOf.get(process);
    const login = facts.isZombie ? undefined : this.byUid.get(owner);
    if (before !== login) this.gone(process);
    if (login) {
      this.loginOf.set(process, login);
      if (before !== login) this.steering.move(process, { uid: owner, lane: login.add(process) });
    } else if (!facts.isZombie) {
      if (before || (parent && (this.loginOf.has(parent) || this.evicted.has(parent)))) {
        this.evicted.add(process);
        this.steering.move(process, null);
      }
      this.announce(owner);
    }
  }

  gone(process: KnownProcess): void {
    this.loginOf.get(process)?.remove(process);
    this.loginOf.delete(process);
  }

  /** Returns the logins that have been empty for long enough to end. */
  measure(nowSeconds: number): Login[] {
    this.nowSeconds = nowSeconds;
    const logins = [...this.byUid.values()];
    for (const login of logins) {
      for (const process of login.measure(nowSeconds)) {
        this.steering.move(process, { uid: login.uid, lane: login.lanes.get(process)! });
      }
    }
    return logins.filter(({ occupiedAtSeconds }) => nowSeconds >= occupiedAtSeconds + LOGIN_LINGER_SECONDS);
  }

  announce(uid: number): void {
    if (isSystemUid(uid) || this.byUid.has(uid)) return;
    if (this.nowSeconds < (this.announcedAtSeconds.get(uid) ?? Number.NEGATIVE_INFINITY) + ANNOUNCEMENT_GAP_SECONDS)
      return;
    this.announcedAtSeconds.set(uid, this.nowSeconds);
    this.parts.events.userArrived(uid);
  }
}
