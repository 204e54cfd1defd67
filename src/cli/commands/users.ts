import type { Command } from "commander";
import { InputError } from "../../model/errors.js";
import type { User } from "../../model/lab.js";
import { urlSegment } from "../../model/text.js";
import { type Column, formatTable } from "../../report/table.js";
import { Client } from "../client.js";
import { integerFlag } from "../flags.js";
import { addLimitFlags, LIMIT_COLUMNS } from "../limit-flags.js";
import { printResult } from "../output.js";

const COLUMNS: Column<User>[] = [
  { title: "USER", value: (user) => user.name, align: "left" },
  ...LIMIT_COLUMNS,
  { title: "MAX PRIORITY", value: (user) => user.maxPriority },
  { title: "GUARANTEES", value: (user) => user.guarantees },
];

interface Options {
  maxPriority?: number;
  guarantees?: boolean;
  json?: boolean;
}

function pathOf(name: string): string {
  return `/users/${urlSegment(name)}`;
}

export function define(command: Command): void {
  command.option("--json", "print the users as JSON").action(async (options: { json?: boolean }) => {
    const users = await new Client().get<User[]>("/users");
    printResult(options, users, () => (users.length > 0 ? formatTable(COLUMNS, users) : "Nobody has run a job yet."));
  });

  const set = command
    .command("set")
    .description("set a user's weight and limits; `none` takes a limit off")
    .argument("<user>", "a name or a uid");
  const limits = addLimitFlags(set);
  set
    .option("--max-priority <n>", "the highest priority that they may ask for", integerFlag(-1e6, 1e6))
    .option("--guarantees", "let them reserve, and use --target-rate and --preempt never")
    .option("--no-guarantees", "take that away")
    .option("--json", "print the user as JSON")
    .action(async (name: string) => {
      const { json, maxPriority, guarantees } = set.optsWithGlobals<Options>();
      const changes = { ...limits, maxPriority, guarantees };
      if (Object.values(changes).every((value) => value === undefined))
        throw new InputError("Give something to change, such as --weight 2.");
      const user = await new Client().call<User>("PATCH", pathOf(name), changes);
      printResult({ json }, user, () => formatTable(COLUMNS, [user]));
    });

  command
    .command("reset")
    .description("give a user the site's default weight and limits again")
    .argument("<user>", "a name or a uid")
    .option("--json", "print the user as JSON")
    .action(async (name: string, _, reset: Command) => {
      const user = await new Client().call<User>("DELETE", pathOf(name));
      printResult(reset.optsWithGlobals<Options>(), user, () => formatTable(COLUMNS, [user]));
    });
}
