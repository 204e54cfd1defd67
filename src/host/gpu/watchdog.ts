import { CONTEXT_HEADROOM_BYTES } from "../../model/gpu.js";
import { GIB } from "../../model/units.js";
import type { HookEvents } from "../hooks.js";
import type { Holding } from "./census.js";

/** Samples in a row that must show a job too far over its cap, after the first, before it is stopped. */
const GRACE_SAMPLES = 5;

/**
 * What each process may hold beyond the cap while no other job goes short. A context with many libraries and CUDA
 * graphs can pass the headroom that admission sets aside, without one allocation over the cap.
 */
const TOLERATED_BYTES = 3 * GIB;

/** Compares what the driver says a job holds with its cap. Only this sees contexts, modules and pool slack. */
export class MemoryWatchdog {
  private warned = false;
  private samplesTooFar = 0;

  constructor(
    private readonly id: string,
    private readonly capBytes: number,
    private readonly events: HookEvents,
  ) {}

  /** `isShort` says whether a GPU has less memory free than its jobs have been promised and not yet taken. */
  check(holdings: readonly Holding[], isShort: (gpu: number) => boolean): void {
    const passes = ({ bytes, processes }: Holding, allowanceBytes: number): boolean =>
      bytes > this.capBytes + processes * allowanceBytes;
    const over = holdings.filter((holding) => passes(holding, CONTEXT_HEADROOM_BYTES));
    const tooFar = over.find((holding) => passes(holding, TOLERATED_BYTES) || isShort(holding.gpu));
    if (over[0] && !this.warned) this.events.overGpuMemory(this.id, over[0].bytes, false);
    this.warned = over.length > 0;
    this.samplesTooFar = tooFar ? this.samplesTooFar + 1 : 0;
    if (tooFar && this.samplesTooFar === 1 + GRACE_SAMPLES) this.events.overGpuMemory(this.id, tooFar.bytes, true);
  }
}
