import { rm } from "node:fs/promises";
import type { Logger } from "pino";
import { removeScratchFolder } from "../host/scratch-folder.js";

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
      // The supervisor of a run that was given up may still be writing there.
      await rm(folder, { recursive: true, force: true, maxRetries: 4 });
    } catch (error) {
      this.log.warn({ err: error }, "cannot remove a run's folder");
    }
  }
}
