import type { Convergence } from "../../allocate/convergence.js";
import type { PolicyOptions } from "../../control/policy.js";
import { plural } from "../../model/text.js";
import { formatDuration } from "../../model/units.js";
import type { Comparison, Experiment, PolicyResult } from "../comparison.js";
import type { FrontierPoint } from "../frontier.js";

/** All that one use of `compare` found. */
export interface CompareOutcome {
  experiment: Experiment;
  comparison: Comparison;
  /** For a live run, the same scenario as the simulator predicts it. Null where the run itself was simulated. */
  prediction: PolicyResult[] | null;
  frontier: FrontierPoint[] | null;
  convergence?: Convergence;
  notes: string[];
}

export function headingOf({ experiment: { scenario, repeats, seed }, prediction }: CompareOutcome): string {
  const host = `${plural(scenario.cores, "core")} and ${scenario.gpus === 0 ? "no GPU" : plural(scenario.gpus, "GPU")}`;
  const runs = `${plural(repeats, "run")} of ${formatDuration(scenario.durationSeconds)} for each policy`;
  return prediction
    ? `${scenario.name}, live on ${host}: ${runs}`
    : `${scenario.name}, simulated on ${host}: ${runs}, from seed ${seed}`;
}

/** What `--json` prints. JSON writes each NaN as null. */
export interface CompareJson extends PolicyOptions, Pick<Comparison, "optimum" | "policies"> {
  scenario: string;
  simulated: boolean;
  host: { cores: number; gpus: number };
  durationSeconds: number;
  seed: number;
  repeats: number;
  /** For a live run, the simulator's prediction. */
  simulation?: PolicyResult[];
  frontier?: FrontierPoint[];
  convergence?: Convergence;
  notes: string[];
}

export function jsonOf({
  experiment,
  comparison,
  prediction,
  frontier,
  convergence,
  notes,
}: CompareOutcome): CompareJson {
  const { scenario, options, seed, repeats } = experiment;
  return {
    scenario: scenario.name,
    simulated: prediction === null,
    host: { cores: scenario.cores, gpus: scenario.gpus },
    durationSeconds: scenario.durationSeconds,
    seed,
    repeats,
    ...options,
    optimum: comparison.optimum,
    policies: comparison.policies,
    ...(prediction && { simulation: prediction }),
    ...(frontier && { frontier }),
    ...(convergence && { convergence }),
    notes,
  };
}
