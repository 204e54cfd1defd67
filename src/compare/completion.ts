// How long work takes to finish, which a run of endless workloads cannot show.
import { ControlLoop, PERIOD_SECONDS } from "../control/loop.js";
import type { Policy } from "../control/policy.js";
import { mean } from "../model/statistics.js";
import { SimulatedHost } from "../sim/host/host.js";
import { soloRate } from "../sim/host/workload.js";
import { epochsOf, modelAt, type Scenario } from "./scenario.js";

/** Each batch workload gets the work that it would do alone in this time. */
export const WORK_SECONDS: number = 5;
/** A run is given up once it has taken this many times as long as running the workloads one after another. */
const PATIENCE = 20;

/** NaN where nothing is batch work, or the run was live. Infinite where some work was starved. */
export interface Completion {
  meanCompletionSeconds: number;
  lastCompletionSeconds: number;
}

export const NO_COMPLETION: Completion = { meanCompletionSeconds: Number.NaN, lastCompletionSeconds: Number.NaN };

/**
 * Starts the scenario's last mix all at once. The workloads with no target are batch work, and leave when they are
 * done. Those with one stay to the end.
 */
export function simulateCompletion(scenario: Scenario, policy: Policy, seed: number): Completion {
  const { cores, gpus, noise, delaySeconds } = scenario;
  const { running, startSeconds } = epochsOf(scenario).findLast((epoch) => epoch.running.length > 0)!;
  const host = new SimulatedHost({ cores, gpus, noise, delaySeconds, seed });
  const loop = new ControlLoop(host, policy);
  let present = running.map((index) => scenario.workloads[index]!);
  const unitsLeft = new Map<string, number>();
  for (const workload of present) {
    const model = modelAt(workload, startSeconds);
    host.set(workload.name, model);
    if (workload.terms.targetRate === null) unitsLeft.set(workload.name, WORK_SECONDS * soloRate(model, cores));
  }
  if (unitsLeft.size === 0) return NO_COMPLETION;

  const limitSeconds = PATIENCE * WORK_SECONDS * present.length;
  const endSeconds: number[] = [];
  while (unitsLeft.size > 0 && host.nowSeconds < limitSeconds) {
    loop.step(present.map(({ terms }) => terms));
    const before = new Map([...unitsLeft.keys()].map((name) => [name, host.totalsOf(name)!.units]));
    host.advance(PERIOD_SECONDS);
    for (const [name, left] of unitsLeft) {
      const done = host.totalsOf(name)!.units - before.get(name)!;
      unitsLeft.set(name, left - done);
      if (done < left) continue;
      endSeconds.push(host.nowSeconds - PERIOD_SECONDS * (1 - left / done));
      unitsLeft.delete(name);
      host.remove(name);
      present = present.filter((workload) => workload.name !== name);
    }
  }
  if (unitsLeft.size > 0) endSeconds.push(Infinity);
  return { meanCompletionSeconds: mean(endSeconds), lastCompletionSeconds: Math.max(...endSeconds) };
}
