export { fds, jainIndex } from "./allocate/measures.js";
export type { Allocation, Workload, WorkloadAllocation } from "./allocate/problem.js";
export type {
  CustomPolicy,
  CustomPolicyFactory,
  PolicyJob,
  PolicyOptions,
  PolicyOrder,
  PolicyPlan,
  PolicySnapshot,
} from "./control/policy.js";
export { type CompareOptions, type CompareResult, compare, type Simulations, simulate } from "./experiments.js";
export type { ProblemInput as Problem } from "./input/problem.js";
export { Allocator, type SolveOptions, score, solve } from "./library.js";
export { FairwarpError, InputError } from "./model/errors.js";
export type { PackingPolicyFactory } from "./sim/packing/custom-policy.js";
export type { QueuePolicyFactory } from "./sim/queue/custom-policy.js";
