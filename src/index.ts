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
export type { ProblemInput as Problem } from "./input/problem.js";
export { Allocator, type SolveOptions, score, solve } from "./library.js";
export { FairwarpError, InputError } from "./model/errors.js";
