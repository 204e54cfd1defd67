import type { PolicyFactory, PolicyOptions } from "../../control/policy.js";
import { InputError } from "../../model/errors.js";
import { CPU, gpuResource } from "../../model/resources.js";
import { mean, quantile, sumOf } from "../../model/statistics.js";
import { Assessor, type RunFigures } from "../metrics.js";
import type { Scenario } from "../scenario.js";
import { scenarioFrom } from "../scenario-file.js";
import { simulate } from "../simulate.js";
import { type FleetSettings, placeArrivals } from "./arrivals.js";

export interface SharingSettings extends FleetSettings {
  policies: readonly PolicyFactory[];
  options: PolicyOptions;
  onProgress?: (fraction: number) => void;
}

/** One host under one policy, over the second half of the run. */
export interface HostFigures {
  policy: string;
  host: number;
  cores: number;
  gpus: number;
  workloads: number;
  score: number;
  optimumScore: number;
  fractionOfOptimum: number;
  jain: number;
  cpuUtilization: number;
  gpuUtilization: number;
  targets: number;
  targetsMet: number;
}

/** Scores and fairness are means over the hosts that had work. Utilisation is of the whole fleet. */
export interface FleetFigures {
  policy: string;
  score: number;
  fractionOfOptimum: number;
  /** One host in a hundred does worse than this. */
  lowFractionOfOptimum: number;
  jain: number;
  utilization: { cpu: number; gpu: number };
  targetsMet: number;
}

export interface SharingResult {
  workloads: number;
  optimumScore: number;
  policies: { figures: FleetFigures; hosts: HostFigures[] }[];
}

function hostFiguresOf(policy: string, host: number, scenario: Scenario, best: number, run: RunFigures): HostFigures {
  const { cores, gpus } = scenario;
  const judged = scenario.workloads.filter((_, index) => !Number.isNaN(run.workloads[index]!.rate));
  const targets = judged.filter(({ terms }) => terms.targetRate !== null).length;
  return {
    policy,
    host,
    cores,
    gpus,
    workloads: judged.length,
    score: run.score,
    optimumScore: best,
    fractionOfOptimum: run.score / best,
    jain: run.jain,
    cpuUtilization: run.utilization[CPU]!,
    gpuUtilization: mean(Array.from({ length: gpus }, (_, index) => run.utilization[gpuResource(index)]!)),
    targets,
    targetsMet: Math.round(run.targetsMet * targets),
  };
}

function fleetFiguresOf(hosts: readonly HostFigures[], cores: number, gpus: number): FleetFigures {
  const fractions = hosts.map((host) => host.fractionOfOptimum);
  const targets = sumOf(hosts, (host) => host.targets);
  return {
    policy: hosts[0]!.policy,
    score: mean(hosts.map((host) => host.score)),
    fractionOfOptimum: mean(fractions),
    lowFractionOfOptimum: quantile(fractions, 0.01),
    jain: mean(hosts.map((host) => host.jain)),
    utilization: {
      cpu: sumOf(hosts, (host) => host.cpuUtilization * host.cores) / cores,
      gpu: sumOf(hosts, (host) => host.gpuUtilization * host.gpus) / gpus,
    },
    targetsMet: targets === 0 ? 1 : sumOf(hosts, (host) => host.targetsMet) / targets,
  };
}

/** Runs the production loop on every host under each policy. Hosts do not affect one another, so they run in turn. */
export function simulateSharing(settings: SharingSettings): SharingResult {
  const { policies, options, durationSeconds, seed, onProgress } = settings;
  const fleet = placeArrivals(settings);
  const hostsByPolicy: HostFigures[][] = policies.map(() => []);
  for (const [id, { cores, gpus, workloads }] of fleet.entries()) {
    onProgress?.(id / fleet.length);
    if (!workloads.some(({ stop }) => stop > durationSeconds / 2)) continue;
    const scenario = scenarioFrom(`host ${id}`, { host: { cores, gpus }, duration: durationSeconds, workloads });
    const assessor = new Assessor(scenario, options);
    for (const [at, create] of policies.entries()) {
      const policy = create(options);
      const run = assessor.assess(simulate(scenario, policy, seed * fleet.length + id));
      hostsByPolicy[at]!.push(hostFiguresOf(policy.name, id, scenario, assessor.best.score, run));
    }
  }
  if (hostsByPolicy[0]!.length === 0) {
    throw new InputError("No workload ran in the second half of the run, which is what is measured. Raise --load.");
  }
  const [cores, gpus] = [sumOf(fleet, (host) => host.cores), sumOf(fleet, (host) => host.gpus)];
  return {
    workloads: sumOf(fleet, (host) => host.workloads.length),
    optimumScore: mean(hostsByPolicy[0]!.map((host) => host.optimumScore)),
    policies: hostsByPolicy.map((hosts) => ({ figures: fleetFiguresOf(hosts, cores, gpus), hosts })),
  };
}
