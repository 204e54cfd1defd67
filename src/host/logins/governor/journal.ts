import { existsSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import type { Cgroup } from "../../cpu/own-cgroup.js";
import { bootId } from "../../process/run-files.js";

const VERSION = 1;

/** A cgroup into which a user's processes have been moved. */
export interface HoldingRecord {
  cgroup: Cgroup;
  /** Whether Fairwarp made it, and must remove it. Otherwise it is a scope, which systemd removes once it is empty. */
  isOurs: boolean;
  /** The cgroup that each process was taken from, by pid. */
  origins: Record<number, string>;
  /** Where a process goes that has no origin of its own and no ancestor with one. */
  lastOrigin: string | null;
}

export interface SliceSetting {
  unit: string;
  /** CPUQuota is in percent of a core. */
  property: "CPUWeight" | "CPUQuota";
}

export interface SliceRecord extends SliceSetting {
  /** Its value before, or null if it had none. */
  before: number | null;
  /** Whether the file in which systemd keeps a runtime value was there before. */
  hadDropIn: boolean;
}

/** All that must be undone. Each change is written here before it is made, so that the next governor can undo it. */
export class Journal {
  /** By uid. */
  readonly holdings: Record<number, HoldingRecord> = {};
  /** By unit and property. */
  readonly slices: Record<string, SliceRecord> = {};

  constructor(private readonly path: string) {
    // A power cut can leave the file empty. After any restart of the machine there is nothing to undo.
    const stored = JSON.parse((existsSync(path) && readFileSync(path, "utf8")) || "{}");
    if (stored.version !== VERSION || stored.bootId !== bootId()) return;
    this.holdings = stored.holdings;
    this.slices = stored.slices;
  }

  /** Throws if the disk will not take it. The change must then not be made. */
  save(): void {
    const { holdings, slices } = this;
    if (Object.keys(holdings).length + Object.keys(slices).length === 0) {
      rmSync(this.path, { force: true });
      return;
    }
    const draft = `${this.path}.draft`;
    writeFileSync(draft, JSON.stringify({ version: VERSION, bootId: bootId(), holdings, slices }), { mode: 0o600 });
    renameSync(draft, this.path);
  }
}
