import { CPU, type PerResource, type ResourceId } from "../model/resources.js";
import type { TrackedJob } from "./job.js";
import { AdaptiveMean } from "./smoothing.js";

/** Some capacity is always shared out, so that the jobs still get weights when outside load fills a resource. */
const MIN_FRACTION_LEFT = 0.05;

/** What is used by everything that is not a job. */
export class OutsideLoad {
  private readonly means: Map<ResourceId, AdaptiveMean> = new Map();
  private totals: PerResource | null = null;

  constructor(readonly capacity: Readonly<PerResource>) {
    for (const resource in capacity) this.means.set(resource, new AdaptiveMean());
  }

  read(totals: Readonly<PerResource>, elapsedSeconds: number): void {
    this.totals ??= { ...totals };
    if (elapsedSeconds === 0) return;
    for (const [resource, mean] of this.means) {
      const before = this.totals[resource] ?? 0;
      const total = Math.max(before, totals[resource] ?? 0);
      mean.follow((total - before) / elapsedSeconds, elapsedSeconds);
      this.totals[resource] = total;
    }
  }

  amountOf(resource: ResourceId): number {
    return Math.min(this.means.get(resource)!.value, this.capacity[resource]!);
  }

  /**
   * What there is to share out. Cores that spin while waiting for a GPU are no job's demand, but are not free either.
   */
  capacityLeft(jobs: readonly TrackedJob[]): PerResource {
    let spin = 0;
    for (const job of jobs) spin += job.usage.spin.value;
    const left: PerResource = {};
    for (const resource in this.capacity) {
      const whole = this.capacity[resource]!;
      const taken = this.amountOf(resource) + (resource === CPU ? spin : 0);
      left[resource] = Math.max(whole - taken, whole * MIN_FRACTION_LEFT);
    }
    return left;
  }
}
