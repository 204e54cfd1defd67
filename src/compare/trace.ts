/** What one workload has consumed and finished, as running totals at each of a trace's times. */
export interface WorkloadTrace {
  units: number[];
  /** Without spinning, which is in `spinSeconds`. */
  cpuSeconds: number[];
  gpuSeconds: number[];
  spinSeconds: number[];
}

export type Totals = Record<keyof WorkloadTrace, number>;

/** The record of one run, simulated or live. Its workloads are in the scenario's order. */
export class Trace {
  readonly times: number[] = [0];
  readonly workloads: WorkloadTrace[];

  constructor(workloadCount: number) {
    this.workloads = Array.from({ length: workloadCount }, () => {
      return { units: [0], cpuSeconds: [0], gpuSeconds: [0], spinSeconds: [0] };
    });
  }

  /** A workload that has no totals, since it has not started or has stopped, keeps those that it had. */
  record(atSeconds: number, totalsOf: (index: number) => Readonly<Totals> | undefined): void {
    this.times.push(atSeconds);
    for (const [index, { units, cpuSeconds, gpuSeconds, spinSeconds }] of this.workloads.entries()) {
      const totals = totalsOf(index);
      units.push(totals?.units ?? units.at(-1)!);
      cpuSeconds.push(totals?.cpuSeconds ?? cpuSeconds.at(-1)!);
      gpuSeconds.push(totals?.gpuSeconds ?? gpuSeconds.at(-1)!);
      spinSeconds.push(totals?.spinSeconds ?? spinSeconds.at(-1)!);
    }
  }

  /** How fast one of a workload's totals grew between two moments. */
  rateOf(index: number, total: keyof WorkloadTrace, fromSeconds: number, toSeconds: number): number {
    const totals = this.workloads[index]![total];
    return (this.totalAt(totals, toSeconds) - this.totalAt(totals, fromSeconds)) / (toSeconds - fromSeconds);
  }

  /**
   * A quantile of the time that a unit took. A trace has only totals, so the units of one step count as equal, and a
   * step in which none finished adds its time to the next.
   */
  unitSecondsAt(index: number, fraction: number, fromSeconds: number, toSeconds: number): number {
    const totals = this.workloads[index]!.units;
    const steps: Array<{ units: number; unitSeconds: number }> = [];
    let since = fromSeconds;
    for (const time of this.times) {
      if (time <= fromSeconds || time > toSeconds) continue;
      const units = this.totalAt(totals, time) - this.totalAt(totals, since);
      if (units <= 0) continue;
      steps.push({ units, unitSeconds: (time - since) / units });
      since = time;
    }
    steps.sort((first, second) => second.unitSeconds - first.unitSeconds);
    let slower = (1 - fraction) * (this.totalAt(totals, since) - this.totalAt(totals, fromSeconds));
    for (const { units, unitSeconds } of steps) {
      slower -= units;
      if (slower < 0) return unitSeconds;
    }
    return Infinity;
  }

  dominantShareOf(index: number, cores: number, fromSeconds: number, toSeconds: number): number {
    const cpuShare = this.rateOf(index, "cpuSeconds", fromSeconds, toSeconds) / cores;
    return Math.max(cpuShare, this.rateOf(index, "gpuSeconds", fromSeconds, toSeconds));
  }

  private totalAt(totals: readonly number[], atSeconds: number): number {
    const { times } = this;
    let [low, high] = [0, times.length - 1];
    if (atSeconds >= times[high]!) return totals[high]!;
    while (high - low > 1) {
      const middle = (low + high) >> 1;
      if (times[middle]! <= atSeconds) low = middle;
      else high = middle;
    }
    return totals[low]! + ((totals[high]! - totals[low]!) * (atSeconds - times[low]!)) / (times[high]! - times[low]!);
  }
}
