import type { Command } from "commander";
import { lookupUser } from "../../host/system.js";
import type { Project } from "../../model/project.js";
import { quoted, urlSegment } from "../../model/text.js";
import { type Column, formatTable } from "../../report/table.js";
import { Client } from "../client.js";
import { listFlag } from "../flags.js";
import { addLimitFlags, LIMIT_COLUMNS } from "../limit-flags.js";
import { printResult, printWarning } from "../output.js";

const COLUMNS: Column<Project>[] = [
  { title: "PROJECT", value: (project) => project.name, align: "left" },
  ...LIMIT_COLUMNS,
  { title: "MEMBERS", value: (project) => project.members.join(", ") || "anyone", align: "left" },
];

interface Options {
  members?: string[];
  json?: boolean;
}

function pathOf(name: string): string {
  return `/projects/${urlSegment(name)}`;
}

export function define(command: Command): void {
  command.option("--json", "print the projects as JSON").action(async (options: Options) => {
    const projects = await new Client().get<Project[]>("/projects");
    printResult(options, projects, () =>
      projects.length > 0 ? formatTable(COLUMNS, projects) : "There are none. `fairwarp projects set NAME` makes one.",
    );
  });

  const set = command
    .command("set")
    .description("make a project, or set its weight, limits and members; `none` takes a limit off")
    .argument("<name>", "the project");
  const limits = addLimitFlags(set);
  set
    .option("--members <names>", "the users and @groups who may use it; '' lets anyone (the default)", listFlag)
    .option("--json", "print the project as JSON")
    .action(async (name: string) => {
      const { json, members } = set.optsWithGlobals<Options>();
      const project = await new Client().call<Project>("PATCH", pathOf(name), { ...limits, members });
      printResult({ json }, project, () => formatTable(COLUMNS, [project]));
      // The account may be made later, or exist only on another machine of a pool.
      const unknown = (members ?? []).filter((member) => !/^(@|\d+$)/.test(member) && !lookupUser(member));
      for (const member of unknown) printWarning(`There is no user ${quoted(member)} on this machine.`);
    });

  command
    .command("remove")
    .description("take no more jobs for a project; its history stays")
    .argument("<name>", "the project")
    .option("--json", "print its name as JSON")
    .action(async (name: string, _, remove: Command) => {
      const removed = await new Client().call<{ name: string }>("DELETE", pathOf(name));
      printResult(remove.optsWithGlobals<Options>(), removed, () => "The project has been removed.");
    });
}
