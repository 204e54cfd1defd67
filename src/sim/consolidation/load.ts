import { Random } from "../../model/random.js";

/** The time from one sample to the next, and from one round of decisions to the next. */
export const PERIOD_SECONDS: number = 300;

/** The CPU use of every VM, as fractions of its rating. It is read once, in order, so it need not be held whole. */
export interface Load {
  readonly vmCount: number;
  readonly sampleCount: number;
  nextSample(into: Float64Array): void;
}

/** One series of equal length for each VM, as fractions. */
export type Trace = readonly Float64Array[];

/** Plays one series for each VM. VMs beyond the trace's own count reuse its series, each from a random start. */
export function replay(trace: Trace, vmCount: number = trace.length, seed: number = 0): Load {
  const sampleCount = trace[0]!.length;
  const random = new Random(seed);
  const starts = Uint32Array.from({ length: vmCount }, (_, vm) => (vm < trace.length ? 0 : random.below(sampleCount)));
  let sample = 0;
  return {
    vmCount,
    sampleCount,
    nextSample(into: Float64Array): void {
      for (let vm = 0; vm < vmCount; vm++) into[vm] = trace[vm % trace.length]![(sample + starts[vm]!) % sampleCount]!;
      sample++;
    },
  };
}
