import { totalmem } from "node:os";
import type { OutsideAccounts } from "../accounts/outside.js";
import type { Executor } from "../executor/executor.js";
import { packageVersion } from "../host/install.js";
import { memoryCapacityBytes } from "../host/system.js";
import { describeObstacle } from "../jobs/reasons.js";
import { isLogin } from "../jobs/record.js";
import type { GpuStatus } from "../model/gpu.js";
import type { DaemonStatus, NodeStatus, SiteRules } from "../model/lab.js";
import { accountOfProject } from "../model/project.js";
import { CPU } from "../model/resources.js";
import { sumOf } from "../model/statistics.js";
import { MIB } from "../model/units.js";
import type { Gpu, Machine } from "../schedule/snapshot.js";
import type { Database } from "../store/database.js";
import { Documents } from "../store/documents.js";
import type { JobTable } from "./job-table.js";
import type { Obstacles } from "./obstacles.js";

const INSTALLED_MEMORY_BYTES = totalmem();

const SLOTS_PER_CORE = 4;
/** Memory held outside jobs counts in whole steps, so that an idle shell keeps no job waiting. */
const MEMORY_STEP_BYTES = 256 * MIB;

function inWholeSteps(bytes: number): number {
  return Math.max(0, Math.floor(bytes / MEMORY_STEP_BYTES)) * MEMORY_STEP_BYTES;
}

export interface MachineParts {
  config: SiteRules & { node: string; multiUser: boolean; maxRunning: number | null; memoryBytes: number | null };
  database: Database;
  executor: Executor;
  jobs: JobTable;
  obstacles: Obstacles;
  outside: OutsideAccounts;
}

/** This machine as the queue sees it: its room, its load and whether it takes new jobs. */
export class LocalMachine {
  readonly name: string;
  private readonly installedMemoryBytes: number = memoryCapacityBytes();
  readonly startedAtMs: number = Date.now();
  /** The monitor's address, once it listens. */
  url: string = "";
  private readonly properties: Documents<{ reason: string | null } | null>;
  private drain: { reason: string | null } | null;

  constructor(private readonly parts: MachineParts) {
    const { config, database } = parts;
    this.name = config.node;
    this.properties = new Documents(database, "properties");
    this.drain = this.properties.get("drain") ?? null;
  }

  get slots(): number {
    return this.parts.config.maxRunning ?? Math.ceil(SLOTS_PER_CORE * this.parts.executor.facts.cores);
  }

  get memoryBytes(): number {
    return this.parts.config.memoryBytes ?? this.installedMemoryBytes;
  }

  /** Stored, so that the reboot which it was drained for does not start the queue. */
  setDraining(draining: boolean, reason: string | null): void {
    const drain = draining ? { reason } : null;
    this.properties.set("drain", drain);
    this.drain = drain;
  }

  forPlanner(): Machine {
    return {
      name: this.name,
      draining: this.drain !== null,
      slots: this.slots,
      cores: this.parts.executor.facts.cores,
      memoryBytes: this.memoryBytes,
      // What is not given out to jobs, as with --memory, is the first that outside work takes.
      outsideMemoryBytes: inWholeSteps(
        this.parts.outside.memoryBytes - Math.max(0, INSTALLED_MEMORY_BYTES - this.memoryBytes),
      ),
      logins: this.heldByLogins(),
      cpuLoad: this.loadOn(CPU),
      gpus: this.parts.executor.latest!.gpus.map((gpu) => this.gpuForPlanner(gpu)),
    };
  }

  private gpuForPlanner(gpu: GpuStatus): Gpu {
    const { uuid, name, memoryBytes, outsideMemoryBytes, overrunMemoryBytes = 0, exclusiveMode } = gpu;
    return {
      uuid,
      model: name,
      memoryBytes,
      outsideMemoryBytes: exclusiveMode === "taken" ? memoryBytes : outsideMemoryBytes + overrunMemoryBytes,
      ...(exclusiveMode ? { exclusiveMode: true } : {}),
      load: this.loadOn(gpu.resource),
    };
  }

  status(): NodeStatus {
    const { jobs, executor } = this.parts;
    const placed = jobs.admitted;
    const drainState = placed.length > 0 ? "draining" : "drained";
    return {
      name: this.name,
      state: this.drain ? drainState : "up",
      reason: this.drain?.reason ?? this.problem,
      cores: this.parts.executor.facts.cores,
      memoryBytes: this.memoryBytes,
      committedMemoryBytes: sumOf(placed, (job) => job.settings.memoryBytes ?? 0),
      usedMemoryBytes: sumOf(placed, (job) => executor.latest!.usage.get(job.id)?.memoryBytes ?? 0),
      outsideMemoryBytes: this.parts.outside.memoryBytes,
      outside: this.parts.outside.programs,
      inLogins: this.parts.outside.programsInLogins,
      maxRunning: this.slots,
      running: placed.length,
      queued: sumOf(jobs.users, (user) => jobs.queuedCountOf(user)),
      cpuUtilization: this.loadOn(CPU),
      gpus: this.parts.executor.latest!.gpus,
      url: this.url,
      group: null,
      lead: false,
      advice: null,
    };
  }

  daemonStatus(): DaemonStatus {
    const { facts, policy } = this.parts.executor;
    const { defaultTimeSeconds, maxTimeSeconds, defaultMemoryBytes } = this.parts.config;
    return {
      version: packageVersion(),
      node: this.name,
      pid: process.pid,
      url: this.url,
      startedAt: new Date(this.startedAtMs).toISOString(),
      multiUser: this.parts.config.multiUser,
      simulated: facts.simulated,
      policy,
      policies: facts.policyNames,
      cpuControl: facts.mechanism,
      cpuControlReason: facts.mechanismReason,
      gpuProblem: facts.gpuProblem,
      problem: this.problem,
      rules: { defaultTimeSeconds, maxTimeSeconds, defaultMemoryBytes },
    };
  }

  private heldByLogins(): NonNullable<Machine["logins"]> {
    const { jobs, executor } = this.parts;
    const { usage, loginGpus } = executor.latest!;
    return [...jobs.placed.values()]
      .filter(isLogin)
      .map(({ id, settings: { project }, submission: { user } }) => ({
        user,
        ...(project !== null && { projectAccount: accountOfProject(project) }),
        gpus: loginGpus.get(id) ?? 0,
        memoryBytes: inWholeSteps(usage.get(id)?.memoryBytes ?? 0),
      }))
      .filter(({ gpus, memoryBytes }) => gpus + memoryBytes > 0);
  }

  private get problem(): string | null {
    const { current } = this.parts.obstacles;
    return current && describeObstacle(current);
  }

  private loadOn(resource: string): number {
    const load = this.parts.executor.latest!.control.resources[resource];
    return load ? Math.min(1, load.used + load.outside) : 0;
  }
}
