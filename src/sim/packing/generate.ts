// A made-up cluster and pod list, for a run with no files.
import type { Random } from "../../model/random.js";
import { type NodeSpec, type Pod, WHOLE_GPU } from "./cluster.js";

const NODE_TYPES = [
  { cpuMilli: 96_000, memoryMib: 512 * 1024, gpus: 8, model: "A100" },
  { cpuMilli: 64_000, memoryMib: 384 * 1024, gpus: 8, model: "V100" },
  { cpuMilli: 64_000, memoryMib: 256 * 1024, gpus: 4, model: "A10" },
  { cpuMilli: 48_000, memoryMib: 192 * 1024, gpus: 2, model: "T4" },
];
const KIND_COUNT = 48;
const POD_COUNT = 1000;

export function generateNodes(count: number, random: Random): NodeSpec[] {
  return Array.from({ length: count }, (_, index) => ({ name: `node${index + 1}`, ...random.pick(NODE_TYPES) }));
}

function generateKind(random: Random): Pod {
  const gpus = random.pick([0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2, 4]);
  const gpuMilli = gpus === 0 ? 0 : gpus === 1 && random.chance(0.55) ? 50 * (2 + random.below(15)) : WHOLE_GPU;
  const cores = Math.ceil(random.logBetween(3, 18) * (gpus === 0 ? 1 : (gpus * gpuMilli) / WHOLE_GPU));
  const models = gpus > 0 && random.chance(0.1) ? ["A100", "V100"] : [];
  return { cpuMilli: cores * 1000, memoryMib: cores * random.pick([2048, 4096]), gpus, gpuMilli, models };
}

/** A few kinds of pod are common and many are rare. */
export function generatePods(random: Random): Pod[] {
  const kinds = Array.from({ length: KIND_COUNT }, () => generateKind(random));
  return Array.from({ length: POD_COUNT }, () => kinds[Math.floor(KIND_COUNT * random.next() ** 2)]!);
}
