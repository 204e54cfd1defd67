import type { Command } from "commander";
import { InputError } from "../../model/errors.js";
import type { User } from "../../model/lab.js";
import { formatDuration, formatSize, MIB } from "../../model/units.js";
import { type Column, formatTable } from "../../report/table.js";
import { Client } from "../client.js";
import { type FlagParser, integerFlag, numberFlag, orNone, sizeFlag } from "../flags.js";
import { printResult } from "../output.js";

const COLUMNS: Column<User>[] = [
  { title: "USER", value: (user) => user.name, align: "left" },
  { title: "WEIGHT", value: (user) => user.weight },
  { title: "RECENT USE", value: (user) => formatDuration(user.recentUseSeconds), align: "right" },
  { title: "RUNNING", value: (user) => user.running },
  { title: "QUEUED", value: (user) => user.queued },
  { title: "MAX RUNNING", value: (user) => user.maxRunning },
  { title: "MAX GPUS", value: (user) => user.maxGpus },
  { title: "MAX MEMORY", value: (user) => (user.maxMemoryBytes === null ? null : formatSize(user.maxMemoryBytes)) },
  { title: "MAX PRIORITY", value: (user) => user.maxPriority },
  { title: "GUARANTEES", value: (user) => user.guarantees },
];

/** Commander would turn a null into an empty string, so a limit travels in a box. */
type Limit = { value: number | null };

interface Changes {
  weight?: number;
  maxRunning?: Limit;
  maxGpus?: Limit;
  maxMem?: Limit;
  maxPriority?: number;
  guarantees?: boolean;
  json?: boolean;
}

function limit(parse: FlagParser<number>): FlagParser<Limit> {
  return (text) => ({ value: orNone(parse)(text) });
}

export function define(command: Command): void {
  command.option("--json", "print the users as JSON").action(async (options: { json?: boolean }) => {
    const users = await new Client().get<User[]>("/users");
    printResult(options, users, () => (users.length > 0 ? formatTable(COLUMNS, users) : "Nobody has run a job yet."));
  });
  command
    .command("set")
    .description("set a user's weight and limits; `none` takes a limit off")
    .argument("<user>", "a name or a uid")
    .option("--weight <w>", "their share relative to other users", numberFlag(0.001, 1e6))
    .option("--max-running <n>", "jobs running at once", limit(integerFlag(0)))
    .option("--max-gpus <n>", "GPUs held at once", limit(integerFlag(0)))
    .option("--max-mem <size>", "memory set aside at once", limit(sizeFlag(MIB)))
    .option("--max-priority <n>", "the highest priority that they may ask for", integerFlag(-1e6, 1e6))
    .option("--guarantees", "let them reserve, and use --target-rate and --preempt never")
    .option("--no-guarantees", "take that away")
    .option("--json", "print the user as JSON")
    .action(async (name: string, _, setting: Command) => {
      const { json, ...changes } = setting.optsWithGlobals<Changes>();
      if (Object.keys(changes).length === 0) throw new InputError("Give something to change, such as --weight 2.");
      const { maxRunning, maxGpus, maxMem, ...plain } = changes;
      const body = { ...plain, maxRunning: maxRunning?.value, maxGpus: maxGpus?.value, maxMemoryBytes: maxMem?.value };
      const user = await new Client().call<User>("PATCH", `/users/${encodeURIComponent(name)}`, body);
      printResult({ json }, user, () => formatTable(COLUMNS, [user]));
    });
}
