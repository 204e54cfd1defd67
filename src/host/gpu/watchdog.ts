import { CONTEXT_HEADROOM_BYTES } from "../../model/gpu.js";
import type { HookEvents } from "../hooks.js";
import type { Holding } from "./census.js";

/** Samples in a row that must show a job over its cap, after the warning, before it is stopped. */
const GRACE_SAMPLES = 5;

/** Compares what the driver says a job holds with its cap. Only this sees contexts, modules and pool slack. */
export class MemoryWatchdog {
  private samplesOver = 0;

  constructor(
    private readonly id: string,
    private readonly capBytes: number,
    private readonly events: HookEvents,
  ) {}

  check(holdings: readonly Holding[]): void {
    const over = holdings.find(({ bytes, processes }) => bytes > this.capBytes + processes * CONTEXT_HEADROOM_BYTES);
    this.samplesOver = over ? this.samplesOver + 1 : 0;
    if (over && (this.samplesOver === 1 || this.samplesOver === 1 + GRACE_SAMPLES)) {
      this.events.overGpuMemory(this.id, over.bytes, this.samplesOver > 1);
    }
  }
}
