import { chmodSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Command } from "commander";
import { Home, SYSTEM_HOME } from "../../host/home.js";
import { LOGIN_FILE_NAME, loginFile } from "../../host/logins/login-file.js";
import { messageOf, RefusedError } from "../../model/errors.js";
import { printResult } from "../output.js";

const PROFILE_FOLDER = "/etc/profile.d";
const FOLDER_HELP = "the folder whose files login shells read";

export function define(command: Command): void {
  command
    .command("install")
    .description("As root: load the CUDA hook in the login shells of the users whom `serve --govern` names.")
    .argument("[folder]", FOLDER_HELP, PROFILE_FOLDER)
    .option("--json", "print the file's path as JSON")
    .action((folder: string, options: { json?: boolean }) => {
      const path = change(folder, (file) => {
        writeFileSync(file, loginFile((Home.fromEnvironment() ?? new Home(SYSTEM_HOME)).path));
        chmodSync(file, 0o644);
      });
      printResult(options, { path }, () => `Wrote ${path}. It takes effect at each governed user's next login.`);
    });
  command
    .command("uninstall")
    .description("Remove the file that `install` wrote.")
    .argument("[folder]", FOLDER_HELP, PROFILE_FOLDER)
    .option("--json", "print the file's path as JSON")
    .action((folder: string, options: { json?: boolean }) => {
      const path = change(folder, (file) => rmSync(file, { force: true }));
      printResult(options, { path }, () => `${path} is gone.`);
    });
}

function change(folder: string, act: (path: string) => void): string {
  const path = join(folder, LOGIN_FILE_NAME);
  try {
    act(path);
  } catch (error) {
    throw new RefusedError(`Cannot change ${path}: ${messageOf(error)}. Run this as root, or name another folder.`);
  }
  return path;
}
