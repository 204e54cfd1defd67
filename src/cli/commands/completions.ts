import { Argument, type Command } from "commander";

const SHELLS = ["bash", "zsh", "fish"] as const;
const LIST_JOB_IDS = "fairwarp ps 2>/dev/null | awk 'NR > 1 { print $1 }'";

interface Completion {
  /** The words that lead to the command, such as "simulate queue". */
  path: string;
  subcommands: Command[];
  flags: string[];
  choices: Array<[flag: string, values: string[]]>;
  takesJobs: boolean;
}

function completionsOf(command: Command, path: string[]): Completion[] {
  const options = command.options.filter((option) => option.long && !option.hidden);
  const own: Completion = {
    path: path.join(" "),
    subcommands: [...command.commands],
    flags: [...options.map((option) => option.long!), "--help"],
    choices: options.flatMap((option) =>
      option.argChoices ? [[option.long!, option.argChoices] as [string, string[]]] : [],
    ),
    takesJobs: path.length === 1 && command.registeredArguments[0]?.name() === "id",
  };
  return [...command.commands.flatMap((child) => completionsOf(child, [...path, child.name()])), own];
}

function bashScript(completions: Completion[]): string {
  const cases = completions.map(({ path, subcommands, flags, choices, takesJobs }) => {
    const names = takesJobs ? `$(${LIST_JOB_IDS})` : subcommands.map((command) => command.name()).join(" ");
    const values = choices.map(([flag, words]) => ` [[ $previous == ${flag} ]] && names="${words.join(" ")}";`);
    return `    ${path ? `"${path} "*` : "*"}) flags="${flags.join(" ")}"; names="${names}";${values.join("")};`;
  });
  return `_fairwarp() {
  local current=\${COMP_WORDS[COMP_CWORD]} previous=\${COMP_WORDS[COMP_CWORD-1]} flags names
  case "\${COMP_WORDS[*]:1:$((COMP_CWORD-1))} " in
    *" -- "*) return ;;
${cases.join("\n")}
  esac
  [[ $current == -* ]] && names=$flags
  COMPREPLY=($(compgen -W "$names" -- "$current"))
}
complete -o default -F _fairwarp fairwarp
`;
}

function fishScript(completions: Completion[]): string {
  const lines = completions.flatMap(({ path, subcommands, flags, choices, takesJobs }) => {
    const condition = path
      ? path
          .split(" ")
          .map((word) => `__fish_seen_subcommand_from ${word}`)
          .join("; and ")
      : "__fish_use_subcommand";
    const complete = `complete -c fairwarp -n '${condition}'`;
    const valuesOf = (flag: string): string[] =>
      choices.filter(([name]) => name === flag).map(([, words]) => ` -x -a '${words.join(" ")}'`);
    return [
      ...subcommands.map((command) => `${complete} -f -a ${command.name()}`),
      ...flags.map((flag) => `${complete} -l ${flag.slice(2)}${valuesOf(flag).join("")}`),
      ...(takesJobs ? [`${complete} -f -a '(__fairwarp_jobs)'`] : []),
    ];
  });
  return `function __fairwarp_jobs\n  ${LIST_JOB_IDS}\nend\n${lines.join("\n")}\n`;
}

export function define(command: Command): void {
  command
    .description("Print a completion script. For bash: source <(fairwarp completions bash)")
    .addArgument(new Argument("<shell>").choices(SHELLS))
    .action((shell: (typeof SHELLS)[number]) => {
      const completions = completionsOf(command.parent!, []);
      const zshPrelude = shell === "zsh" ? "autoload -U +X bashcompinit && bashcompinit\n" : "";
      process.stdout.write(shell === "fish" ? fishScript(completions) : zshPrelude + bashScript(completions));
    });
}
