// What the checks in this folder share. They run as root in the guest that scripts/check-kernel.sh boots, and create
// users and start units there, so never run them elsewhere.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { release } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Client } from "../../src/cli/client.js";
import { messageOf } from "../../src/model/errors.js";
import { type Job, type JobRequest, jobPath } from "../../src/model/job.js";
import type { DaemonStatus } from "../../src/model/lab.js";
import { until } from "../support/lab.js";

/** Emulation is tens of times slower than the machine. */
const PATIENCE_MS = 180_000;
const MEASURE_MS = 8000;
/** A loop of instructions that do nothing, which is far quicker to emulate than a shell's. */
export const SPIN = "spin";
export const spinners = (count: number): string => `${`${SPIN} & `.repeat(count)}wait`;

export const read = (...path: string[]): string => readFileSync(join(...path), "latin1").trim();
export const run = (program: string, ...args: string[]): string =>
  execFileSync(program, args, { encoding: "utf8", stdio: ["ignore", "pipe", "pipe"] }).trim();
export const eventually = <T>(probe: () => T | Promise<T>): Promise<NonNullable<T>> =>
  until(async () => (await probe()) || (await sleep(250, null)), PATIENCE_MS);
export const groupOf = (pid: number): string => `/sys/fs/cgroup${read(`/proc/${pid}/cgroup`).slice("0::".length)}`;
export const jobGroups = (): string => run("find", "/sys/fs/cgroup", "-regex", ".*/\\(fairwarp\\|job\\)-[0-9a-f]+");
/** Through PAM, so that the line runs in a login's scope. */
export const asUser = (user: string, line: string): string =>
  run("systemd-run", "--quiet", "--pipe", "--wait", `--uid=${user}`, "-p", "PAMName=login", "sh", "-lc", `cd; ${line}`);

const requestFor = (line: string) => ({
  command: ["sh", "-c", line],
  cwd: "/tmp",
  environment: { PATH: "/usr/bin:/bin" },
});

export interface Started {
  id: string;
  pid: number;
  group: string;
}

export class Daemon extends Client {
  /** With curl, since the command takes a minute to start under emulation. */
  startAs(user: string, line: string): Promise<Started> {
    const body = JSON.stringify({ jobs: [requestFor(line)] });
    const curl = ["curl", "-sf", "--unix-socket", this.home.socket, "--json", body, "http://localhost/api/v1/jobs"];
    return this.started(
      JSON.parse(run("setpriv", `--reuid=${user}`, `--regid=${user}`, "--init-groups", ...curl))[0].id,
    );
  }

  ready(): Promise<DaemonStatus> {
    return eventually(() => this.get<DaemonStatus>("/status").catch(() => null));
  }

  async submit(line: string, settings: Partial<JobRequest> = {}): Promise<string> {
    const request = { ...requestFor(line), ...settings };
    return (await this.call<Job[]>("POST", "/jobs", { jobs: [request] }))[0]!.id;
  }

  async started(id: string): Promise<Started> {
    const pid = await eventually(async () => (await this.get<Job>(jobPath(id))).pid);
    return { id, pid, group: groupOf(pid) };
  }

  async start(line: string, settings?: Partial<JobRequest>): Promise<Started> {
    return this.started(await this.submit(line, settings));
  }

  async ended(id: string): Promise<Job> {
    return (await this.get<Job[]>(jobPath(id, "wait")))[0]!;
  }

  async cancel(...jobs: Started[]): Promise<void> {
    for (const { id, group } of jobs) {
      await this.call("POST", jobPath(id, "cancel"), {});
      assert.equal((await this.ended(id)).state, "cancelled");
      assert(!existsSync(group), `${group} is left`);
    }
  }
}

export function coresUsed(...jobs: Array<Pick<Started, "group">>): Promise<number[]> {
  return coresUsedOver(MEASURE_MS, jobs);
}

/** By the kernel's own accounts, once the controls have settled. */
export async function coresUsedOver(spanMs: number, jobs: Array<Pick<Started, "group">>): Promise<number[]> {
  const usedMs = (): number[] => jobs.map(({ group }) => Number(/\d+/.exec(read(group, "cpu.stat"))![0]) / 1000);
  await sleep(MEASURE_MS / 2);
  const [before, fromMs] = [usedMs(), performance.now()];
  await sleep(spanMs);
  return usedMs().map((ms, at) => (ms - before[at]!) / (performance.now() - fromMs));
}

export function near(what: string, value: number, due: number, tolerance: number): void {
  console.log(`     ${what}: ${value.toFixed(3)}, due ${due}`);
  assert(Math.abs(value - due) <= tolerance, `${what} is off by more than ${tolerance}`);
}

export async function check(name: string, body: () => Promise<void>): Promise<void> {
  try {
    await body();
    console.log(`ok   ${name}`);
  } catch (error) {
    console.log(`FAIL ${name}: ${messageOf(error)}\n${run("journalctl", "--lines=12", "--output=cat")}`);
    process.exitCode = 1;
  }
}

assert(read("/proc/cmdline").includes("systemd.unit=check.service"), "Run this through scripts/check-kernel.sh.");
console.log(`Linux ${release()}, ${run("systemctl", "--version").split("\n")[0]}`);
