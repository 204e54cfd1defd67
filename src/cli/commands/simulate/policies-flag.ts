import { InvalidArgumentError } from "commander";
import { isPolicyModule } from "../../../sim/policy-module.js";
import { type FlagParser, listFlag } from "../../flags.js";

/** Built-in names, "all" for every one of them, and paths of policy modules, separated by commas. */
export function policiesFlag(names: readonly string[]): FlagParser<string[]> {
  return (text) => {
    const chosen = listFlag(text).flatMap((item) => {
      if (isPolicyModule(item)) return item;
      return item.toLowerCase() === "all" ? names : item.toLowerCase();
    });
    if (chosen.length > 0 && chosen.every((item) => names.includes(item) || isPolicyModule(item)))
      return [...new Set(chosen)];
    throw new InvalidArgumentError(`Choose from ${names.join(", ")}, or all, or give the path of a policy module.`);
  };
}
