import { z } from "zod";
import { DEFAULT_BETA, MAX_BETA, MAX_EFFICIENCY, MIN_BETA, type Problem, type Workload } from "../model/problem.js";
import { quoted } from "../model/text.js";
import { namedValues, uniqueNames } from "./fields.js";
import { suggestName } from "./spelling.js";
import { validate } from "./validate.js";

/** A problem as users write it. */
export interface ProblemInput extends Problem {
  /** The exponent of the total share in FDS, in place of `efficiency`. */
  lambda?: number;
}

export type Tuning = Pick<Problem, "beta" | "efficiency">;

const MAX_RESOURCES: number = 2048;
const MAX_WORKLOADS: number = 1_000_000;
// Within these ranges no product or quotient in the solver overflows.
const [MIN_AMOUNT, MAX_AMOUNT] = [1e-30, 1e30];
const [MIN_WEIGHT, MAX_WEIGHT] = [1e-9, 1e9];
/** A lambda typed to six places may fall this far below an efficiency of 0. */
const LAMBDA_ROUNDING: number = 1e-5;

function isWithin(value: unknown, low: number, high: number): value is number {
  return typeof value === "number" && value >= low && value <= high;
}

function isAmount(value: unknown): value is number {
  return value === 0 || isWithin(value, MIN_AMOUNT, MAX_AMOUNT);
}

const positive = z.number().positive({ abort: true });
const weight = positive.min(MIN_WEIGHT).max(MAX_WEIGHT);
const amount = z
  .number()
  .min(0, { abort: true })
  .refine(isAmount, `must be 0, or from ${MIN_AMOUNT} to ${MAX_AMOUNT}. Choose another unit.`);

const workloadSchema = z.strictObject({
  name: z.string().min(1),
  demand: namedValues(amount),
  weight: weight.optional(),
  group: z.string().min(1).optional(),
  minRate: amount.optional(),
  maxRate: amount.optional(),
});

const writtenSchema = z.strictObject({
  resources: namedValues(positive.min(MIN_AMOUNT).max(MAX_AMOUNT)),
  workloads: z.array(z.unknown()).max(MAX_WORKLOADS).pipe(z.array(workloadSchema).superRefine(uniqueNames)),
  groups: namedValues(weight).optional(),
  beta: positive.min(MIN_BETA).max(MAX_BETA).optional(),
  efficiency: z.number().min(0).max(MAX_EFFICIENCY).optional(),
  lambda: z.number().optional(),
});

type Written = z.output<typeof writtenSchema>;
type Complain = (path: PropertyKey[], message: string) => void;

function checkWorkloads({ resources, workloads }: Written, complain: Complain): void {
  if (resources.size === 0 || resources.size > MAX_RESOURCES) {
    complain(["resources"], `must have from 1 to ${MAX_RESOURCES} resources with their capacities, such as cpu: 8.`);
    return;
  }
  // Finding a likely spelling is slow, and one mistake is often repeated in every workload.
  const unknown = new Set<string>();
  for (const [at, { demand, minRate = 0, maxRate = Infinity }] of workloads.entries()) {
    if (minRate > maxRate)
      complain(["workloads", at, "minRate"], `must be at most maxRate, ${maxRate}, not ${minRate}.`);
    for (const name of demand.keys()) {
      if (resources.has(name) || unknown.has(name) || unknown.size >= 20) continue;
      unknown.add(name);
      const remedy = suggestName(name, [...resources.keys()]);
      complain(["workloads", at, "demand", name], `${quoted(name)} is not among the resources. ${remedy}`);
    }
  }
}

function efficiencyFromLambda(lambda: number, beta: number, complain: Complain): number {
  const efficiency = (lambda * beta) / (1 - beta) - 1;
  if (beta === 1) {
    complain(["lambda"], "cannot be used with a beta of 1, where it determines nothing. Give efficiency instead.");
  } else if (efficiency < -LAMBDA_ROUNDING) {
    const bound = `${beta > 1 ? "at most" : "at least"} ${Number(((1 - beta) / beta).toPrecision(6))}`;
    complain(["lambda"], `must be ${bound} with a beta of ${beta}, or the best allocation could waste resources.`);
  } else if (efficiency > MAX_EFFICIENCY) {
    complain(["lambda"], `cannot stand for an efficiency above ${MAX_EFFICIENCY}. Bring it nearer to 0.`);
  }
  return Math.max(0, efficiency);
}

/** What `overrides` gives takes the place of what is written. */
export function problemSchema(overrides: Tuning = {}): z.ZodType<Problem> {
  return writtenSchema.transform((written, context): Problem => {
    const complain: Complain = (path, message) => context.addIssue({ code: "custom", path, message });
    checkWorkloads(written, complain);
    const { lambda } = written;
    if (lambda !== undefined && written.efficiency !== undefined) {
      complain(["lambda"], "cannot be given together with efficiency. Remove one of them.");
    }
    const beta = overrides.beta ?? written.beta ?? DEFAULT_BETA;
    const efficiency = overrides.efficiency ?? written.efficiency;
    return {
      resources: Object.fromEntries(written.resources),
      workloads: written.workloads.map((workload) => ({ ...workload, demand: Object.fromEntries(workload.demand) })),
      groups: written.groups && Object.fromEntries(written.groups),
      beta,
      efficiency: efficiency ?? (lambda === undefined ? 0 : efficiencyFromLambda(lambda, beta, complain)),
    };
  });
}

const plainSchema: z.ZodType<Problem> = problemSchema();

function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !(value instanceof Map);
}

function isName(value: unknown): value is string {
  return typeof value === "string" && value !== "";
}

/** The rules of the schema, except that unknown resources are left to the solver, which looks up each name anyway. */
function isSoundWorkload(workload: Workload): boolean {
  if (!isRecord(workload)) return false;
  for (const key in workload) {
    const isKnown = key === "name" || key === "demand" || key === "weight" || key === "group";
    if (!isKnown && key !== "minRate" && key !== "maxRate") return false;
  }
  const { name, demand, weight = 1, group, minRate = 0, maxRate = MAX_AMOUNT } = workload;
  if (!isName(name) || !isRecord(demand) || !(group === undefined || isName(group))) return false;
  for (const resource in demand) if (!isAmount(demand[resource])) return false;
  return isWithin(weight, MIN_WEIGHT, MAX_WEIGHT) && isAmount(minRate) && isAmount(maxRate) && minRate <= maxRate;
}

/**
 * Checks one problem after another. The schema costs many times what a warm solve does, so workloads meet it only
 * when a quick look finds something to explain.
 */
export class ProblemChecker {
  /** Names known to differ from each other, which spares a set while the same workloads keep coming. */
  private distinctNames: readonly string[] = [];

  check(input: ProblemInput): Problem {
    if (isRecord(input) && Array.isArray(input.workloads) && this.areSound(input.workloads)) {
      const rest = plainSchema.safeParse({ ...input, workloads: [] }).data;
      if (rest) return { ...rest, workloads: input.workloads };
    }
    return validate(input, plainSchema);
  }

  private areSound(workloads: readonly Workload[]): boolean {
    if (workloads.length > MAX_WORKLOADS) return false;
    let hasSameNames = workloads.length <= this.distinctNames.length;
    for (let at = 0; at < workloads.length; at++) {
      const workload = workloads[at]!;
      if (!isSoundWorkload(workload)) return false;
      hasSameNames &&= workload.name === this.distinctNames[at];
    }
    if (hasSameNames) return true;
    const names = workloads.map(({ name }) => name);
    if (new Set(names).size < names.length) return false;
    this.distinctNames = names;
    return true;
  }
}
