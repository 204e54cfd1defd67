import { Argument, type Command } from "commander";
import { POLICY_NAMES } from "../../control/policies.js";
import { PREEMPT_MODES } from "../../model/job.js";

const SHELLS = ["bash", "zsh", "fish"] as const;
/** These are asked of ended jobs too. */
const LOOKING_BACK = ["logs", "show", "why", "wait"];
/** Flags that commander has no list for, since they take more than these words or in any letter case. */
const SUGGESTIONS: Record<string, readonly string[]> = { "--preempt": PREEMPT_MODES, "--policy": POLICY_NAMES };

interface Completion {
  /** The words that lead to the command, such as "simulate queue". */
  path: string;
  /** The names of its subcommands, or the values of its argument. */
  words: readonly string[];
  flags: string[];
  choices: Array<[flag: string, values: readonly string[]]>;
  /** A shell line that prints the ids that it may be given. */
  listJobs: string | null;
}

function jobLister(name: string): string {
  const flags = LOOKING_BACK.includes(name) ? " --all --limit 50" : "";
  return `fairwarp ps${flags} 2>/dev/null | tail -n +2 | cut -d" " -f1`;
}

function completionsOf(command: Command, path: string[]): Completion[] {
  const options = command.options.filter((option) => option.long && !option.hidden);
  const [argument] = command.registeredArguments;
  const own: Completion = {
    path: path.join(" "),
    words:
      path.join() === "policy" ? POLICY_NAMES : (argument?.argChoices ?? command.commands.map((child) => child.name())),
    flags: [...options.map((option) => option.long!), "--help"],
    choices: options.flatMap(({ long, argChoices }): Completion["choices"] => {
      const values = argChoices ?? (path.length === 1 ? SUGGESTIONS[long!] : undefined);
      return values ? [[long!, values]] : [];
    }),
    listJobs: path.length === 1 && argument?.name() === "id" ? jobLister(command.name()) : null,
  };
  return [...command.commands.flatMap((child) => completionsOf(child, [...path, child.name()])), own];
}

function bashScript(completions: Completion[]): string {
  const cases = completions.map(({ path, words, flags, choices, listJobs }) => {
    const names = listJobs ? `last $(${listJobs})` : words.join(" ");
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
  const lines = completions.flatMap(({ path, words, flags, choices, listJobs }) => {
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
      ...words.map((word) => `${complete} -f -a ${word}`),
      ...flags.map((flag) => `${complete} -l ${flag.slice(2)}${valuesOf(flag).join("")}`),
      ...(listJobs ? [`${complete} -f -a 'last (${listJobs})'`] : []),
    ];
  });
  return `${lines.join("\n")}\n`;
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
