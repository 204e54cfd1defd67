import type { Host, HostSample, JobCounters } from "../../control/host.js";
import { ControlLoop, PERIOD_SECONDS } from "../../control/loop.js";
import type { Policy } from "../../control/policy.js";
import { CPU } from "../../model/resources.js";
import { sum } from "../../model/statistics.js";
import { epochsOf, modelAt, type Scenario, type ScenarioWorkload } from "../scenario.js";
import { type Totals, Trace } from "../trace.js";
import { commandOf } from "./commands.js";
import type { LiveWorkloads } from "./lab.js";

export interface LiveResult {
  trace: Trace;
  /** The mean fraction of the cores that other programs took. */
  outsideFraction: number;
}

/** Runs the production control loop on real processes. The trace holds what the host measured. */
export async function runLive(
  lab: LiveWorkloads,
  scenario: Scenario,
  policy: Policy,
  onAdvance?: (seconds: number) => void,
): Promise<LiveResult> {
  const { workloads, durationSeconds } = scenario;
  const trace = new Trace(workloads.length);
  const ids = new Map<number, string>();
  const first = lab.host.measure();
  const elapsedSeconds = (): number => performance.now() / 1000 - first.atSeconds;
  const record = (): HostSample => {
    const sample = lab.host.measure();
    const atSeconds = sample.atSeconds - first.atSeconds;
    onAdvance?.(atSeconds - trace.times.at(-1)!);
    trace.record(atSeconds, (index) => {
      const counters = sample.jobs.get(ids.get(index) ?? "");
      return counters && totalsOf(counters, workloads[index]!);
    });
    return sample;
  };
  const host: Host = {
    capacity: lab.host.capacity,
    measure: record,
    enforce: (controls) => lab.host.enforce(controls),
  };
  const loop = new ControlLoop(host, policy);

  for (const { endSeconds, running } of epochsOf(scenario)) {
    for (const [index, workload] of workloads.entries()) {
      const id = ids.get(index);
      if (id !== undefined && !running.includes(index)) lab.stop(id);
      if (id === undefined && running.includes(index)) {
        ids.set(
          index,
          lab.start({ ...workload, command: commandOf(workload, durationSeconds - workload.startSeconds) }),
        );
      }
    }
    const terms = running.map((index) => ({ ...workloads[index]!.terms, id: ids.get(index)! }));
    while (elapsedSeconds() < endSeconds) {
      loop.step(terms);
      await lab.wait(Math.min(PERIOD_SECONDS, endSeconds - elapsedSeconds() + 0.001));
    }
  }
  const last = record();
  await lab.stopAll();
  const outsideSeconds = (last.outsideSeconds[CPU] ?? 0) - (first.outsideSeconds[CPU] ?? 0);
  return { trace, outsideFraction: outsideSeconds / durationSeconds / scenario.cores };
}

/** For a program that counts no units of work, they are estimated from the CPU and GPU time that it used. */
function totalsOf({ usedSeconds, spinSeconds, units, unitKind }: JobCounters, workload: ScenarioWorkload): Totals {
  const cpuSeconds = (usedSeconds[CPU] ?? 0) - spinSeconds;
  const gpuSeconds = sum(Object.values({ ...usedSeconds, [CPU]: 0 }));
  const model = modelAt(workload, workload.startSeconds);
  const countsUnits = workload.command === null || (model.unitKind !== null && unitKind !== null);
  const bought = (cpuSeconds + gpuSeconds) / (model.cpuSeconds + model.gpuSeconds);
  return { units: countsUnits ? units : bought, cpuSeconds, gpuSeconds, spinSeconds };
}
