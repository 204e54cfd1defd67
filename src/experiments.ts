// The library's `compare` and `simulate`. They load the simulators when first called, which `solve` has no need of.
import { z } from "zod";
import { DEFAULT_BETA, MAX_BETA, MAX_EFFICIENCY, MIN_BETA } from "./allocate/problem.js";
import type { CompareJson } from "./compare/output/outcome.js";
import type { Extras } from "./compare/run.js";
import type { SharingJson } from "./compare/sharing/output.js";
import type { SharingOptions } from "./compare/sharing/run.js";
import type { CustomPolicyFactory } from "./control/policy.js";
import { validate } from "./input/validate.js";
import { PREEMPT_MODES } from "./model/job.js";
import type { ConsolidationJson } from "./sim/consolidation/output.js";
import type { ConsolidationOptions } from "./sim/consolidation/run.js";
import type { Observer, Outputs } from "./sim/outputs.js";
import type { PackingJson, PackingOptions } from "./sim/packing/run.js";
import type { QueueJson } from "./sim/queue/presentation.js";
import type { QueueOptions } from "./sim/queue/run.js";

/** The flags of `fairwarp compare`, with times in seconds. */
export interface CompareOptions extends Extras, Pick<Observer, "onProgress"> {
  /** Built-in names, paths of policy modules, or what such a module would export. */
  policies?: ReadonlyArray<string | CustomPolicyFactory>;
  seed?: number;
  repeat?: number;
  duration?: number;
  beta?: number;
  efficiency?: number;
}

export type CompareResult = CompareJson;

/** For each kind of simulation, its options and its result. */
export interface Simulations {
  sharing: { options: SharingOptions & Observer; result: SharingJson };
  consolidation: { options: ConsolidationOptions & Observer; result: ConsolidationJson };
  queue: { options: QueueOptions & Observer; result: QueueJson };
  packing: { options: PackingOptions & Observer; result: PackingJson };
}

const callback = z.custom<never>((value) => typeof value === "function", "must be a function.");
const policy = z.union([z.string(), callback]);
const listOf = <Item extends z.ZodType>(item: Item): z.ZodArray<Item> => z.array(item).min(1).max(100);
const count = (most: number): z.ZodInt => z.int().min(1).max(most);
const amount = z.number().min(0);
const fraction = amount.max(1);
const beta = z.number().min(MIN_BETA).max(MAX_BETA);
const efficiency = amount.max(MAX_EFFICIENCY);
const common = { seed: z.int().min(0), onProgress: callback };
const observed = { ...common, onWarning: callback };
const column = z.array(z.string());

function optionsOf<Shape extends z.ZodRawShape>(given: unknown, shape: Shape): Partial<z.output<z.ZodObject<Shape>>> {
  return validate(given, z.strictObject(shape).partial(), "options") as Partial<z.output<z.ZodObject<Shape>>>;
}

