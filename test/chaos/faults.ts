import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { codeOf } from "../../src/model/errors.js";
import { MIB } from "../../src/model/units.js";
import type { Lab } from "../support/lab.js";

const DISK_BYTES = 48 * MIB;

/** The wall clock of a lab's daemons. Give them `environment`. */
export class Clock {
  readonly environment: Record<string, string>;
  private readonly file: string;

  constructor(lab: Lab) {
    this.file = join(lab.root, "clock-shift");
    const preload = new URL("shifted-clock.mjs", import.meta.url);
    this.environment = { NODE_OPTIONS: `--import ${preload}`, CLOCK_SHIFT_FILE: this.file };
    this.shiftTo(0);
  }

  shiftTo(seconds: number): void {
    writeFileSync(`${this.file}.new`, String(Math.round(seconds * 1000)));
    renameSync(`${this.file}.new`, this.file);
  }
}

/** The disk under a lab's home: a small tmpfs where we may mount one, and otherwise a limit on the daemon's files. */
export class Disk {
  readonly isMounted: boolean;
  private readonly filler: string;

  constructor(private readonly lab: Lab) {
    mkdirSync(lab.home);
    this.filler = join(lab.home, "filler");
    const options = `size=${DISK_BYTES},mode=0700`;
    this.isMounted = spawnSync("mount", ["-t", "tmpfs", "-o", options, "tmpfs", lab.home]).status === 0;
  }

  fill(): void {
    try {
      if (this.isMounted) writeFileSync(this.filler, Buffer.alloc(DISK_BYTES), { flag: "a" });
      else this.limitFiles("0");
    } catch (error) {
      if (codeOf(error) !== "ENOSPC") throw error;
    }
  }

  free(): void {
    if (this.isMounted) rmSync(this.filler, { force: true });
    else this.limitFiles("unlimited");
  }

  /** Closes the lab too, as its home cannot be removed while it is a mount. */
  async close(): Promise<void> {
    this.free();
    try {
      await this.lab.stop();
    } finally {
      if (this.isMounted) execFileSync("umount", ["--lazy", this.lab.home]);
      rmSync(this.lab.root, { recursive: true, force: true });
    }
  }

  private limitFiles(bytes: string): void {
    const { daemon } = this.lab;
    if (daemon && daemon.exitCode === null && daemon.signalCode === null) {
      spawnSync("prlimit", [`--pid=${daemon.pid}`, `--fsize=${bytes}:`]);
    }
  }
}
