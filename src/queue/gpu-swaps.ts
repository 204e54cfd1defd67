import type { Executor } from "../executor/executor.js";
import type { PlacedRecord } from "../jobs/record.js";
import type { GpuSwap } from "../model/gpu.js";
import { sumOf } from "../model/statistics.js";
import { formatSize } from "../model/units.js";
import type { QueuePlan } from "../schedule/plan.js";
import type { QueueSettings } from "../schedule/settings.js";
import type { PlacedJob } from "../schedule/snapshot.js";
import type { JobTable } from "./job-table.js";
import type { IdleRule } from "./rule-watch.js";

export interface GpuSwapParts {
  config: IdleRule & { queue: QueueSettings };
  executor: Executor;
  jobs: JobTable;
}

interface SwapOrder {
  away: boolean;
  atMs: number;
  /** The executor's reports do not show it yet. */
  isPending: boolean;
}

/** Tells the planner whose GPU memory can be moved to the host, and carries out its orders. */
export class GpuSwaps {
  private readonly orders: Map<string, SwapOrder> = new Map();
  private states: string = "";

  /** `onChange` is called when some job's memory has moved or is wanted back. */
  constructor(
    private readonly parts: GpuSwapParts,
    onChange: () => void,
  ) {
    parts.executor.on("ended", (id) => this.orders.delete(id));
    parts.executor.on("report", ({ gpuDetails }) => {
      for (const [id, order] of this.orders) {
        const swap = gpuDetails.get(id)?.swap;
        const isAway = swap !== undefined && swap.state !== "resident" && swap.state !== "returning";
        if (!swap || isAway === order.away || swap.obstacle) order.isPending = false;
      }
      const moving = [...gpuDetails].filter(([, { swap }]) => swap && swap.state !== "resident");
      const states = moving.map(([id, { swap }]) => `${id} ${swap!.state}`).join();
      if (states !== this.states) onChange();
      this.states = states;
    });
  }

  /** Where the job's GPU memory is. With swapping off, only memory that left earlier is of interest. */
  swapOf(job: PlacedRecord): GpuSwap | undefined {
    const swap = this.parts.executor.latest?.gpuDetails.get(job.id)?.swap;
    if (!swap) return undefined;
    const order = this.orders.get(job.id);
    if (order?.isPending) return { ...swap, state: order.away ? "leaving" : "returning" };
    if (swap.state !== "resident") return swap;
    return this.parts.config.gpuSwap ? { ...swap, obstacle: swap.obstacle ?? this.obstacleOf(job, swap) } : undefined;
  }

  /** Marks the jobs whose memory has moved, and as many that could move as the host has memory for. */
  forPlanner(placed: readonly PlacedJob[], hostMemoryBytes: number): PlacedJob[] {
    const marked = placed.map((job) => this.marked(job));
    const isOnCard = ({ gpuSwap }: PlacedJob): boolean => gpuSwap?.state === "busy" || gpuSwap?.state === "idle";
    const takenBytes = (job: PlacedJob): number =>
      job.needs.memoryBytes + (isOnCard(job) ? 0 : (job.gpuSwap?.hostBytes ?? 0));
    let freeBytes = hostMemoryBytes - sumOf(marked, takenBytes);
    const isWorking = (job: PlacedJob): number => Number(job.state === "running" && job.gpuSwap!.state === "busy");
    for (const job of marked.filter(isOnCard).sort((a, b) => isWorking(a) - isWorking(b))) {
      if (job.gpuSwap!.hostBytes <= Math.max(0, freeBytes)) freeBytes -= job.gpuSwap!.hostBytes;
      else job.gpuSwap = undefined;
    }
    return marked;
  }

  /** Call it after the plan's preemptions. */
  apply({ swapOuts, resumes }: QueuePlan): void {
    for (const id of swapOuts) this.order(id, true);
    for (const id of resumes) {
      const job = this.parts.jobs.placed.get(id);
      if (job && (this.swapOf(job)?.state ?? "resident") !== "resident") this.order(id, false);
    }
  }

  private order(id: string, away: boolean): void {
    const { executor, jobs } = this.parts;
    const job = jobs.placed.get(id);
    if (!job || job.phase.kind === "ending") return;
    const size = formatSize(this.swapOf(job)?.bytes ?? 0);
    if (away) executor.note(id, `Moving its ${size} of GPU memory to the host, since another job needs the room.`);
    executor.setGpuSwapped(id, away);
    this.orders.set(id, { away, atMs: Date.now(), isPending: true });
  }

  private obstacleOf({ id, settings }: PlacedRecord, { bytes }: GpuSwap): string | null {
    if (settings.reservation !== null) return "The job is in a reservation.";
    if ((settings.nodes ?? 1) > 1) return "The job runs on several machines.";
    const usedBytes = this.parts.executor.latest!.usage.get(id)?.memoryBytes ?? 0;
    return usedBytes + bytes > (settings.memoryBytes ?? Infinity) ? "A copy would take the job past its --mem." : null;
  }

  private marked(job: PlacedJob): PlacedJob {
    const { config, jobs } = this.parts;
    const record = jobs.placed.get(job.id)!;
    const swap = this.swapOf(record);
    if (!swap) return job;
    const { settings, phase } = record;
    const { state, bytes, obstacle } = swap;
    // A job with no cap needs as much room to come back as it had, whatever the driver says of it meanwhile.
    const isMeasured = settings.gpuMemoryBytes === null && !settings.exclusive;
    const needs = isMeasured ? { ...job.needs, gpuMemoryBytes: bytes / Math.max(1, job.gpuUuids.length) } : job.needs;
    if (state === "returning" || obstacle) return { ...job, needs };
    // A job that has just come back may use too little to count as busy, and must still get its work done.
    const hasJustReturned = Date.now() < (this.orders.get(job.id)?.atMs ?? 0) + 1000 * config.queue.thrashGuardSeconds;
    const isIdle = config.idleAction === "swap" && phase.run.idleSinceMs !== undefined && !hasJustReturned;
    const hostBytes = settings.memoryBytes === null ? bytes : 0;
    return {
      ...job,
      needs,
      gpuSwap: { state: state !== "resident" ? state : isIdle ? "idle" : "busy", bytes, hostBytes },
    };
  }
}
