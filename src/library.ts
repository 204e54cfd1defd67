import { z } from "zod";
import { DrfAllocator } from "./allocate/drf.js";
import { FeaAllocator } from "./allocate/fea.js";
import { score as uncheckedScore } from "./allocate/measures.js";
import type { Allocation, Problem } from "./allocate/problem.js";
import { ProblemChecker, type ProblemInput } from "./input/problem.js";
import { validate } from "./input/validate.js";

export const SOLVE_POLICIES = ["fea", "drf"] as const;

export interface SolveOptions {
  /** "fea" by default. */
  policy?: (typeof SOLVE_POLICIES)[number];
}

const optionsSchema = z.strictObject({ policy: z.enum(SOLVE_POLICIES).default("fea") });

/** Solves one problem after another, each starting from the prices of the last. */
export class Allocator {
  readonly #checker = new ProblemChecker();
  readonly #fea = new FeaAllocator();
  readonly #drf: DrfAllocator | undefined;

  constructor(options: SolveOptions = {}) {
    this.#drf = validate(options, optionsSchema, "options").policy === "drf" ? new DrfAllocator() : undefined;
  }

  /** Throws an InputError for a malformed problem, or floors that do not fit. */
  solve(problem: ProblemInput): Allocation {
    const checked = this.#checker.check(problem);
    const { score, gap, iterations, prices, workloads } = this.#fea.solve(checked);
    const best = { score, gap, iterations, prices, workloads };
    return this.#drf ? this.#solveByDrf(this.#drf, checked, best) : best;
  }

  /** DRF has no prices. It gets FEA's score, and its gap is measured from FEA's bound. */
  #solveByDrf(drf: DrfAllocator, problem: Problem, best: Allocation): Allocation {
    const { iterations, workloads } = drf.solve(problem);
    const score = this.#fea.scoreOf(workloads.map(({ rate }) => rate));
    const gap = best.score > 0 ? Math.max(0, 1 - (score / best.score) * (1 - best.gap)) : 0;
    return { score, gap, iterations, prices: {}, workloads };
  }
}

/** Solves a single problem. Throws an InputError for a malformed one, or floors that do not fit. */
export function solve(problem: ProblemInput, options: SolveOptions = {}): Allocation {
  return new Allocator(options).solve(problem);
}

/** The score of any rates, given in the order of the workloads, whether or not they are feasible. */
export function score(problem: ProblemInput, rates: readonly number[]): number {
  const checked = new ProblemChecker().check(problem);
  const ratesSchema = z.strictObject({ rates: z.array(z.number().min(0)).length(checked.workloads.length) });
  return uncheckedScore(checked, validate({ rates }, ratesSchema).rates);
}
