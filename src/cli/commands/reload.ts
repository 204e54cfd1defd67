import type { Command } from "commander";
import type { Reloaded } from "../../model/lab.js";
import { Client } from "../client.js";
import { printResult, printWarning } from "../output.js";

export function define(command: Command): void {
  command
    .description("Have the daemon read its configuration again, as SIGHUP does. One with a mistake changes nothing.")
    .option("--json", "print the keys that changed as JSON")
    .action(async (options: { json?: boolean }) => {
      const reloaded = await new Client().call<Reloaded>("POST", "/reload");
      const { changed, needRestart, warnings = [] } = reloaded;
      for (const warning of warnings) printWarning(warning);
      if (needRestart.length > 0) printWarning(`only a restart changes ${needRestart.join(", ")}.`);
      printResult(options, reloaded, () =>
        changed.length > 0 ? `Changed ${changed.join(", ")}.` : "Nothing has changed.",
      );
    });
}
