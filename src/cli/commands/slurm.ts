import { existsSync, realpathSync } from "node:fs";
import { join, resolve } from "node:path";
import type { Command } from "commander";
import { SLURM_ENTRY } from "../../host/install.js";
import { FairwarpError, messageOf, RefusedError } from "../../model/errors.js";
import { isForeign, writeCommands } from "../../slurm/install.js";
import { COMMAND_NAMES } from "../../slurm/site.js";
import { printResult, printWarning } from "../output.js";

function realFolder(folder: string): string {
  return existsSync(folder) ? realpathSync(folder) : resolve(folder);
}

function foreignCommandIn(folders: readonly string[]): string | undefined {
  const paths = folders.flatMap((folder) => COMMAND_NAMES.map((name) => join(folder, name)));
  return paths.find((path) => existsSync(path) && isForeign(realpathSync(path)));
}

function install(folder: string, force: boolean): { folder: string; commands: string[]; onPath: boolean } {
  const searched = (process.env.PATH ?? "").split(":").map(realFolder);
  const position = searched.indexOf(realFolder(folder));
  const hidden = foreignCommandIn([folder, ...(position < 0 ? [] : searched.slice(position))]);
  if (hidden && !force) throw new RefusedError(`That would hide or replace ${hidden}. Add --force if you mean it to.`);
  const commands = writeCommands(folder, SLURM_ENTRY);
  const rival = foreignCommandIn(position < 0 ? searched : searched.slice(0, position));
  if (rival) printWarning(`${rival} is run instead, unless ${folder} comes before it on PATH.`);
  return { folder, commands, onPath: position >= 0 };
}

export function define(command: Command): void {
  command
    .command("install")
    .description(`Put ${COMMAND_NAMES.join(", ")} in a folder. A batch script finds them without this.`)
    .argument("<folder>", "such as ~/.local/bin")
    .option("--force", "even if that hides or replaces a real Slurm's commands")
    .option("--json", "print the folder and the commands as JSON")
    .action((typed: string, options: { force?: boolean; json?: boolean }) => {
      try {
        printResult(options, install(resolve(typed), options.force ?? false), ({ folder, onPath }) =>
          [`Slurm's commands are in ${folder}.`, ...(onPath ? [] : ["Add it to PATH to use them."])].join(" "),
        );
      } catch (error) {
        throw error instanceof FairwarpError ? error : new RefusedError(`Cannot install there: ${messageOf(error)}.`);
      }
    });
}
