import type { Logger } from "pino";
import { chooseProject } from "../accounts/projects.js";
import type { Users } from "../accounts/users.js";
import type { Executor } from "../executor/executor.js";
import { isSystemUid } from "../host/logins/accounts.js";
import { isMissingGroup, lookupUserAsync, type SystemUser } from "../host/system.js";
import type { JobEvent } from "../jobs/events.js";
import { isLogin, isPlaced, type JobRecord } from "../jobs/record.js";
import { quoted } from "../model/text.js";
import type { Terms } from "./terms.js";
import { enterAsRunning, type UnsubmittedParts } from "./unsubmitted.js";

/** The same problem is logged at most this often, since the governor meets it again at every step. */
const REPEAT_GAP_MS = 60_000;

export interface LoginJobParts extends UnsubmittedParts {
  config: { node: string; govern: readonly string[] };
  executor: Executor;
  terms: Terms;
  users: Users;
  log: Logger;
  stopping: AbortController;
}

/** A login is queued only if the disk was too full to record its start. */
function endOf(job: JobRecord): JobEvent {
  if (!isPlaced(job)) return { kind: "end", fate: "cancelled", reason: { kind: "login-ended" } };
  const { usage, accountedAtMs } = job.phase.run;
  const exit = { exitCode: 0, signal: null, failure: null, memoryKill: null, endedAtMs: accountedAtMs };
  return { kind: "exited", exit, usage, gpu: null };
}

async function problemWith(name: string): Promise<string | null> {
  if (name.startsWith("@")) return (await isMissingGroup(name.slice(1))) ? "but there is no such group now" : null;
  const account = await lookupUserAsync(name);
  if (!account) return "but there is no such user now";
  return isSystemUid(account.uid) ? "a system account, which is never governed" : null;
}

/** Decides which users are governed, and keeps a job of kind `login` for each of them who runs anything outside jobs. */
export class LoginJobs {
  private readonly loggedAtMs: Map<string, number> = new Map();

  constructor(private readonly parts: LoginJobParts) {
    parts.executor.on("loginProblem", (message) => this.complain(message));
  }

  /** Carries on the logins of an earlier daemon, and then takes up new ones. Call it once the jobs have been recovered. */
  async open(): Promise<void> {
    const { config, executor, jobs, runner, terms } = this.parts;
    await this.warnOfNames();
    for (const job of [...jobs.active.values()].filter(isLogin)) {
      const { uid, gid } = job.submission;
      if (isPlaced(job) && (await this.governedAccount(uid)))
        executor.govern({ uid, gid }, terms.open(job), job.phase.run.usage);
      else runner.apply([job.id], endOf(job));
    }
    executor.on("userArrived", (uid) => this.onArrival(uid));
    // Those who were there before the daemon were announced when nobody listened yet.
    if (config.govern.length > 0) executor.setGoverned(config.govern);
  }

  /** Follows a change of `govern`. */
  reconsider(): void {
    this.parts.executor.setGoverned(this.parts.config.govern);
    Promise.all([this.warnOfNames(), this.review()]).catch((error: Error) => this.complain(error.message));
  }

  /** Ends the logins of users who are no longer named, and notes the others' groups, which their limits go by. */
  async review(): Promise<void> {
    const { executor, jobs, users } = this.parts;
    for (const { id, submission } of [...jobs.placed.values()].filter(isLogin)) {
      const account = await this.governedAccount(submission.uid);
      if (account) users.noteGroups(submission.user, account.groups);
      else executor.endLogin(id);
    }
  }

  /** A sentence for each name in `govern` that can match nobody. */
  async doubtsAboutNames(): Promise<string[]> {
    const doubts: string[] = [];
    for (const name of this.parts.config.govern) {
      const problem = await problemWith(name);
      if (problem) doubts.push(`govern names ${quoted(name)}, ${problem}.`);
    }
    return doubts;
  }

  private async warnOfNames(): Promise<void> {
    for (const doubt of await this.doubtsAboutNames()) this.parts.log.warn(doubt);
  }

  private onArrival(uid: number): void {
    this.begin(uid).catch((error: Error) => this.complain(error.message));
  }

  private async begin(uid: number): Promise<void> {
    const account = await this.governedAccount(uid);
    const isTheirs = (job: JobRecord): boolean => isLogin(job) && job.submission.uid === uid;
    if (!account || this.parts.stopping.signal.aborted) return;
    if ([...this.parts.jobs.unfinishedOf(account.name).values()].some(isTheirs)) return;
    const { name: user, gid, groups } = account;
    // Outside its user's project, a login would draw on a second share of the machine.
    const project = chooseProject(this.parts.users, { user, groups, admin: false }, null);
    const work = { kind: "login" as const, user, uid, gid, groups, command: [] };
    enterAsRunning(this.parts, work, { name: "login", preempt: "never", gpus: 0, project });
  }

  private async governedAccount(uid: number): Promise<SystemUser | null> {
    const account = isSystemUid(uid) ? null : await lookupUserAsync(uid);
    const names = account ? [account.name, ...account.groups.map((group) => `@${group}`)] : [];
    return names.some((name) => this.parts.config.govern.includes(name)) ? account : null;
  }

  private complain(message: string): void {
    const nowMs = performance.now();
    for (const [each, atMs] of this.loggedAtMs) if (nowMs >= atMs + REPEAT_GAP_MS) this.loggedAtMs.delete(each);
    if (this.loggedAtMs.has(message)) return;
    this.loggedAtMs.set(message, nowMs);
    this.parts.log.error(`Governing logins: ${message}`);
  }
}
