import { readdirSync, rmSync } from "node:fs";
import { rmdir } from "node:fs/promises";
import { join } from "node:path";
import type { Logger } from "pino";
import { removeScratchFolder } from "../host/scratch-folder.js";
import { codeOf } from "../model/errors.js";

/** The folders of runs that are over. They go one at a time, which leaves Node's other background threads free. */
export class SpentFolders {
  private readonly folders: Set<string> = new Set();
  private sweeping: Promise<void> = Promise.resolve();

  constructor(private readonly log: Logger) {}

  add(folder: string): void {
    this.folders.add(folder);
  }

  /** Removes those added so far. What a killed daemon leaves, the next one removes. */
  sweep(): Promise<void> {
    for (const folder of this.folders) this.sweeping = this.sweeping.then(() => this.remove(folder));
    this.folders.clear();
    return this.sweeping;
  }

  private async remove(folder: string): Promise<void> {
    try {
      await removeScratchFolder(folder);
      // Handing each of its few files to a background thread would cost more than removing it. A folder can wait for the disk.
      for (const name of readdirSync(folder)) rmSync(join(folder, name), { recursive: true, force: true });
      await rmdir(folder);
    } catch (error) {
      // The supervisor of a run that was given up may still be writing there.
      if (codeOf(error) === "ENOTEMPTY") this.add(folder);
      else if (codeOf(error) !== "ENOENT") this.log.warn({ err: error }, "cannot remove a run's folder");
    }
  }
}
