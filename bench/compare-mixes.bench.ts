import { randomMix } from "../src/compare/random-mix.js";
import { summarize, surveyMixes } from "../src/compare/survey.js";
import { createPolicy, DEFAULT_POLICY_OPTIONS } from "../src/control/policies.js";
import type { Benchmark } from "./support/benchmark.js";

const MIXES: number = 200;

export const benchmark: Benchmark = {
  about: `FEA through the estimator on ${MIXES} random mixes (simulated)`,
  async run(record): Promise<void> {
    for (const [beta, efficiency] of [
      [DEFAULT_POLICY_OPTIONS.beta, 0],
      [1, 0],
      [2, 1],
    ] as const) {
      const options = { beta, efficiency };
      const mixes = await surveyMixes(
        { policies: [() => createPolicy("fea", options)], options, seed: 1 },
        MIXES,
        randomMix,
      );
      const { medianFractionOfOptimum: median, worstFractionOfOptimum: worst, targetsMet } = summarize(mixes)[0]!;
      const at = `beta ${beta}, efficiency ${efficiency}`;
      record({ name: `${at}: median score`, value: 100 * median, unit: "% of the best", atLeast: 98 });
      record({ name: `${at}: worst score`, value: 100 * worst, unit: "% of the best", atLeast: 90 });
      record({ name: `${at}: targets met`, value: 100 * targetsMet, unit: "%" });
    }
  },
};
