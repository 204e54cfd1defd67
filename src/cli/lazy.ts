import type { Command } from "commander";
import { sentence } from "../model/text.js";

/** What each file in commands/ exports: it adds its arguments, flags and action. */
export interface CommandModule {
  define(command: Command): void | Promise<void>;
}

/** Lists subcommands under their headings, but loads only the one asked for: the daemon's libraries take 350 ms. */
export async function addLazyCommands(
  parent: Command,
  summariesByHeading: Record<string, Record<string, string>>,
  load: (name: string) => Promise<CommandModule>,
): Promise<void> {
  const words = process.argv.slice(2).filter((word) => word !== "help");
  let depth = 0;
  for (let above = parent.parent; above; above = above.parent) depth++;
  // Completions describe every command, so they need them all.
  const loadsAll = words[0] === "completions";
  // The others are listed only for the parent's help, and for a guess at a mistyped name.
  const isKnown = Object.values(summariesByHeading).some((summaries) => Object.hasOwn(summaries, words[depth] ?? ""));

  for (const [heading, summaries] of Object.entries(summariesByHeading)) {
    for (const [name, summary] of Object.entries(summaries)) {
      if (isKnown && !loadsAll && name !== words[depth]) continue;
      const command = parent.command(name).summary(summary).helpGroup(heading);
      command.description(sentence(summary));
      if (loadsAll || name === words[depth]) await (await load(name)).define(command);
    }
  }
}
