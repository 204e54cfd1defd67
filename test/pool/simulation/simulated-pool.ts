import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Caller } from "../../../src/accounts/identity.js";
import { type Config, loadConfig } from "../../../src/daemon/config.js";
import type { Services } from "../../../src/daemon/services.js";
import type { JobAction } from "../../../src/jobs/events.js";
import type { Job, JobRequest } from "../../../src/model/job.js";
import { Random } from "../../../src/model/random.js";
import type { PoolClock } from "../../../src/pool/clock.js";
import type { PoolSettings } from "../../../src/pool/settings.js";
import { EtcdStore } from "./etcd-store.js";
import type { TrueRun } from "./host.js";
import { Member, type World } from "./member.js";
import { VirtualTime } from "./virtual-time.js";

export const OPERATOR: Caller = { user: "operator", uid: process.getuid!(), gid: process.getgid!(), admin: true };

export function work(seconds: number, settings: Partial<JobRequest> = {}, exitCode: number = 0): JobRequest {
  return { command: ["work", String(seconds), String(exitCode)], cwd: "/", ...settings };
}

/** Real daemons' leads, owners and stewards, on a simulated etcd, network and clock. A seed replays all of it. */
export class SimulatedPool implements World {
  readonly random: Random;
  readonly time: VirtualTime;
  readonly clock: PoolClock;
  readonly store: EtcdStore;
  readonly members: Map<string, Member> = new Map();
  /** Every run that began, in order. */
  readonly runs: TrueRun[] = [];
  checkStart: (run: TrueRun) => void = () => {};
  private readonly delays: Random;
  /** In memory, since a daemon syncs its database. */
  private readonly folder: string = mkdtempSync("/dev/shm/fairwarp-");
  private readonly outerTemporaryFolder: string = tmpdir();

  private constructor(
    seed: number,
    private readonly config: Config,
  ) {
    // The jobs' scratch folders then go when the pool does.
    process.env.TMPDIR = this.folder;
    this.random = new Random(seed);
    this.delays = this.random.fork();
    this.time = new VirtualTime(this.random.fork());
    this.clock = this.time.clockWhile(() => true);
    this.store = new EtcdStore(this.clock);
  }

  /** Machines m0, m1 and so on, each with 4 cores and 16 GiB, join in that order. The flags are those of `serve`. */
  static async open(seed: number, size: number, flags: Record<string, unknown> = {}): Promise<SimulatedPool> {
    const all = { etcd: "http://127.0.0.1", memory: "16G", ...flags };
    const pool = new SimulatedPool(seed, await loadConfig(all, { path: "/nonexistent/config.yaml", required: false }));
    try {
      while (pool.members.size < size) await pool.add();
      await pool.time.pass(0.5);
      return pool;
    } catch (error) {
      pool.close();
      throw error;
    }
  }

  /** `beforeJoining` can give the machine a past. */
  async add(settings: Partial<PoolSettings> = {}, beforeJoining?: (services: Services) => void): Promise<Member> {
    const node = `m${this.members.size}`;
    const idPrefix = `h${String(this.members.size).padStart(3, "0")}`;
    const member = new Member(
      this,
      Object.assign({ ...this.config, node }, { pool: { ...this.config.pool!, ...settings } }),
      join(this.folder, node),
      idPrefix,
    );
    this.members.set(node, member);
    await this.time.finish(member.boot(beforeJoining));
    return member;
  }

  delayMs(): number {
    return this.delays.chance(0.02) ? this.delays.between(5, 150) : this.delays.between(0.2, 3);
  }

  onStart(run: TrueRun): void {
    this.runs.push(run);
    this.checkStart(run);
  }

  /** The runs of the job's own program. */
  runsOf(id: string): TrueRun[] {
    return this.runs.filter((run) => run.id === id && !run.isPart);
  }

  member(name: string): Member {
    return this.members.get(name)!;
  }

  async submit(at: string, request: JobRequest, caller: Caller = OPERATOR): Promise<string> {
    return (await this.time.finish(this.member(at).services!.lab.submit([request], caller)))[0]!.submission.id;
  }

  /** What `show` says on that machine. */
  async show(at: string, reference: string): Promise<Job[]> {
    const { lab, jobs } = this.member(at).services!;
    const id = await this.time.finish(lab.resolve(reference, OPERATOR));
    return [...(await this.time.finish(lab.describe(jobs.named(id), OPERATOR)))];
  }

  async act(at: string, reference: string, action: JobAction): Promise<Job[]> {
    const { lab, jobs } = this.member(at).services!;
    const id = await this.time.finish(lab.resolve(reference, OPERATOR));
    return [...(await this.time.finish(lab.act(jobs.named(id), OPERATOR, action)))];
  }

  close(): void {
    for (const member of this.members.values()) member.crash();
    this.time.close();
    process.env.TMPDIR = this.outerTemporaryFolder;
    rmSync(this.folder, { recursive: true, force: true });
  }
}
