import type { GpuSwap } from "../../model/gpu.js";
import { sumOf } from "../../model/statistics.js";
import type { JobChannel } from "../channel/job-channel.js";
import type { Holding } from "./census.js";

/** `SwapState` in native/channel/layout.h, in the same order. */
const STATES = [
  "unused",
  "resident",
  "leaving",
  "away",
  "wanted",
  "returning",
  "old-driver",
  "managed-memory",
  "shared-memory",
  "collectives",
  "failed",
] as const;
type ProcessState = (typeof STATES)[number];

const OBSTACLES: Partial<Record<ProcessState, string>> = {
  "old-driver": "The driver is older than 570.",
  "managed-memory": "The job has used managed memory.",
  "shared-memory": "The job has shared GPU memory between processes.",
  collectives: "The job has launched collectives, as with NCCL.",
};

/** Several times as long as the largest card takes to empty. */
const LONGEST_LEAVING_MS = 120_000;

/** Follows one job's GPU memory to the host and back. Each of its processes does its own copying. */
export class JobSwap {
  /** Null until there has been an order, when an earlier daemon may have given one. */
  private isToBeAway: boolean | null = null;
  private hasLeft = false;
  private orderedAtMs = 0;
  private failure: string | null = null;
  private holdings: readonly Holding[] = [];
  private movedBytes = 0;

  constructor(private readonly channel: JobChannel) {}

  /** Whether it has left its GPUs, and has not been let back. */
  get isAway(): boolean {
    return this.hasLeft;
  }

  /** Whether some of its memory is on the host or on its way, so that the driver may not list its processes. */
  get isOffCard(): boolean {
    return this.hasProcess("leaving", "away", "wanted", "returning");
  }

  /** What a copy on the host may be adding to the job's resident memory. */
  get copiedBytes(): number {
    return this.isOffCard ? this.movedBytes : 0;
  }

  order(away: boolean): void {
    this.isToBeAway = away;
    this.hasLeft = false;
    this.orderedAtMs = performance.now();
    if (away) this.movedBytes = Math.max(this.heldBytes, this.copiedBytes);
    this.channel.orderSwap(away);
  }

  /** The job can write anything to its channel, so its memory has left only once the driver agrees. */
  follow(holdings: readonly Holding[], allocatedBytes: number): void {
    this.holdings = holdings;
    if (this.isToBeAway === null && this.isOffCard) {
      this.order(!this.hasProcess("returning"));
      this.movedBytes = Math.max(this.movedBytes, allocatedBytes);
    }
    if (!this.isToBeAway || this.hasLeft) return;
    this.hasLeft = this.isAllAway;
    if (!this.hasLeft && performance.now() > this.orderedAtMs + LONGEST_LEAVING_MS)
      this.failure = "Its memory was still on the GPU two minutes after it was told to move.";
    if (!this.hasLeft && this.ownObstacle) this.order(false);
  }

  /** Undefined for a job that has nothing on a GPU or to bring back. `obstacle` is one that only the caller can see. */
  describe(obstacle: string | null): GpuSwap | undefined {
    const bytes = this.copiedBytes;
    if (this.hasLeft) {
      // A process that the job starts meanwhile needs room on the card too.
      return { state: this.isAllAway && !this.hasProcess("wanted") ? "away" : "wanted", bytes, obstacle: null };
    }
    if (this.isToBeAway) return { state: "leaving", bytes: this.movedBytes, obstacle: null };
    if (bytes > 0) return { state: "returning", bytes, obstacle: this.driverError };
    if (this.holdings.length === 0) return undefined;
    const hooked = this.states.filter((state) => state !== "unused").length;
    const hasStranger = this.holdings.some(({ processes }) => processes > hooked);
    const strangers = hasStranger ? "A process of the job uses a GPU where the hook cannot see it." : null;
    return { state: "resident", bytes: this.heldBytes, obstacle: this.ownObstacle ?? obstacle ?? strangers };
  }

  private get heldBytes(): number {
    return sumOf(this.holdings, ({ bytes }) => bytes);
  }

  private get states(): ProcessState[] {
    return this.channel.liveProcesses.map(({ swapState }) => STATES[swapState] ?? "failed");
  }

  private hasProcess(...wanted: ProcessState[]): boolean {
    return this.states.some((state) => wanted.includes(state));
  }

  private get isAllAway(): boolean {
    return this.holdings.length === 0 && this.states.every((state) => ["unused", "away", "wanted"].includes(state));
  }

  private get driverError(): string | null {
    const failed = this.channel.liveProcesses.find(({ swapError }) => swapError !== 0);
    return failed ? `The driver failed to move it, with CUDA error ${failed.swapError}.` : null;
  }

  private get ownObstacle(): string | null {
    if (this.hasProcess("failed")) return this.driverError ?? "The driver failed to move it.";
    return this.failure ?? this.states.map((state) => OBSTACLES[state]).find(Boolean) ?? null;
  }
}
