import type { ControlReport } from "../control/report.js";
import type { JobHost } from "../host/job-host.js";
import { memoryCapacityBytes } from "../host/system.js";
import type { NodeStatus } from "../model/lab.js";
import { CPU } from "../model/resources.js";
import { sumOf } from "../model/statistics.js";
import type { Machine } from "../schedule/snapshot.js";
import type { Database } from "../store/database.js";
import { Documents } from "../store/documents.js";
import type { JobRecord } from "../store/records.js";
import type { Config } from "./config.js";

const SLOTS_PER_CORE = 4;

/** This machine as the queue sees it: its room, its load and whether it takes new jobs. */
export class LocalMachine {
  readonly name: string;
  readonly slots: number;
  readonly memoryBytes: number;
  private readonly properties: Documents<{ reason: string | null } | null>;
  private drain: { reason: string | null } | null;

  constructor(
    config: Config,
    database: Database,
    private readonly host: JobHost,
    private readonly latestReport: () => ControlReport | null,
  ) {
    this.name = config.node;
    this.slots = config.maxRunning ?? Math.ceil(SLOTS_PER_CORE * host.processes.cores);
    this.memoryBytes = config.memoryBytes ?? memoryCapacityBytes();
    this.properties = new Documents(database, "properties");
    this.drain = this.properties.get("drain") ?? null;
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
      cores: this.host.processes.cores,
      memoryBytes: this.memoryBytes,
      cpuLoad: this.loadOn(CPU),
      gpus: this.host.hooks.gpuStatus().map(({ uuid, name, memoryBytes, outsideMemoryBytes, resource }) => ({
        uuid,
        model: name,
        memoryBytes,
        outsideMemoryBytes,
        load: this.loadOn(resource),
      })),
    };
  }

  status(placed: readonly JobRecord[]): Omit<NodeStatus, "queued" | "url" | "group" | "lead" | "advice"> {
    const drainState = placed.length > 0 ? "draining" : "drained";
    return {
      name: this.name,
      state: this.drain ? drainState : "up",
      reason: this.drain?.reason ?? null,
      cores: this.host.processes.cores,
      memoryBytes: this.memoryBytes,
      committedMemoryBytes: sumOf(placed, (job) => job.settings.memoryBytes ?? 0),
      usedMemoryBytes: sumOf(placed, (job) => this.host.usageOf(job.id)?.memoryBytes ?? 0),
      maxRunning: this.slots,
      running: placed.length,
      cpuUtilization: this.loadOn(CPU),
      gpus: this.host.hooks.gpuStatus(),
    };
  }

  private loadOn(resource: string): number {
    const load = this.latestReport()?.resources[resource];
    return load ? Math.min(1, load.used + load.outside) : 0;
  }
}
