import { type Comparison, runComparison } from "../src/compare/comparison.js";
import { randomMix } from "../src/compare/random-mix.js";
import { epochsOf, type Scenario } from "../src/compare/scenario.js";
import { loadScenario } from "../src/compare/scenario-file.js";
import { settlingSeconds } from "../src/compare/settling.js";
import { simulate } from "../src/compare/simulate.js";
import type { Host, HostSample } from "../src/control/host.js";
import { ControlLoop, PERIOD_SECONDS } from "../src/control/loop.js";
import { createPolicy, DEFAULT_POLICY_OPTIONS, type PolicyName } from "../src/control/policies.js";
import { median, quantile } from "../src/model/statistics.js";
import { SimulatedHost } from "../src/sim/host/host.js";
import type { SimulatedWorkload } from "../src/sim/host/workload.js";
import type { Benchmark, Figure } from "./support/benchmark.js";
import { cpuMillisecondsOf } from "./support/timing.js";

type Recorder = (figure: Figure) => void;

const NAMES: string[] = ["three-games", "games-and-compute", "starved-trainer", "sweep-against-one"];
const CHANGE_AT_SECONDS: number = 10;
const CHANGES: ((model: SimulatedWorkload) => Partial<SimulatedWorkload>)[] = [
  ({ cpuSeconds }) => ({ cpuSeconds: cpuSeconds * 2 }),
  ({ cpuSeconds }) => ({ cpuSeconds: cpuSeconds / 3 }),
  ({ gpuSeconds }) => ({ gpuSeconds: gpuSeconds * 1.5 || 0.02 }),
  ({ gpuSeconds }) => ({ gpuSeconds: gpuSeconds / 3 || 0.2 }),
  () => ({ gpuSeconds: 0, threads: 16 }),
];

function compare(scenario: Scenario, name: PolicyName): Promise<Comparison> {
  const policies = [() => createPolicy(name)];
  const experiment = { scenario, policies, options: DEFAULT_POLICY_OPTIONS, seed: 1, repeats: 5 };
  return runComparison(experiment, (policy, seed) => simulate(scenario, policy, seed));
}

/** Each figure is the worst of five seeds. */
async function recordFea(scenario: Scenario, record: Recorder): Promise<void> {
  const { optimum, runs } = await compare(scenario, "fea");
  const name = `${scenario.name}, fea`;
  const score = Math.min(...runs[0]!.map((run) => run.score / optimum.score));
  const errors = runs[0]!.flatMap((run) => run.workloads.map(({ rate }, at) => rate / optimum.workloads[at]!.rate - 1));
  const targets = Math.min(...runs[0]!.map((run) => run.targetsMet));
  record({ name: `${name}: score`, value: 100 * score, unit: "% of the best", atLeast: 98 });
  record({ name: `${name}: targets met`, value: 100 * targets, unit: "%", atLeast: 100 });
  record({
    name: `${name}: a rate off its best`,
    value: 100 * Math.max(...errors.map(Math.abs)),
    unit: "%",
    atMost: 5,
  });
}

async function recordEsa(scenario: Scenario, record: Recorder): Promise<void> {
  if (scenario.workloads.filter(({ terms }) => terms.targetRate).length < 2) return;
  const runs = (await compare(scenario, "vgasa-esa")).runs[0]!;
  const spreads = runs.map(({ workloads }) => {
    const rates = workloads.filter((_, at) => scenario.workloads[at]!.terms.targetRate).map(({ rate }) => rate);
    return Math.max(...rates) / Math.min(...rates) - 1;
  });
  const busy = Math.min(...runs.map((run) => Math.max(...Object.values(run.utilization))));
  const name = `${scenario.name}, vgasa-esa`;
  record({ name: `${name}: fastest game over slowest`, value: 100 * Math.max(...spreads), unit: "%", atMost: 5 });
  record({ name: `${name}: bottleneck busy`, value: 100 * busy, unit: "%", atLeast: 90 });
}

async function recordSa(scenario: Scenario, record: Recorder): Promise<void> {
  const errors = (await compare(scenario, "vgasa-sa")).runs[0]!.flatMap((run) =>
    scenario.workloads.flatMap(({ terms }, at) =>
      terms.targetRate ? run.workloads[at]!.rate / terms.targetRate - 1 : [],
    ),
  );
  if (errors.length === 0) return;
  const value = 100 * Math.max(...errors.map(Math.abs));
  record({ name: `${scenario.name}, vgasa-sa: a rate off its target`, value, unit: "%", atMost: 5 });
}

