import { readFile } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import type { Command } from "commander";
import { plural } from "../../model/text.js";
import { Client } from "../client.js";
import { printResult } from "../output.js";

const PATIENCE_MS = 10_000;

interface Stopped {
  pid: number;
  running: number;
  queued: number;
}

export function define(command: Command): void {
  command
    .description("End the daemon. Its jobs run on without limits, and the next daemon takes them over.")
    .option("--cancel", "cancel every job first")
    .option("--json", "print what was left as JSON")
    .action(async (options: { cancel?: boolean; json?: boolean }) => {
      const stopped = await new Client().call<Stopped>("POST", "/stop", { cancel: options.cancel });
      // Waiting lets `stop; serve` work in a script.
      for (
        const startMs = performance.now();
        performance.now() - startMs < PATIENCE_MS && (await isAlive(stopped.pid));
      )
        await sleep(20);
      printResult(options, stopped, ({ running, queued }) =>
        running + queued === 0
          ? "The daemon has stopped."
          : `The daemon has stopped. The next one takes over ${plural(running, "running job")} and ${plural(queued, "queued job")}.`,
      );
    });
}

async function isAlive(pid: number): Promise<boolean> {
  return /^State:\s+[^Z\s]/m.test(await readFile(`/proc/${pid}/status`, "latin1").catch(() => ""));
}
