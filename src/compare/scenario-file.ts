import { existsSync, readdirSync } from "node:fs";
import { basename, extname, join } from "node:path";
import { packagePath } from "../host/install.js";
import { readDocument } from "../input/document.js";
import { suggestName } from "../input/spelling.js";
import { validate } from "../input/validate.js";
import { InputError } from "../model/errors.js";
import { gpuResource } from "../model/resources.js";
import { quoted } from "../model/text.js";
import { MIB } from "../model/units.js";
import type { SimulatedWorkload } from "../sim/host/workload.js";
import type { Scenario, ScenarioWorkload, WorkloadPhase } from "./scenario.js";
import { type ScenarioFields, scenarioSchema, type WorkloadFields } from "./scenario-schema.js";

const EXAMPLES = packagePath("examples/scenarios");

export function exampleNames(): string[] {
  return readdirSync(EXAMPLES).map((file) => basename(file, ".yaml"));
}

/** Reads a file, standard input for `-`, or the example of that name. A file wins over an example. */
export function loadScenario(nameOrPath: string, live: boolean = false): Scenario {
  const path = nameOrPath === "-" ? nameOrPath : pathOf(nameOrPath);
  const fields = readDocument(path, scenarioSchema(live), { maxBytes: MIB });
  return toScenario(path === "-" ? "scenario" : basename(path, extname(path)), fields);
}

/** A scenario from a value shaped like a scenario file. */
export function scenarioFrom(name: string, value: unknown): Scenario {
  return toScenario(name, validate(value, scenarioSchema(false), name));
}

function pathOf(nameOrPath: string): string {
  if (nameOrPath.includes("/") || existsSync(nameOrPath)) return nameOrPath;
  const names = exampleNames();
  const name = nameOrPath.toLowerCase().replace(/\.yaml$/, "");
  if (names.includes(name)) return join(EXAMPLES, `${name}.yaml`);
  const remedy = suggestName(name, [...names, "random", "paper"]);
  throw new InputError(`There is no scenario file or example called ${quoted(nameOrPath)}. ${remedy}`);
}

function toScenario(name: string, fields: ScenarioFields): Scenario {
  const { cores, gpus } = fields.host;
  let dealt = 0;
  const workloads = fields.workloads.map((workload) => {
    const usesGpu = workload.gpu || workload.phases.some((phase) => phase.gpu);
    return toWorkload(workload, workload.device ?? (usesGpu ? dealt++ % gpus : null), fields);
  });
  const { noise, delay: delaySeconds, duration: durationSeconds } = fields;
  return { name, cores, gpus, noise, delaySeconds, durationSeconds, workloads };
}

function toWorkload(fields: WorkloadFields, device: number | null, scenario: ScenarioFields): ScenarioWorkload {
  const { name, user, weight, command } = fields;
  const words = typeof command === "string" ? ["sh", "-c", command] : (command?.map(String) ?? null);
  return {
    name,
    terms: {
      id: name,
      group: user ?? null,
      groupWeight: (user === undefined ? undefined : scenario.users?.get(user)) ?? 1,
      weight,
      targetRate: fields.targetRate ?? null,
      // A modelled workload keeps to its own limit, and the estimator has to find it. A command must be held to it.
      maxRate: words ? (fields.maxRate ?? null) : null,
      maxCpus: null,
      reserved: {},
    },
    startSeconds: fields.start,
    stopSeconds: fields.stop ?? Infinity,
    phases: fields.cpu || fields.gpu ? phasesOf(fields, device) : [],
    command: words,
    frames: fields.frames,
    device,
  };
}

/** A phase keeps whatever it does not name from the one before. */
function phasesOf(fields: WorkloadFields, device: number | null): WorkloadPhase[] {
  const { processes, alternates, spins, variation } = fields;
  const gpu = gpuResource(device ?? 0);
  const unitKind = fields.frames || fields.targetRate !== undefined ? "frames" : "launches";
  let model: SimulatedWorkload = {
    cpuSeconds: 0,
    gpuSeconds: 0,
    gpu,
    processes,
    alternates,
    spins,
    variation,
    unitKind,
  };
  return [{ ...fields, at: fields.start }, ...fields.phases].map((phase) => {
    model = {
      ...model,
      cpuSeconds: phase.cpu ?? model.cpuSeconds,
      gpuSeconds: phase.gpu ?? model.gpuSeconds,
      threads: phase.threads ?? model.threads,
      maxRate: phase.maxRate ?? model.maxRate,
    };
    return { atSeconds: phase.at, model };
  });
}
