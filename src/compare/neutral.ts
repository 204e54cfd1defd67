// Measures that no policy here maximises, so that none is judged by its own objective.
import type { PerResource } from "../model/resources.js";
import { groupBy, mean, sum, sumOf } from "../model/statistics.js";
import { capacityOf, type Epoch, type Scenario } from "./scenario.js";
import { trueWorkload } from "./scorer.js";

/** A user is worse off only by more than this, as a target is missed only by more. */
const NOTICEABLE_GAIN = 1.02;

export interface NeutralFigures {
  /** The sum over workloads of rate over rate alone. */
  throughput: number;
  /** The largest rate alone over rate. */
  worstSlowdown: number;
  /** The fraction of users who do no worse than on their weight's part of every resource. */
  sharingIncentive: number;
  /** The fraction of users who would do better with another's resources, scaled by their weights. */
  envy: number;
}

interface UserBundle {
  weight: number;
  used: PerResource;
  /** What it would take to run each of the user's workloads noticeably faster. Null if none can go faster. */
  improved: PerResource | null;
}

function isBetterOffWith({ improved }: UserBundle, amounts: PerResource, factor: number): boolean {
  return (
    improved !== null &&
    Object.entries(improved).every(([resource, needed]) => needed <= factor * (amounts[resource] ?? 0))
  );
}

/** `rates` follow `epoch.running`. A workload with no user stands for itself. */
export function neutralFigures(scenario: Scenario, epoch: Epoch, rates: readonly number[]): NeutralFigures {
  const workloads = epoch.running.map((index, at) => {
    const workload = scenario.workloads[index]!;
    const { demand, maxRate } = trueWorkload(workload, epoch.startSeconds, scenario.cores);
    return { terms: workload.terms, demand, rate: rates[at]!, rateAlone: maxRate! };
  });
  const users = [...groupBy(workloads, (workload) => workload.terms.group ?? workload).values()].map(
    (own): UserBundle => {
      const needsAt = (factor: number): PerResource => {
        const needs: PerResource = {};
        for (const { demand, rate, rateAlone } of own) {
          for (const resource in demand) {
            needs[resource] = (needs[resource] ?? 0) + demand[resource]! * Math.min(rateAlone, factor * rate);
          }
        }
        return needs;
      };
      const { group, groupWeight, weight } = own[0]!.terms;
      const canImprove = own.some(({ rate, rateAlone }) => NOTICEABLE_GAIN * rate < rateAlone);
      return {
        weight: group === null ? weight : groupWeight,
        used: needsAt(1),
        improved: canImprove ? needsAt(NOTICEABLE_GAIN) : null,
      };
    },
  );

  const capacity = capacityOf(scenario);
  const totalWeight = sumOf(users, ({ weight }) => weight);
  const speeds = workloads.map(({ rate, rateAlone }) => rate / rateAlone);
  const envies = (user: UserBundle): boolean =>
    users.some((other) => isBetterOffWith(user, other.used, user.weight / other.weight));
  return {
    throughput: sum(speeds),
    worstSlowdown: 1 / Math.min(...speeds),
    sharingIncentive: mean(users.map((user) => Number(!isBetterOffWith(user, capacity, user.weight / totalWeight)))),
    envy: mean(users.map((user) => Number(envies(user)))),
  };
}
