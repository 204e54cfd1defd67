import { mkdirSync } from "node:fs";
import type { Command } from "commander";
import { Home } from "../../host/home.js";
import { lockFile } from "../../host/system.js";
import { RefusedError } from "../../model/errors.js";
import { plural } from "../../model/text.js";
import { type BackupSummary, restore } from "../../upkeep/backup.js";
import { formatTime } from "../format.js";
import { printResult } from "../output.js";

function describe({ takenAt, jobs, queued, running }: BackupSummary, home: Home, isDrained: boolean): string {
  const start = isDrained ? "after `fairwarp drain --undo`" : "with the next daemon, even any that have run since then";
  return [
    `Restored ${plural(jobs, "job")} to ${home.path}, as they stood at ${formatTime(takenAt)}.`,
    ...(running > 0 ? [`Now lost, and not run again: ${plural(running, "job")} that had started.`] : []),
    ...(queued > 0 ? [`To start ${start}: ${plural(queued, "queued job")}.`] : []),
    ...(isDrained && queued === 0 ? ["No job starts until `fairwarp drain --undo`."] : []),
  ].join("\n");
}

export function define(command: Command): void {
  command
    .description("Put a backup into a home that has no database yet. FAIRWARP_HOME names the home.")
    .argument("<file>", "a file from `fairwarp backup`")
    .option("--drain", "start no job until `fairwarp drain --undo`, so that the queue can be looked over first")
    .option("--json", "print what was restored as JSON")
    .action((file: string, { drain = false, json }: { drain?: boolean; json?: boolean }) => {
      const home = Home.find();
      mkdirSync(home.path, { recursive: true, mode: 0o700 });
      const unlock = lockFile(home.lock);
      if (!unlock) throw new RefusedError(`A daemon is running in ${home.path}. Restore into a new home.`);
      printResult({ json }, restore(home, file, drain), (summary) => describe(summary, home, drain));
      unlock();
    });
}
