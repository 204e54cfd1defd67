import { ControlLoop, PERIOD_SECONDS } from "../../src/control/loop.js";
import { createPolicy, type PolicyName } from "../../src/control/policies.js";
import type { Policy } from "../../src/control/policy.js";
import type { ControlReport, JobTerms } from "../../src/control/report.js";
import { SimulatedHost, type SimulatedHostOptions } from "../../src/sim/host/host.js";
import type { SimulatedWorkload } from "../../src/sim/host/workload.js";

export const hog = (threads = 16): SimulatedWorkload => ({ cpuSeconds: 0.05, gpuSeconds: 0, threads });
export const gpuHog = (processes = 1): SimulatedWorkload => ({ cpuSeconds: 0.001, gpuSeconds: 0.01, processes });

export function termsOf(id: string, terms: Partial<JobTerms> = {}): JobTerms {
  const limits = { targetRate: null, maxRate: null, maxCpus: null, reserved: {} };
  return { id, group: null, groupWeight: 1, weight: 1, ...limits, ...terms };
}

/** The production loop on a simulated host of four cores and a GPU, unless told otherwise. */
export class Rig {
  readonly host: SimulatedHost;
  readonly loop: ControlLoop;
  readonly terms = new Map<string, JobTerms>();
  report!: ControlReport;

  constructor(policy: PolicyName | Policy = "fea", options: Partial<SimulatedHostOptions> = {}) {
    this.host = new SimulatedHost({ cores: 4, gpus: 1, ...options });
    this.loop = new ControlLoop(this.host, typeof policy === "string" ? createPolicy(policy) : policy);
  }

  add(id: string, workload: SimulatedWorkload, terms: Partial<JobTerms> = {}): this {
    this.host.set(id, workload);
    this.terms.set(id, termsOf(id, terms));
    return this;
  }

  remove(id: string): this {
    this.host.remove(id);
    this.terms.delete(id);
    return this;
  }

  step(): void {
    this.report = this.loop.step([...this.terms.values()]);
  }

  run(seconds: number): this {
    for (let turn = 0; turn < seconds / PERIOD_SECONDS; turn++) {
      this.step();
      this.host.advance(PERIOD_SECONDS);
    }
    return this;
  }

  /** Runs on, and returns what each job truly got in that time: cores, GPU time and units a second. */
  measure(seconds: number): Record<string, { cores: number; gpu: number; rate: number }> {
    const before = [...this.terms.keys()].map((id) => ({ id, ...this.host.totalsOf(id)! }));
    this.run(seconds);
    const growth = before.map(({ id, ...from }) => {
      const of = (key: keyof typeof from) => (this.host.totalsOf(id)![key] - from[key]) / seconds;
      return [id, { cores: of("cpuSeconds"), gpu: of("gpuSeconds"), rate: of("units") }];
    });
    return Object.fromEntries(growth);
  }

  job(id: string) {
    return this.report.jobs.find((job) => job.id === id)!;
  }
}
