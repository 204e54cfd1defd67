import { randomMix } from "../src/compare/random-mix.js";
import { summarize, surveyMixes } from "../src/compare/survey.js";
import { createPolicy, DEFAULT_POLICY_OPTIONS } from "../src/control/policies.js";
import type { Benchmark } from "./support/benchmark.js";

const MIXES: number = 200;

export const benchmark: Benchmark = {
  about: `FEA through the estimator on ${MIXES} random mixes (simulated)`,
  async run(record): Promise<void> {
    const settings = { policies: [() => createPolicy("fea")], options: DEFAULT_POLICY_OPTIONS, seed: 1 };
    const fea = summarize(await surveyMixes(settings, MIXES, randomMix))[0]!;
    record({ name: "median score", value: 100 * fea.medianFractionOfOptimum, unit: "% of the best", atLeast: 98 });
    record({ name: "worst score", value: 100 * fea.worstFractionOfOptimum, unit: "% of the best", atLeast: 90 });
    record({ name: "targets met", value: 100 * fea.targetsMet, unit: "%" });
  },
};
