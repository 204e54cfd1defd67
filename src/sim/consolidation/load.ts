import { Random } from "../../model/random.js";

/** The time from one sample to the next, and from one round of decisions to the next. */
export const PERIOD_SECONDS: number = 300;

/** Writes every VM's next sample, as a fraction of its rating. */
export type Sampler = (into: Float64Array) => void;

/** The CPU use of every VM. It is read in order, so it need not be held whole. */
export interface VmLoad {
  readonly vmCount: number;
  readonly sampleCount: number;
  /** Each call plays the same load from its beginning. */
  play(): Sampler;
}

/** One series of equal length for each VM, as fractions. */
export type CpuTrace = readonly Float64Array[];

/** Plays one series for each VM. VMs beyond the trace's own count reuse its series, each from a random start. */
export function replay(trace: CpuTrace, vmCount: number = trace.length, seed: number = 0): VmLoad {
  const sampleCount = trace[0]!.length;
  const random = new Random(seed);
  const starts = Uint32Array.from({ length: vmCount }, (_, vm) => (vm < trace.length ? 0 : random.below(sampleCount)));
  const play = (): Sampler => {
    let sample = 0;
    return (into) => {
      for (let vm = 0; vm < vmCount; vm++) into[vm] = trace[vm % trace.length]![(sample + starts[vm]!) % sampleCount]!;
      sample++;
    };
  };
  return { vmCount, sampleCount, play };
}
