import type { Command } from "commander";
import { plural } from "../../model/text.js";
import { Client } from "../client.js";
import { durationFlag } from "../flags.js";
import { printResult } from "../output.js";

interface Issued {
  token: string;
  user: string;
  expiresAt: string;
  url: string;
}

export function define(command: Command): void {
  command
    .description("Print a bearer token that lets the monitor, or any HTTP client, act as you.")
    .option("--expires <duration>", "how long it lasts (default: 7d)", durationFlag())
    .option("--link", "print the monitor's address, signed in with the token")
    .option("--revoke", "revoke all your tokens instead")
    .option("--json", "print the token, its user and its expiry as JSON")
    .action(async (options: { expires?: number; link?: boolean; revoke?: boolean; json?: boolean }) => {
      const client = new Client();
      if (options.revoke) {
        const answer = await client.call<{ revoked: number }>("DELETE", "/tokens");
        return printResult(options, answer, ({ revoked }) => `Revoked ${plural(revoked, "token")}.`);
      }
      const issued = await client.call<Issued>("POST", "/tokens", { lifeSeconds: options.expires });
      printResult(options, issued, ({ token, url }) => (options.link ? `${url}/#token=${token}` : token));
    });
}
