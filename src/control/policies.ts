import { DrfAllocator } from "../allocate/drf.js";
import { DEFAULT_BETA, type Problem, type WorkloadAllocation } from "../allocate/problem.js";
import { SubgradientAllocator } from "../allocate/subgradient.js";
import { type ReferenceRule, TUNED_GAINS, Vgasa, type VgasaGains } from "../allocate/vgasa.js";
import { EnhancedSlaAware, FairSlaAware, KeepingTargets, SlaAware } from "../allocate/vgasa-references.js";
import { NOTHING } from "./job.js";
import { FLOORS, problemOf, scaled } from "./optimum.js";
import type { Policy, PolicyOptions, PolicyOrder, PolicyPlan, PolicySnapshot } from "./policy.js";

/** What a comparison runs unless it is told otherwise. */
export const COMPARED_POLICIES = ["fea", "drf", "vgasa-sa", "vgasa-fsa", "vgasa-esa", "none"] as const;
export const POLICY_NAMES = [...COMPARED_POLICIES, "fea-subgradient"] as const;
export type PolicyName = (typeof POLICY_NAMES)[number];

export const DEFAULT_POLICY_OPTIONS: PolicyOptions = { beta: DEFAULT_BETA, efficiency: 0 };

const NO_ORDERS: PolicyPlan = new Map();
const IDLE_ORDER: PolicyOrder = { share: NOTHING };

export function isPolicyName(name: string): name is PolicyName {
  return POLICY_NAMES.some((known) => known === name);
}

/** A policy keeps state, so make one for each loop. */
export function createPolicy(
  name: PolicyName,
  options: PolicyOptions = DEFAULT_POLICY_OPTIONS,
  vgasaGains: typeof TUNED_GAINS = TUNED_GAINS,
): Policy {
  return { name, options, decide: deciderOf(name, options, vgasaGains) };
}

function deciderOf(name: PolicyName, options: PolicyOptions, { sa, fsa, esa }: typeof TUNED_GAINS): Policy["decide"] {
  switch (name) {
    case "fea":
      return optimalShares;
    case "fea-subgradient": {
      const allocator = new SubgradientAllocator(FLOORS);
      return sharesBy((problem) => allocator.step(problem), options);
    }
    case "drf": {
      const allocator = new DrfAllocator(FLOORS);
      return sharesBy((problem) => allocator.solve(problem).workloads, options);
    }
    case "vgasa-sa":
      return vgasa(new KeepingTargets(new SlaAware(), sa.reference), sa);
    case "vgasa-fsa":
      return vgasa(new FairSlaAware(fsa.reference), fsa);
    case "vgasa-esa":
      return vgasa(new KeepingTargets(new EnhancedSlaAware(esa.reference), esa.reference), esa);
    case "none":
      return () => NO_ORDERS;
  }
}

function optimalShares({ jobs }: PolicySnapshot): PolicyPlan {
  const plan = new Map<string, PolicyOrder>();
  for (const { id, optimal } of jobs) plan.set(id, optimal === NOTHING ? IDLE_ORDER : { share: optimal });
  return plan;
}

function sharesBy(allocate: (problem: Problem) => WorkloadAllocation[], options: PolicyOptions): Policy["decide"] {
  return ({ jobs, capacity }) => {
    const workloads = allocate(problemOf(jobs, capacity, options));
    return new Map(jobs.map(({ id, wanted }, at) => [id, { share: scaled(wanted, workloads[at]!.rate) }]));
  };
}

function vgasa(rule: ReferenceRule, gains: VgasaGains): Policy["decide"] {
  const controller = new Vgasa(rule, gains);
  return (snapshot) => controller.decide(snapshot);
}
