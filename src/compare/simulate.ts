import { ControlLoop, PERIOD_SECONDS } from "../control/loop.js";
import type { Policy } from "../control/policy.js";
import { SimulatedHost } from "../sim/host/host.js";
import { epochsOf, modelAt, type Scenario } from "./scenario.js";
import { Trace } from "./trace.js";

/** Runs the production control loop on a simulated host. The trace holds what truly happened, free of noise. */
export function simulate(
  scenario: Scenario,
  policy: Policy,
  seed: number,
  onAdvance?: (seconds: number) => void,
): Trace {
  const { cores, gpus, noise, delaySeconds, workloads } = scenario;
  const host = new SimulatedHost({ cores, gpus, noise, delaySeconds, seed });
  const loop = new ControlLoop(host, policy);
  const trace = new Trace(workloads.length);
  let periods = 0;
  let runningBefore = "";

  for (const { startSeconds, endSeconds, running } of epochsOf(scenario)) {
    for (const [index, workload] of workloads.entries()) {
      if (running.includes(index)) host.set(workload.name, modelAt(workload, startSeconds));
      else host.remove(workload.name);
    }
    const terms = running.map((index) => workloads[index]!.terms);
    // The daemon hears of a start or an end at once, but has to notice a change of phase for itself.
    let stepIsDue = running.join() !== runningBefore;
    runningBefore = running.join();
    for (let nowSeconds = startSeconds; nowSeconds < endSeconds; stepIsDue = false) {
      if (nowSeconds >= periods * PERIOD_SECONDS) {
        periods++;
        stepIsDue = true;
      }
      if (stepIsDue) loop.step(terms);
      const nextSeconds = Math.min(endSeconds, periods * PERIOD_SECONDS);
      host.advance(nextSeconds - nowSeconds);
      onAdvance?.(nextSeconds - nowSeconds);
      nowSeconds = nextSeconds;
      trace.record(nowSeconds, (index) => host.totalsOf(workloads[index]!.name));
    }
  }
  return trace;
}
