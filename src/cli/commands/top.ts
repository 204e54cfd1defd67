import { emitKeypressEvents, type Key } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { type Command, Option } from "commander";
import { NoDaemonError } from "../../model/errors.js";
import type { Overview } from "../../model/overview.js";
import { Client } from "../client.js";
import { durationFlag } from "../flags.js";
import { printResult } from "../output.js";
import { type Screen, topLines } from "../top-screen.js";

const ENTER_SCREEN = "\x1b[?1049h\x1b[?25l";
const LEAVE_SCREEN = "\x1b[?25h\x1b[?1049l";
const PIPE_WIDTH = 120;
/** The daemon takes a sample no more often. */
const SHORTEST_INTERVAL_SECONDS = 1;

interface Options {
  by: Screen["by"];
  interval?: number;
  once?: boolean;
  json?: boolean;
}

export function define(command: Command): void {
  command
    .description("Watch who gets what, live. u and j stack the bars by user or by job, and q quits.")
    .addOption(new Option("--by <what>", "what the bars are stacked by").choices(["user", "job"]).default("user"))
    .option("--interval <duration>", "time between updates (default: 1s)", durationFlag(1))
    .option("--once", "print one overview and exit, as it does into a pipe")
    .option("--json", "print one overview as JSON")
    .action(async (options: Options) => {
      const client = new Client();
      const overview = await client.get<Overview>("/overview");
      if (process.stdout.isTTY && !options.once && !options.json) return watch(client, overview, options);
      const screen = {
        by: options.by,
        width: process.stdout.columns || PIPE_WIDTH,
        height: Infinity,
        hasColour: false,
      };
      printResult(options, overview, () => topLines(overview, screen).join("\n"));
    });
}

async function watch(client: Client, first: Overview, { by, interval = 0 }: Options): Promise<void> {
  const { stdin, stdout } = process;
  let [overview, isLost] = [first, false];
  const draw = (): void => {
    const screen = {
      by,
      width: stdout.columns || 80,
      height: (stdout.rows || 24) - 1,
      hasColour: stdout.hasColors(256),
    };
    const footer = isLost
      ? "DISCONNECTED: this is the last that was heard. Trying again…"
      : "u by user · j by job · q quit";
    const lines = [...topLines(overview, screen), footer.slice(0, screen.width)];
    stdout.write(`\x1b[H${lines.map((line) => `\x1b[2K${line}`).join("\r\n")}\x1b[J`);
  };

  process.on("exit", () => stdout.write(LEAVE_SCREEN));
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit());
  stdout.write(ENTER_SCREEN);
  stdout.on("resize", draw);
  if (stdin.isTTY) {
    emitKeypressEvents(stdin);
    stdin.setRawMode(true).on("keypress", (_text, { name, ctrl }: Key) => {
      if (name === "q" || (ctrl && (name === "c" || name === "d"))) process.exit();
      by = name === "u" ? "user" : name === "j" ? "job" : by;
      draw();
    });
  }
  try {
    for (;;) {
      draw();
      await sleep(1000 * Math.max(SHORTEST_INTERVAL_SECONDS, interval));
      const next = await client.get<Overview>("/overview").catch((error: unknown) => {
        if (!(error instanceof NoDaemonError)) throw error;
      });
      [overview, isLost] = [next ?? overview, !next];
    }
  } finally {
    // The error that ended the loop is printed after this, and must be on the screen that stays.
    stdout.write(LEAVE_SCREEN);
    stdin.pause();
  }
}