async function recordFsa(scenario: Scenario, record: Recorder): Promise<void> {
  const runs = (await compare(scenario, "vgasa-fsa")).runs[0]!;
  const targets = Math.min(...runs.map((run) => run.targetsMet));
  const busy = Math.min(...runs.map((run) => run.utilization.gpu0!));
  record({ name: `${scenario.name}, vgasa-fsa: targets met`, value: 100 * targets, unit: "%", atLeast: 100 });
  record({ name: `${scenario.name}, vgasa-fsa: GPU busy`, value: 100 * busy, unit: "%", atLeast: 97 });
}

/** Puts each workload in turn through each change, which falls between two turns of the loop. */
function settlingTimes(scenario: Scenario): number[] {
  return scenario.workloads.flatMap((workload, index) =>
    CHANGES.map((change, seed) => {
      const { model } = workload.phases[0]!;
      const phase = { atSeconds: CHANGE_AT_SECONDS + 0.04 * (seed + 1), model: { ...model, ...change(model) } };
      const workloads = scenario.workloads.with(index, { ...workload, phases: [...workload.phases, phase] });
      const changed = { ...scenario, workloads, durationSeconds: 2.5 * CHANGE_AT_SECONDS };
      const trace = simulate(changed, createPolicy("fea"), seed);
      return settlingSeconds(epochsOf(changed)[1]!, (at, from, to) =>
        trace.dominantShareOf(at, scenario.cores, from, to),
      );
    }),
  );
}

function recordSettling(name: string, times: number[], atMost: number | undefined, record: Recorder): void {
  const title = `settling after ${times.length} phase changes in ${name}`;
  record({ name: `${title}: median`, value: median(times), unit: "s", atMost: 2 });
  record({ name: `${title}: 95th percentile`, value: quantile(times, 0.95), unit: "s", atMost: 2 });
  record({ name: `${title}: worst`, value: Math.max(...times), unit: "s", atMost });
}

/** The loop alone: it is fed samples that were recorded beforehand. */
function turnMilliseconds(jobCount: number): number {
  const [turns, batchTurns] = [2000, 100];
  const { cores, workloads } = randomMix(1, jobCount);
  const terms = workloads.map((workload) => workload.terms);
  const simulated = new SimulatedHost({ cores, gpus: 1 });
  for (const { name, phases } of workloads) simulated.set(name, phases[0]!.model);
  const recorder = new ControlLoop(simulated, createPolicy("fea"));
  const samples = Array.from({ length: turns }, (): HostSample => {
    recorder.step(terms);
    simulated.advance(PERIOD_SECONDS);
    return simulated.measure();
  }).reverse();
  const replay: Host = { capacity: simulated.capacity, measure: () => samples.pop()!, enforce: () => {} };
  const loop = new ControlLoop(replay, createPolicy("fea"));
  const batchMilliseconds = Array.from({ length: turns / batchTurns }, () =>
    cpuMillisecondsOf(() => {
      for (let turn = 0; turn < batchTurns; turn++) loop.step(terms);
    }),
  );
  return median(batchMilliseconds) / batchTurns;
}

export const benchmark: Benchmark = {
  about: "FEA and the vGASA baselines through the estimator on the four scenarios, and the loop's cost (simulated)",
  async run(record): Promise<void> {
    const scenarios = NAMES.map((name) => loadScenario(name));
    const minute = (): number => cpuMillisecondsOf(() => simulate(scenarios[1]!, createPolicy("fea"), 1));
    record({ name: "the first simulated minute, with compiling", value: minute(), unit: "ms of CPU" });
    record({ name: "a later one", value: median(Array.from({ length: 15 }, minute)), unit: "ms of CPU", atMost: 250 });
    for (const recordPolicy of [recordFea, recordSa, recordEsa]) {
      for (const scenario of scenarios) await recordPolicy(scenario, record);
    }
    await recordFsa(scenarios[0]!, record);
    recordSettling("the four scenarios", scenarios.flatMap(settlingTimes), 2, record);
    const mixes = Array.from({ length: 12 }, (_, seed) => randomMix(seed + 1));
    recordSettling("random mixes", mixes.flatMap(settlingTimes), undefined, record);
    record({ name: "a turn of the loop with 50 jobs", value: turnMilliseconds(50), unit: "ms of CPU", atMost: 0.5 });
  },
};
