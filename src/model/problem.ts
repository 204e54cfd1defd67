export interface Workload {
  name: string;
  /** How much of each resource one unit of rate takes. A workload that takes nothing is left out of the score. */
  demand: Record<string, number>;
  /** 1 by default. In a group it counts only against the other members. */
  weight?: number;
  group?: string;
  minRate?: number;
  maxRate?: number;
}

export interface Problem {
  /** The capacity of each resource. */
  resources: Record<string, number>;
  workloads: readonly Workload[];
  /** The weight of each group, 1 where it is not listed. */
  groups?: Record<string, number>;
  /** 1 is proportional fairness, and larger values approach DRF. 2 by default. */
  beta?: number;
  /** How much the total of all shares counts beside fairness. 0 by default. */
  efficiency?: number;
}

export const DEFAULT_BETA: number = 2;
export const MIN_BETA: number = 0.001;
export const MAX_BETA: number = 1e6;
export const MAX_EFFICIENCY: number = 1e6;
