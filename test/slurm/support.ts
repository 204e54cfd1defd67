import { spawn } from "node:child_process";
import { join } from "node:path";
import { type Finished, finish, Lab } from "../support/lab.js";

/** A real daemon, with Slurm's commands installed at the front of PATH. */
export class SlurmLab extends Lab {
  readonly commands: string = join(this.root, "bin");
  readonly env: NodeJS.ProcessEnv = {
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(SLURM|SBATCH|FAIRWARP_JOB)/.test(name))),
    PATH: `${this.commands}:${process.env.PATH}`,
    FAIRWARP_HOME: this.home,
  };

  async open(flags: string[] = []): Promise<this> {
    await Promise.all([this.serve(flags), this.ok(["slurm", "install", this.commands])]);
    return this;
  }

  shell(line: string, env: NodeJS.ProcessEnv = {}): Promise<Finished> {
    const how = { cwd: this.work, env: { ...this.env, ...env } };
    return finish(spawn("bash", ["-c", line], { ...how, stdio: ["ignore", "pipe", "pipe"] }));
  }

  /** The output of a shell line that must succeed. */
  async output(line: string, env?: NodeJS.ProcessEnv): Promise<string> {
    const { status, stdout, stderr } = await this.shell(line, env);
    if (status !== 0) throw new Error(`${line} exited with ${status}: ${stdout}${stderr}`);
    return stdout.trim();
  }

  /** Submits a bash script, and gives its number. */
  sbatch(flags: string, ...lines: string[]): Promise<string> {
    const name = this.write(`${crypto.randomUUID()}.sh`, ["#!/bin/bash", ...lines, ""].join("\n"));
    return this.output(`sbatch --parsable ${flags} ${name}`);
  }
}
