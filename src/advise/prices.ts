import type { ColumnNames } from "../input/columns.js";
import { type Row, readTable } from "../input/table.js";
import { InputError } from "../model/errors.js";
import { quoted } from "../model/text.js";
import { MIB } from "../model/units.js";
import type { InstanceType } from "./runs.js";

const MAX_TYPES = 5000;
const REQUIRED = ["instance_type", "vcpus", "memory_gib", "usd_per_hour"];
const OPTIONAL = ["provider", "clock_mhz", "gpu_count", "gpus", "gpu_model", "gpu", "gpu_tflops"];
const ALIASES = { instance_type: ["machine_type", "vm_type", "node_type"], vcpus: ["vcpu"] };
export const PRICE_COLUMNS: readonly string[] = [...REQUIRED, ...OPTIONAL];

export interface PriceList {
  sourceName: string;
  /** By name in lower case. */
  types: Map<string, InstanceType>;
}

function typeIn(row: Row): InstanceType {
  const gpuModel = row.optionalText("gpu_model") ?? row.optionalText("gpu") ?? null;
  const gpuCount = row.optionalNumber("gpu_count", { min: 0 }) ?? row.optionalNumber("gpus", { min: 0 });
  return {
    name: row.text("instance_type"),
    provider: row.optionalText("provider")?.toLowerCase() ?? null,
    vcpus: row.number("vcpus", { min: 0.01, max: 1e6 }),
    memoryGib: row.number("memory_gib", { min: 0.01, max: 1e7 }),
    usdPerHour: row.number("usd_per_hour", { min: 0, max: 1e9 }),
    clockMhz: row.optionalNumber("clock_mhz", { min: 0 }) ?? null,
    gpuCount: gpuCount ?? (gpuModel === null ? 0 : 1),
    gpuModel,
    gpuTflops: row.optionalNumber("gpu_tflops", { min: 0 }) ?? null,
  };
}

/** A row whose price is blank is a type with no price, just as if the row were absent. */
export function readPrices(path: string, names?: ColumnNames): PriceList {
  const { sourceName, rows } = readTable(path, {
    required: REQUIRED,
    optional: OPTIONAL,
    aliases: ALIASES,
    names,
    maxBytes: 8 * MIB,
  });
  if (rows.length > MAX_TYPES) {
    throw new InputError(
      `${sourceName} lists more than the limit of ${MAX_TYPES} types. Keep those that you could use.`,
    );
  }
  const types = new Map<string, InstanceType>();
  for (const row of rows.filter((priced) => priced.optionalText("usd_per_hour") !== undefined)) {
    const type = typeIn(row);
    const earlier = types.get(type.name.toLowerCase());
    if (earlier && JSON.stringify(earlier) !== JSON.stringify(type)) {
      throw row.error(`${quoted(type.name)} is listed twice, with different figures. Remove or rename one.`);
    }
    types.set(type.name.toLowerCase(), type);
  }
  if (types.size === 0) throw new InputError(`${sourceName} has no prices. Add a row for each instance type.`);
  return { sourceName, types };
}
