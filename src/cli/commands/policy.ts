import type { Command } from "commander";
import type { PolicySettings } from "../../model/lab.js";
import { Client } from "../client.js";
import { numberFlag } from "../flags.js";
import { printResult } from "../output.js";

export function define(command: Command): void {
  command
    .description("Show the allocation policy, or switch it until the daemon restarts.")
    .argument("[name]", "fea, drf, vgasa-sa, vgasa-fsa, vgasa-esa or none")
    .option("--beta <b>", "fairness: 1 is proportional, and larger approaches max-min", numberFlag(0))
    .option("--efficiency <e>", "how much total use counts beside fairness", numberFlag(0))
    .option("--json", "print the policy as JSON")
    .action(async (name: string | undefined, options: { beta?: number; efficiency?: number; json?: boolean }) => {
      const changes = { name: name?.toLowerCase(), beta: options.beta, efficiency: options.efficiency };
      const client = new Client();
      const policy = await (Object.values(changes).some((value) => value !== undefined)
        ? client.call<PolicySettings>("PATCH", "/policy", changes)
        : client.get<PolicySettings>("/policy"));
      printResult(options, policy, ({ name, beta, efficiency }) => `${name} (beta ${beta}, efficiency ${efficiency})`);
    });
}
