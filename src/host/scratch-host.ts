import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { HookRequest } from "./hooks.js";
import type { JobHost, JobHostEvents } from "./job-host.js";
import { LinuxHost } from "./linux.js";
import type { CpuControlChoice, ProcessLaunch } from "./processes.js";

export interface ScratchLaunch extends Pick<ProcessLaunch, "umask" | "logLimitBytes" | "stdoutPath" | "stderrPath"> {
  command: readonly string[];
  environment: NodeJS.ProcessEnv;
  cwd: string;
}

/** This machine for the caller's own jobs, apart from any daemon, with all its state in a folder that `close` removes. */
export class ScratchHost {
  readonly folder: string = mkdtempSync(join(tmpdir(), "fairwarp-host-"));
  readonly host: JobHost;

  constructor(cpuControl: CpuControlChoice, events: JobHostEvents) {
    try {
      this.host = new LinuxHost({ cpuControl, stateDirectory: this.folder, events });
    } catch (error) {
      rmSync(this.folder, { recursive: true, force: true });
      throw error;
    }
  }

  start(id: string, launch: ScratchLaunch, hooks: Omit<HookRequest, "id" | "runDirectory" | "owner">): void {
    const common = { id, runDirectory: join(this.folder, `run-${id}`), owner: null };
    const logDirectory = this.logDirectoryOf(id);
    for (const folder of [common.runDirectory, logDirectory]) mkdirSync(folder);
    this.host.start(
      {
        ...launch,
        ...common,
        command: launch.command.map((word) => Buffer.from(word)),
        environment: Object.entries(launch.environment).map(([name, value]) => Buffer.from(`${name}=${value}`)),
        cwd: Buffer.from(launch.cwd),
        logDirectory,
        appendOutput: false,
        attached: false,
        memoryLimitBytes: null,
      },
      { ...hooks, ...common },
    );
  }

  logDirectoryOf(id: string): string {
    return join(this.folder, `log-${id}`);
  }

  /** Its jobs should have ended first. */
  close(): void {
    this.host.close();
    rmSync(this.folder, { recursive: true, force: true });
  }
}
