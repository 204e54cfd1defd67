import { spawn } from "node:child_process";
import { messageOf } from "../model/errors.js";
import type { Job } from "../model/job.js";
import { printable } from "../model/text.js";
import { formatDuration } from "../model/units.js";

const KEPT_ERROR_CHARACTERS = 300;

export interface SiteCall {
  /** A shell line from the daemon's configuration. */
  line: string;
  event: string;
  job: Job;
  message?: string;
  timeoutSeconds: number;
}

/** Users' text is in these only as the values of variables. None of their own environment is passed on. */
function variablesOf({ event, job, message }: SiteCall): Record<string, string> {
  const variables = {
    FAIRWARP_EVENT: event,
    FAIRWARP_MESSAGE: message,
    FAIRWARP_JOB_ID: job.id,
    FAIRWARP_JOB_NUMBER: job.number,
    FAIRWARP_JOB_NAME: job.name,
    FAIRWARP_JOB_USER: job.user,
    FAIRWARP_JOB_PROJECT: job.project,
    FAIRWARP_JOB_STATE: job.state,
    FAIRWARP_JOB_EXIT_CODE: job.runs.at(-1)?.exitCode,
    FAIRWARP_JOB_GPUS: job.gpuUuids.join(),
    FAIRWARP_NOTIFY_ADDRESS: job.notifyAddress,
  };
  // Each is one line, so that it cannot begin a header of its own in a mail.
  return Object.fromEntries(Object.entries(variables).map(([name, value]) => [name, printable(String(value ?? ""))]));
}

/** Runs one of the operator's commands, with the job as JSON on its input. Resolves to why it failed, or null. */
export function runSiteCommand(call: SiteCall, stopping: AbortSignal): Promise<string | null> {
  const { line, event, job, message, timeoutSeconds } = call;
  return new Promise<string | null>((resolve) => {
    const child = spawn("/bin/sh", ["-c", line], {
      cwd: "/",
      env: { ...process.env, ...variablesOf(call) },
      stdio: ["pipe", "ignore", "pipe"],
      // In a group of its own, so that what it has started can be ended with it.
      detached: true,
    });
    let errors = "";
    const finish = (failure: string | null): void => {
      clearTimeout(timer);
      stopping.removeEventListener("abort", onStop);
      child.stderr?.destroy();
      resolve(failure && `${failure}${errors.trim() && `: ${printable(errors.trim())}`}`);
    };
    const kill = (failure: string): void => {
      if (child.pid !== undefined && child.exitCode === null && child.signalCode === null)
        process.kill(-child.pid, "SIGKILL");
      finish(failure);
    };
    const onStop = (): void => kill("was ended with the daemon");
    const timer = setTimeout(() => kill(`did not finish in ${formatDuration(timeoutSeconds)}`), timeoutSeconds * 1000);
    stopping.addEventListener("abort", onStop);
    child.on("error", (error) => finish(`could not be run (${messageOf(error)})`));
    // Not "close": something that it left in the background may keep its pipes open.
    child.on("exit", (status, signal) => setImmediate(finish, status === 0 ? null : `exited with ${status ?? signal}`));
    child.stderr?.setEncoding("utf8").on("data", (text: string) => {
      errors = (errors + text).slice(-KEPT_ERROR_CHARACTERS);
    });
    child.stdin?.on("error", () => {}).end(`${JSON.stringify({ event, message, job })}\n`);
  }).catch((error: unknown) => `could not be run (${messageOf(error)})`);
}
