// The scaling law that links a job's needs to its time on a setup. With u the log of the cores (or GPUs) in all:
//   log seconds = work + scaling u + serial log cosh(u/2) + locality log(cores an instance) + sensitivity slowness
//                 + spill sigmoid((log memory needed - log memory) / width)
// The third term is the bend of Amdahl's law. The last is the step up in time once the data no longer fits in memory.
import { mean } from "../../model/statistics.js";
import { sigmoid, vectorOf } from "../learn/algebra.js";
import { type InstanceType, type Setup, setupKey } from "../runs.js";

export const LINEAR_NEEDS: readonly string[] = ["work", "scaling", "serial", "locality", "sensitivity"];
/** The slowdowns considered for a job that is short of memory, as logarithms: none, 1.4, 2.2 and 4 times. */
export const SPILLS: readonly number[] = [0, 0.35, 0.8, 1.4];
export const MEMORY_STEPS: number = 18;

/** A type's log run time relative to the other types at equal cores, and the variance of that estimate. */
export interface Slowness {
  value: number;
  variance: number;
}

/** A setup in the law's coordinates. */
export interface SetupPoint {
  key: string;
  typeName: string;
  /** What each linear need multiplies. */
  basis: Float64Array;
  logUnits: number;
  logMemory: number;
  /** How far short it falls, from 0 to 1, of each amount of memory that a job might need. */
  shortfalls: Float64Array;
  slownessVariance: number;
}

/** Turns setups into the law's coordinates, centred on the setups of one history. */
export class Space {
  /** The amounts of memory that a job might need, as logarithms: the history's range, and a step past each end. */
  readonly memoryGrid: Float64Array;
  readonly memoryStep: number;
  readonly countsGpus: boolean;
  private readonly centreUnits: number;
  private readonly centreSize: number;

  constructor(tried: readonly Setup[]) {
    this.countsGpus = tried.every(({ type }) => type.gpuCount > 0);
    this.centreUnits = mean(tried.map(({ type, count }) => Math.log(count * this.unitsOf(type))));
    this.centreSize = mean(tried.map(({ type }) => Math.log(this.unitsOf(type))));
    const memories = tried.map(({ type, count }) => Math.log(count * type.memoryGib));
    const [low, high] = [Math.min(...memories), Math.max(...memories)];
    this.memoryStep = Math.max(high - low, 1) / (MEMORY_STEPS - 3);
    this.memoryGrid = vectorOf(MEMORY_STEPS, (step) => low + (step - 1) * this.memoryStep);
  }

  /** What work is spread over: GPUs when every run had one, and otherwise cores. */
  unitsOf(type: InstanceType): number {
    return this.countsGpus ? type.gpuCount : type.vcpus;
  }

  pointOf(setup: Setup, slowness: Slowness): SetupPoint {
    const { type, count } = setup;
    const logUnits = Math.log(count * this.unitsOf(type)) - this.centreUnits;
    const logMemory = Math.log(count * type.memoryGib);
    const size = Math.log(this.unitsOf(type)) - this.centreSize;
    return {
      key: setupKey(setup),
      typeName: type.name,
      basis: Float64Array.of(1, logUnits, Math.log(Math.cosh(logUnits / 2)), size, slowness.value),
      logUnits,
      logMemory,
      shortfalls: this.memoryGrid.map((needed) => sigmoid((4 * (needed - logMemory)) / this.memoryStep)),
      slownessVariance: slowness.variance,
    };
  }
}
