import { FeaAllocator } from "../allocate/fea.js";
import { fds, jainIndex } from "../allocate/measures.js";
import type { Problem, Workload } from "../allocate/problem.js";
import type { PolicyOptions } from "../control/policy.js";
import { CPU } from "../model/resources.js";
import { mean, sum } from "../model/statistics.js";
import { soloRate } from "../sim/host/workload.js";
import { capacityOf, type Epoch, modelAt, type Scenario, type ScenarioWorkload } from "./scenario.js";

/** A workload this near to its rate alone has all that it wants, so its small share is no unfairness. */
const SATISFIED_FRACTION = 0.98;

export interface Scores {
  score: number;
  /** NaN at beta = 1, where it is undefined. */
  fds: number;
  /** Of dominant shares over weights, leaving out the workloads that have less only because they want no more. */
  jain: number;
  /** The sum of the dominant shares, which is what `efficiency` rewards. */
  totalShare: number;
}

/** Knows the true demands of one epoch, finds the best allocation for them, and scores any other. */
export class Scorer {
  readonly problem: Problem;
  readonly bestScore: number;
  /** These are in the order of `epoch.running`. */
  readonly bestRates: number[];
  readonly bestShares: number[];
  private readonly allocator: FeaAllocator = new FeaAllocator({ scaleFloorsTo: 0.98 });
  private readonly workloads: Workload[];
  private readonly sharesPerRate: number[];
  private readonly weights: number[];

  constructor(
    scenario: Scenario,
    readonly epoch: Epoch,
    private readonly options: PolicyOptions,
  ) {
    const running = epoch.running.map((index) => scenario.workloads[index]!);
    const resources = capacityOf(scenario);
    const groups = Object.fromEntries(
      running.flatMap(({ terms }) => (terms.group === null ? [] : [[terms.group, terms.groupWeight]])),
    );
    this.workloads = running.map((workload) => trueWorkload(workload, epoch.startSeconds, scenario.cores));
    this.sharesPerRate = this.workloads.map(({ demand }) =>
      Math.max(...Object.entries(demand).map(([resource, amount]) => amount / resources[resource]!)),
    );
    this.problem = { resources, groups, workloads: this.workloads, ...options };
    const best = this.allocator.solve(this.problem);
    this.bestScore = best.score;
    this.bestRates = best.workloads.map(({ rate }) => rate);
    this.bestShares = best.workloads.map(({ dominantShare }) => dominantShare);
    this.weights = running.map((workload) => this.weightOf(workload, running));
  }

  /** `shares` are dominant shares, in the order of `epoch.running`. */
  scoresOf(shares: readonly number[]): Scores {
    const { beta, efficiency } = this.options;
    const rates = shares.map((share, at) => share / this.sharesPerRate[at]!);
    // A user's promised workloads can use up all of the user's weight, and leave none for the others.
    const counted = shares
      .map((share, at) => {
        const satisfied = rates[at]! >= SATISFIED_FRACTION * this.workloads[at]!.maxRate!;
        return { share, weight: this.weights[at]!, level: share / this.weights[at]!, satisfied };
      })
      .filter(({ weight }) => weight > 0);
    const usualLevel = mean(counted.filter(({ satisfied }) => !satisfied).map(({ level }) => level));
    const competing = counted.filter(({ satisfied, level }) => !satisfied || level > usualLevel);
    const lambda = ((1 + efficiency) * (1 - beta)) / beta;
    return {
      score: this.allocator.scoreOf(rates),
      fds: fds(
        counted.map(({ share }) => share),
        beta,
        lambda,
        counted.map(({ weight }) => weight),
      ),
      jain: jainIndex(competing.map(({ level }) => level)),
      totalShare: sum(shares),
    };
  }

  /** A user's weight is divided among their workloads as the best allocation divides their share. */
  private weightOf(workload: ScenarioWorkload, running: readonly ScenarioWorkload[]): number {
    const { group, groupWeight, weight } = workload.terms;
    if (group === null) return weight;
    let groupShare = 0;
    for (const [at, { terms }] of running.entries()) if (terms.group === group) groupShare += this.bestShares[at]!;
    return (groupWeight * this.bestShares[running.indexOf(workload)]!) / groupShare;
  }
}

export function trueWorkload(workload: ScenarioWorkload, atSeconds: number, cores: number): Workload {
  const model = modelAt(workload, atSeconds);
  const { group, weight, targetRate } = workload.terms;
  const demand = { [CPU]: model.cpuSeconds, ...(model.gpuSeconds > 0 && { [model.gpu!]: model.gpuSeconds }) };
  const maxRate = soloRate(model, cores);
  const minRate = Math.min(targetRate ?? 0, maxRate);
  return { name: workload.name, demand, weight, group: group ?? undefined, minRate, maxRate };
}
