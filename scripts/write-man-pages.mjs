// Writes a man page for every command, from the definitions that its --help is made of.
//   node scripts/write-man-pages.mjs FOLDER
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { runProgram } from "../dist/cli/program.js";
import { packageVersion } from "../dist/host/install.js";

const folder = process.argv[2];
const MAIN_PAGE_END = `.SH FILES
.TP
/etc/fairwarp/config.yaml
The settings of a shared server's daemon: each flag of \\fBfairwarp\\-serve\\fR(1), in camelCase.
.TP
/var/lib/fairwarp
That daemon's database and logs. A personal daemon's are under ~/.local/state/fairwarp, and FAIRWARP_HOME names another folder.
.TP
/usr/share/doc/fairwarp
The manual and examples. In the tarball they are in docs and examples.`;

/** A line that starts with a point or an apostrophe would be a request to the formatter. */
function escaped(text) {
  return text
    .replaceAll("\\", "\\e")
    .replaceAll("-", "\\-")
    .replaceAll("'", "\\(aq")
    .replaceAll("`", "\\(ga")
    .replace(/^\./gm, "\\&.")
    .replace(/[^\0-~]/gu, (letter) => `\\[u${letter.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}]`);
}

function pageName(command) {
  return command.parent ? `${pageName(command.parent)}-${command.name()}` : command.name();
}

function section(title, entries) {
  const items = entries.map(([term, text]) => `.TP\n\\fB${escaped(term)}\\fR\n${escaped(text)}`);
  return items.length > 0 ? [`.SH ${title}`, ...items] : [];
}

/** What a command adds below its flags, such as examples. */
function closingText(command) {
  let text = "";
  command.emit("afterHelp", { command, write: (part) => (text += part) });
  return text.trim() ? [".SH NOTES", ".nf", escaped(text.replace(/^\n+/, "").trimEnd()), ".fi"] : [];
}

function writePages(command) {
  const help = command.createHelp();
  const children = help.visibleCommands(command).filter((child) => command.commands.includes(child));
  const summaryOf = (one) => one.summary() || one.description().split(/\.(?: |$)/)[0];
  const lines = [
    `.TH ${escaped(pageName(command).toUpperCase())} 1 "" "Fairwarp ${packageVersion()}" "Fairwarp Manual"`,
    `.nh\n.ad l\n.SH NAME\n${escaped(`${pageName(command)} - ${summaryOf(command)}`)}`,
    `.SH SYNOPSIS\n${escaped(help.commandUsage(command))}`,
    `.SH DESCRIPTION\n${escaped(command.description())}`,
    ...section(
      "ARGUMENTS",
      help.visibleArguments(command).map((argument) => [argument.name(), help.argumentDescription(argument)]),
    ),
    ...section(
      "OPTIONS",
      help.visibleOptions(command).map((option) => [option.flags, help.optionDescription(option)]),
    ),
    ...section(
      "COMMANDS",
      children.map((child) => [`${pageName(child)}(1)`, summaryOf(child)]),
    ),
    ...closingText(command),
    command.parent ? `.SH SEE ALSO\n\\fB${escaped(pageName(command.parent))}\\fR(1)` : MAIN_PAGE_END,
  ];
  writeFileSync(join(folder, `${pageName(command)}.1`), `${lines.join("\n")}\n`);
  for (const child of children) writePages(child);
}

// `completions` is the one command for which all the others are loaded, so this takes the place of its action.
mkdirSync(folder, { recursive: true });
process.argv.splice(2, Infinity, "completions", "bash");
await runProgram(async (name) => ({
  async define(command) {
    await (await import(`../dist/cli/commands/${name}.js`)).define(command);
    if (name === "completions") command.action(() => writePages(command.parent));
  },
}));
