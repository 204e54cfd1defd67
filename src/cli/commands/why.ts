import type { Command } from "commander";
import { type Explanation, jobPath } from "../../model/job.js";
import { printable } from "../../model/text.js";
import { Client } from "../client.js";
import { withLocalTimes } from "../format.js";
import { printResult } from "../output.js";

export function define(command: Command): void {
  command
    .argument("<id>", "a job or an array")
    .option("--json", "print the explanation as JSON")
    .action(async (id: string, options: { json?: boolean }) => {
      printResult(options, await new Client().get<Explanation>(jobPath(id, "why")), ({ id, state, reason, details }) =>
        [`${id} (${state}): ${reason}`, ...details.map((detail) => `  ${detail}`)]
          .map(printable)
          .map(withLocalTimes)
          .join("\n"),
      );
    });
}
