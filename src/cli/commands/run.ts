import type { Command } from "commander";
import { InputError } from "../../model/errors.js";
import { runInForeground } from "../attend/attend.js";
import { Client } from "../client.js";
import { addJobFlags, JOB_FLAG_NAMES } from "../submission/job-flags.js";
import { buildRequest, commandWords } from "../submission/request.js";
import { printDryRun } from "../submission/send.js";

export function define(command: Command): void {
  const flags = addJobFlags(
    command,
    JOB_FLAG_NAMES.filter((name) => name !== "array"),
  );
  command
    .usage("[options] -- CMD [ARG…]")
    .argument("[words...]")
    .option("--dry-run", "say what would happen, and run nothing")
    .option("--json", "print the ended job as JSON, and send its output to standard error")
    .passThroughOptions()
    .action(async (words: string[], options: { json?: boolean; dryRun?: boolean }) => {
      if (words.length === 0) throw new InputError("Give a command to run, as in `fairwarp run -- make -j8`.");
      const client = new Client();
      const request = buildRequest({ words: commandWords(words) }, flags);
      if (options.dryRun) return printDryRun(client, [request], options);
      await runInForeground(client, request, options);
    });
}
