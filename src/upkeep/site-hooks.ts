import { setMaxListeners } from "node:events";
import type { Logger } from "pino";
import type { Caller } from "../accounts/identity.js";
import { hasEnded, isPlaced, type JobRecord } from "../jobs/record.js";
import type { Job } from "../model/job.js";
import type { JobTable, TableChange } from "../queue/job-table.js";
import type { Runner } from "../queue/runner.js";
import type { Views } from "../queue/views.js";
import { noticesOf } from "./notices.js";
import { runSiteCommand, type SiteCall } from "./site-command.js";

/** For each kind of command. A burst of jobs must not become a burst of processes. */
const MOST_AT_ONCE = 4;
/** Past this, notifications are dropped, so that a command that hangs cannot fill the memory. */
const MOST_WAITING = 1000;
const OPERATOR: Caller = { user: "root", uid: 0, gid: 0, admin: true };

export interface HookSettings {
  prolog?: string;
  epilog?: string;
  notifyCommand?: string;
  hookTimeoutSeconds: number;
}

interface Parts {
  config: HookSettings;
  log: Logger;
  jobs: JobTable;
  runner: Runner;
  views: Views;
  stopping: AbortController;
}

/** Tasks of which only a few run at once. */
class Lane {
  readonly waiting: Array<() => Promise<void>> = [];
  private runningCount: number = 0;

  add(task: () => Promise<void>): void {
    this.waiting.push(task);
    // Later, since a process is slow to start and whoever calls has a change to finish.
    setImmediate(() => this.advance());
  }

  private advance(): void {
    const task = this.runningCount < MOST_AT_ONCE ? this.waiting.shift() : undefined;
    if (!task) return;
    this.runningCount++;
    void task().finally(() => {
      this.runningCount--;
      this.advance();
    });
  }
}

/** Runs the operator's prolog, epilog and notification command for this machine's jobs. The daemon waits for none. */
export class SiteHooks {
  private readonly lanes = { prolog: new Lane(), epilog: new Lane(), notification: new Lane() };

  constructor(private readonly parts: Parts) {
    setMaxListeners(0, parts.stopping.signal);
    parts.runner.on("changed", (changes) => {
      for (const change of changes) this.onChange(change);
    });
  }

  private onChange({ before, after }: TableChange): void {
    const { config, jobs, log } = this.parts;
    if (!before || after.submission.kind === "login") return;
    if (isPlaced(after) && after.phase.run.inProlog && !isPlaced(before)) this.runProlog(after);
    if (config.epilog && after.submission.kind === "job" && after.pastRuns.length > before.pastRuns.length) {
      this.runUnheeded("epilog", { line: config.epilog, event: "epilog", job: this.viewOf(after) });
    }
    if (!config.notifyCommand || after.part) return;
    for (const { event, describe } of noticesOf(
      before,
      after,
      hasEnded(after) && !jobs.hasActive(after.submission.id),
    )) {
      const job = this.viewOf(after);
      if (this.lanes.notification.waiting.length >= MOST_WAITING)
        log.warn({ jobId: job.id, event }, "dropped a notification");
      else this.runUnheeded("notification", { line: config.notifyCommand, event, job, message: describe(job) });
    }
  }

  private runProlog({ id, attempts }: JobRecord): void {
    const { config, jobs, runner, stopping } = this.parts;
    const current = (): JobRecord | undefined => {
      const job = jobs.placed.get(id);
      return job?.attempts === attempts && !stopping.signal.aborted ? job : undefined;
    };
    this.lanes.prolog.add(async () => {
      const job = current();
      // A reload may have taken the prolog away meanwhile.
      const failure =
        job && config.prolog ? await this.run({ line: config.prolog, event: "prolog", job: this.viewOf(job) }) : null;
      if (!current()) return;
      if (failure) runner.putOff(id, `the site's prolog ${failure}`);
      else runner.apply([id], { kind: "prolog-done" });
    });
  }

  private runUnheeded(kind: "epilog" | "notification", call: Omit<SiteCall, "timeoutSeconds">): void {
    const { log, stopping } = this.parts;
    this.lanes[kind].add(async () => {
      const failure = stopping.signal.aborted ? null : await this.run(call);
      if (failure) log.error({ jobId: call.job.id }, `The ${kind} command ${failure}`);
    });
  }

  private run(call: Omit<SiteCall, "timeoutSeconds">): Promise<string | null> {
    return runSiteCommand(
      { ...call, timeoutSeconds: this.parts.config.hookTimeoutSeconds },
      this.parts.stopping.signal,
    );
  }

  private viewOf(job: JobRecord): Job {
    return this.parts.views.job(job, OPERATOR);
  }
}
