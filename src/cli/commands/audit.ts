import type { Command } from "commander";
import { parseTime } from "../../input/time.js";
import type { AuditEntry } from "../../model/lab.js";
import { type Column, formatTable } from "../../report/table.js";
import { Client } from "../client.js";
import { flag, integerFlag } from "../flags.js";
import { formatTime } from "../format.js";
import { printResult } from "../output.js";

function describeDetails({ details }: AuditEntry): string {
  return Object.entries(details)
    .map(([key, value]) => `${key}=${JSON.stringify(value)}`)
    .join(" ");
}

const COLUMNS: Column<AuditEntry>[] = [
  { title: "TIME", value: (entry) => formatTime(entry.at), align: "left" },
  { title: "USER", value: (entry) => entry.user, align: "left" },
  {
    title: "ACTION",
    value: (entry) => entry.action.replace(/[A-Z]/g, (capital) => ` ${capital.toLowerCase()}`),
    align: "left",
  },
  { title: "TARGET", value: (entry) => entry.target, align: "left" },
  { title: "DETAILS", value: describeDetails, align: "left" },
];

export function define(command: Command): void {
  const time = flag((text) => new Date(parseTime(text, Date.now(), { prefer: "past" })).toISOString());
  command
    .description("List the changes that were asked of this daemon. Only an administrator sees other users'.")
    .option("--since <time>", "as 2026-03-01 or '7d ago'", time)
    .option("-u, --user <name>", "only this user's")
    .option("--limit <n>", "only the newest so many (default: 100)", integerFlag(1, 10_000))
    .option("--json", "print the entries as JSON")
    .action(async ({ json, ...query }: { json?: boolean }) => {
      const entries = await new Client().get<AuditEntry[]>("/audit", query);
      printResult({ json }, entries, () =>
        entries.length > 0 ? formatTable(COLUMNS, entries) : "Nothing was changed.",
      );
    });
}
