// Node and pod lists, in the form of Alibaba's GPU cluster trace.
import type { ColumnNames } from "../../input/columns.js";
import { type Row, readTable, type Table } from "../../input/table.js";
import { InputError } from "../../model/errors.js";
import { type NodeSpec, type Pod, WHOLE_GPU } from "./cluster.js";

const MOST_GPUS_ON_A_NODE = 64;
const AMOUNT = { min: 0, max: 1e12, integer: true };
const GPU_COUNT = { min: 0, max: MOST_GPUS_ON_A_NODE, integer: true };
const NODE_COLUMNS = { required: ["cpu_milli", "memory_mib", "gpu"], optional: ["sn", "model"] };
const POD_COLUMNS = { required: ["cpu_milli", "memory_mib", "num_gpu", "gpu_milli"], optional: ["gpu_spec"] };
export const PACKING_COLUMNS: readonly string[] = [
  ...new Set([NODE_COLUMNS, POD_COLUMNS].flatMap(({ required, optional }) => [...required, ...optional])),
];

function rowsOf(table: Table, what: string): readonly Row[] {
  if (table.rows.length === 0) throw new InputError(`${table.sourceName} has no ${what}. Add one a row.`);
  return table.rows;
}

/** Models are matched whatever their letter case. */
function modelName(text: string): string {
  return text.trim().toUpperCase();
}

export function readNodes(path: string, names?: ColumnNames): NodeSpec[] {
  const table = readTable(path, { ...NODE_COLUMNS, names });
  const nodes = rowsOf(table, "nodes").map((row) => ({
    name: row.optionalText("sn") ?? `line ${row.line}`,
    cpuMilli: row.number("cpu_milli", { ...AMOUNT, min: 1 }),
    memoryMib: row.number("memory_mib", AMOUNT),
    gpus: row.number("gpu", GPU_COUNT),
    model: modelName(row.optionalText("model") ?? ""),
  }));
  if (nodes.every((node) => node.gpus === 0)) {
    throw new InputError(
      `${table.sourceName} has no node with a GPU, so there is nothing to pack. Check its gpu column.`,
    );
  }
  return nodes;
}

function podOf(row: Row): Pod {
  const gpus = row.number("num_gpu", GPU_COUNT);
  const gpuMilli = gpus === 0 ? 0 : row.number("gpu_milli", { min: 1, max: WHOLE_GPU, integer: true });
  if (gpus > 1 && gpuMilli < WHOLE_GPU) {
    throw row.error(`a pod with ${gpus} GPUs takes them whole. Give ${WHOLE_GPU}, or one GPU.`, "gpu_milli");
  }
  const models = (row.optionalText("gpu_spec") ?? "").split("|").map(modelName);
  return {
    cpuMilli: row.number("cpu_milli", AMOUNT),
    memoryMib: row.number("memory_mib", AMOUNT),
    gpus,
    gpuMilli,
    models: [...new Set(models)].filter((model) => model !== "").sort(),
  };
}

export function readPods(path: string, names?: ColumnNames): Pod[] {
  const table = readTable(path, { ...POD_COLUMNS, names });
  const pods = rowsOf(table, "pods").map(podOf);
  if (pods.every((pod) => pod.gpus === 0)) {
    throw new InputError(`${table.sourceName} has no pod that wants a GPU. Check its num_gpu column.`);
  }
  return pods;
}
