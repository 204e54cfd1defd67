// The commands that scripts call in loops. They are bundled into one CommonJS file, which Node starts far sooner than
// it does a tree of ES modules. bin/fairwarp.js has the same list.
import type { CommandModule } from "./lazy.js";
import { runProgram } from "./program.js";

const COMMANDS: Record<string, () => Promise<CommandModule>> = {
  run: () => import("./commands/run.js"),
  submit: () => import("./commands/submit.js"),
  ps: () => import("./commands/ps.js"),
  wait: () => import("./commands/wait.js"),
};

void runProgram((name) => COMMANDS[name]!());
