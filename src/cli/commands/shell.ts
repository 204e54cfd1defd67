import { userInfo } from "node:os";
import type { Command } from "commander";
import { runInForeground } from "../attend/attend.js";
import { DETACH_KEYS } from "../attend/detach-keys.js";
import { Client } from "../client.js";
import { addJobFlags, JOB_FLAG_NAMES, type JobFlagName } from "../submission/job-flags.js";
import { asBytes, buildRequest } from "../submission/request.js";
import { printDryRun } from "../submission/send.js";

const NOT_FOR_A_SHELL: JobFlagName[] = ["array", "ntasks", "nodes", "pty", "output", "error", "open-mode", "retries"];

export function define(command: Command): void {
  const flags = addJobFlags(
    command,
    JOB_FLAG_NAMES.filter((name) => !NOT_FOR_A_SHELL.includes(name)),
  );
  command
    .description(`Run your login shell as a job, on a terminal. ${DETACH_KEYS} detaches from it, and it runs on.`)
    .option("--dry-run", "say what would happen, and run nothing")
    .option("--json", "print the ended job as JSON, and send its output to standard error")
    .action(async (options: { json?: boolean; dryRun?: boolean }) => {
      const client = new Client();
      const request = buildRequest({ words: [asBytes(loginShell()), "-l"] }, { name: "shell", ...flags, pty: true });
      if (options.dryRun) return printDryRun(client, [request], options);
      await runInForeground(client, request, options);
    });
}

function loginShell(): string {
  try {
    return process.env.SHELL || userInfo().shell || "/bin/sh";
  } catch {
    // Containers often run under ids that have no account.
    return "/bin/sh";
  }
}
