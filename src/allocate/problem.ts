export * from "../model/problem.js";

export interface WorkloadAllocation {
  name: string;
  rate: number;
  /** The largest fraction of any one resource that the workload gets. */
  dominantShare: number;
}

export interface Allocation {
  score: number;
  /** The duality gap: the score is proven to be at least 1 - gap of the best possible. */
  gap: number;
  iterations: number;
  /** The percentage by which the score would rise if one percent more of each resource could be handed out. */
  prices: Record<string, number>;
  /** In the order of the problem. */
  workloads: WorkloadAllocation[];
}

export interface FloorOptions {
  /**
   * The fraction of a resource that floors may take, at most 1. Floors beyond it are scaled down together.
   * Without this option, floors that do not fit are an InputError.
   */
  scaleFloorsTo?: number;
}

export interface FloorScale {
  /** The smallest factor that any floor was scaled by: 1 when all fit. */
  floorScale: number;
}