const RUNNERS: { [Kind in keyof Simulations]: (given: unknown) => Promise<Outputs<Simulations[Kind]["result"]>> } = {
  async sharing(given): Promise<Outputs<SharingJson>> {
    const { runSharing, MAX_HOSTS, MAX_LOAD } = await import("./compare/sharing/run.js");
    const options = optionsOf(given, {
      ...observed,
      hosts: count(MAX_HOSTS),
      policy,
      against: z.array(policy),
      load: amount.min(0.1).max(MAX_LOAD),
      lifetime: amount,
      duration: amount,
      beta,
      efficiency,
    });
    return runSharing(options, options);
  },
  async consolidation(given): Promise<Outputs<ConsolidationJson>> {
    const { runConsolidation, CONSOLIDATION_CHOICES, MAX_HOSTS, MAX_VMS } = await import("./sim/consolidation/run.js");
    const { policies, frameworks, patterns } = CONSOLIDATION_CHOICES;
    const options = optionsOf(given, {
      ...observed,
      trace: z.string(),
      column,
      pattern: z.enum(patterns),
      duration: amount,
      hosts: count(MAX_HOSTS),
      vms: count(MAX_VMS),
      cloudsim: z.boolean(),
      policy: z.enum(policies),
      against: z.array(z.enum(policies)),
      parameter: amount,
      model: z.string(),
      saveModel: z.string(),
      freeze: z.boolean(),
      framework: z.enum(frameworks),
      groupSize: count(MAX_HOSTS).min(2),
      peers: count(1000),
      alarms: z.boolean(),
      latency: amount,
      messageTime: amount,
      checkTime: amount,
    });
    return runConsolidation(options, options);
  },
  async queue(given): Promise<Outputs<QueueJson>> {
    const { runQueue } = await import("./sim/queue/run.js");
    const { MOST_CORES, MOST_GPUS } = await import("./sim/queue/workload.js");
    const options = optionsOf(given, {
      ...observed,
      trace: z.string(),
      column,
      jobs: count(1e6),
      preemption: listOf(policy),
      k: listOf(z.union([z.int().min(1), z.literal(Infinity)])),
      objectives: z.string(),
      reservations: fraction,
      notice: amount,
      urgent: fraction,
      victims: z.enum(PREEMPT_MODES),
      suspension: z.enum(["swap", "freeze"]),
      order: z.enum(["fair-share", "fifo"]),
      halfLife: z.number().positive(),
      estimates: z.boolean(),
      machines: count(1000),
      cores: count(MOST_CORES),
      memory: amount,
      gpus: z.int().min(0).max(MOST_GPUS),
      gpuMemory: amount,
      memoryPerCore: amount,
      repeat: count(1000),
    });
    return runQueue(options, options);
  },
  async packing(given): Promise<Outputs<PackingJson>> {
    const { runPacking } = await import("./sim/packing/run.js");
    const options = optionsOf(given, {
      ...observed,
      nodes: z.string(),
      pods: z.string(),
      column,
      hosts: count(10_000),
      policy: listOf(policy),
      load: amount.min(0.01).max(10),
      repeat: count(1000),
    });
    return runPacking(options, options);
  },
};

/** Gives what `fairwarp simulate KIND --json` prints, with NaN where that has null for a number. */
export async function simulate<Kind extends keyof Simulations>(
  kind: Kind,
  options: Simulations[Kind]["options"] = {},
): Promise<Simulations[Kind]["result"]> {
  validate({ kind }, z.object({ kind: z.enum(Object.keys(RUNNERS)) }));
  return (await RUNNERS[kind](options)).json;
}

/**
 * Simulates a scenario under several policies, and gives what `fairwarp compare --json` prints, with NaN where that has
 * null for a number. The scenario is an example's name, a file's path, or an object shaped like such a file.
 */
export async function compare(scenario: string | object, options: CompareOptions = {}): Promise<CompareResult> {
  const given = optionsOf(options, {
    ...common,
    policies: listOf(policy),
    repeat: count(1000),
    duration: amount,
    beta,
    efficiency,
    sweep: z.boolean(),
    sweepBeta: listOf(beta),
    sweepEfficiency: listOf(efficiency),
    convergence: z.boolean(),
  });
  const { COMPARED_POLICIES } = await import("./control/policies.js");
  const { choosePolicies } = await import("./compare/policy-choice.js");
  const { loadScenario, scenarioFrom } = await import("./compare/scenario-file.js");
  const { compareSimulated, lasting, SIMULATED_REPEATS } = await import("./compare/run.js");
  const { jsonOf } = await import("./compare/output/outcome.js");
  const score = { beta: given.beta ?? DEFAULT_BETA, efficiency: given.efficiency ?? 0 };
  const experiment = {
    scenario: lasting(
      typeof scenario === "string" ? loadScenario(scenario) : scenarioFrom("scenario", scenario),
      given.duration,
    ),
    policies: await choosePolicies(given.policies ?? COMPARED_POLICIES, score),
    options: score,
    seed: given.seed ?? 1,
    repeats: given.repeat ?? SIMULATED_REPEATS,
  };
  return jsonOf(await compareSimulated(experiment, given, given.onProgress));
}
