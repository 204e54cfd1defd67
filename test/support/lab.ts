import { type ChildProcess, type SpawnOptions, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { Client } from "../../src/cli/client.js";
import { Home } from "../../src/host/home.js";
import { DAEMON_NODE_FLAG } from "../../src/host/install.js";
import { type Job, type JobRequest, jobPath } from "../../src/model/job.js";

export const CLI: string = fileURLToPath(new URL("../../bin/fairwarp.js", import.meta.url));

export interface Finished {
  status: number | null;
  stdout: string;
  stderr: string;
}

export interface LabOptions extends SpawnOptions {
  input?: string;
  /** Another copy of the command, for users who cannot read this checkout. */
  cli?: string;
  /** Words to put before the command, such as `nice -n 5`. */
  through?: string[];
}

export async function finish(child: ChildProcess): Promise<Finished> {
  const [stdout, stderr, [status]] = await Promise.all([
    child.stdout!.toArray(),
    child.stderr!.toArray(),
    once(child, "close"),
  ]);
  return { status, stdout: Buffer.concat(stdout).toString(), stderr: Buffer.concat(stderr).toString() };
}

/** Polls until `probe` gives something truthy. */
export async function until<T>(probe: () => T | Promise<T>, timeoutMs: number = 20_000): Promise<NonNullable<T>> {
  for (const startMs = performance.now(); performance.now() - startMs < timeoutMs; await sleep(25)) {
    const value = await probe();
    if (value) return value;
  }
  throw new Error(`Timed out waiting for ${probe}`);
}

/** The kernel's letter for a process, or null once it has gone. */
export function processState(pid: number): string | null {
  try {
    return /^State:\s+([^Z\s])/m.exec(readFileSync(`/proc/${pid}/status`, "latin1"))?.[1] ?? null;
  } catch {
    return null;
  }
}

/** A scratch home and working folder, with the real command and a real daemon in them. */
export class Lab {
  readonly root: string = mkdtempSync(join(tmpdir(), "fairwarp-"));
  readonly home: string = join(this.root, "home");
  readonly work: string = join(this.root, "work");
  readonly api: Client = new Client(new Home(this.home));
  daemon: ChildProcess | null = null;
  url: string = "";
  daemonLog: string = "";
  private served: [flags: string[], options: LabOptions] | null = null;

  constructor() {
    mkdirSync(this.work);
    for (const folder of [this.root, this.work]) chmodSync(folder, 0o1777);
  }

  spawn(args: string[], { input = "", cli = CLI, through = [], env, ...options }: LabOptions = {}): ChildProcess {
    const [program, ...words] = [
      ...through,
      process.execPath,
      ...(args[0] === "serve" ? [DAEMON_NODE_FLAG] : []),
      cli,
      ...args,
    ];
    const child = spawn(program!, words, {
      cwd: this.work,
      env: { ...process.env, FAIRWARP_HOME: this.home, ...env },
      ...options,
    });
    child.stdin!.on("error", () => {}).end(input);
    return child;
  }

  cli(args: string[], options?: LabOptions): Promise<Finished> {
    return finish(this.spawn(args, options));
  }

  /** The output of a command that must succeed. */
  async ok(args: string[], options?: LabOptions): Promise<string> {
    const { status, stdout, stderr } = await this.cli(args, options);
    if (status !== 0) throw new Error(`fairwarp ${args.join(" ")} exited with ${status}: ${stderr}`);
    return stdout.trim();
  }

  async serve(flags: string[] = [], options: LabOptions = {}): Promise<this> {
    this.served = [flags, options];
    this.daemon = this.spawn(["serve", "--port", "0", "--json", ...flags], options);
    this.daemon.stderr!.on("data", (chunk) => {
      this.daemonLog += chunk;
    });
    for await (const line of createInterface(this.daemon.stdout!)) {
      this.url = JSON.parse(line).url;
      return this;
    }
    throw new Error(`The daemon did not start: ${this.daemonLog}`);
  }

  restart(): Promise<this> {
    return this.serve(...this.served!);
  }

  async killDaemon(): Promise<void> {
    this.daemon!.kill("SIGKILL");
    await once(this.daemon!, "exit");
  }

  /** Submits a shell line through the API, which is quicker than starting the command. */
  async submit(line: string, settings: Partial<JobRequest> = {}): Promise<string> {
    const request = {
      command: ["sh", "-c", line],
      cwd: this.work,
      environment: { PATH: process.env.PATH },
      ...settings,
    };
    const [job] = await this.api.call<Job[]>("POST", "/jobs", { jobs: [request] });
    return job!.arrayId ?? job!.id;
  }

  job(id: string): Promise<Job> {
    return this.api.get(jobPath(id));
  }

  async ended(id: string): Promise<Job> {
    return (await this.api.get<Job[]>(jobPath(id, "wait")))[0]!;
  }

  /** Waits for a state, and for a running job until its program has been executed. */
  reaches(id: string, state: Job["state"]): Promise<Job> {
    return until(async () => {
      const job = await this.job(id);
      return job.state === state && (state !== "running" || job.pid !== null) ? job : null;
    });
  }

  write(name: string, text: string): string {
    writeFileSync(join(this.work, name), text);
    return name;
  }

  /** A file of the working folder, or "" while there is none. */
  read(name: string): string {
    try {
      return readFileSync(join(this.work, name), "utf8");
    } catch {
      return "";
    }
  }

  /** Cancels every job and ends the daemon. */
  async stop(): Promise<void> {
    const stop = (): Promise<{ pid: number }> => this.api.call("POST", "/stop", { cancel: true });
    // A daemon that was killed is brought back, as only it can end its jobs and remove their cgroups.
    const stopped = await stop().catch(() => this.served && this.restart().then(stop));
    if (stopped) await until(() => processState(stopped.pid) === null);
  }

  async close(): Promise<void> {
    await this.stop();
    rmSync(this.root, { recursive: true, force: true });
  }
}
