// --gpu-bind: which of a step's GPUs each of its tasks sees.
import { InputError } from "../model/errors.js";
import { quoted } from "../model/text.js";

const MAX_REPEATS = 1024;

/** Gives the positions of a task's GPUs among those of its step, or null for them all. */
export type GpuBinding = (rank: number, gpuCount: number) => number[] | null;

function positionsUpTo(count: number): number[] {
  return Array.from({ length: count }, (_, position) => position);
}

export function readGpuBinding(text: string): GpuBinding {
  const malformed = new InputError(
    `${quoted(text)} is not a binding. Write none, closest, per_task:N, single:N, map_gpu:0,1 or mask_gpu:0x3,0xc.`,
  );
  const [kind, argument = ""] = text
    .toLowerCase()
    .replace(/^(verbose|quiet),?/, "")
    .split(":");
  if (kind === "" || kind === "none" || kind === "closest") return () => null;
  if (kind === "per_task" || kind === "single") {
    if (!/^[1-9]\d?$/.test(argument)) throw malformed;
    const count = Number(argument);
    if (kind === "single") return (rank, gpuCount) => [Math.floor(rank / count) % gpuCount];
    return (rank, gpuCount) => positionsUpTo(count).map((offset) => (rank * count + offset) % gpuCount);
  }
  if (kind !== "map_gpu" && kind !== "mask_gpu") throw malformed;
  const values = argument.split(",").flatMap((item) => {
    const [, digits, repeats = "1"] = /^((?:0x)?[\da-f]{1,8})(?:\*([1-9]\d*))?$/.exec(item) ?? [];
    const value = kind === "mask_gpu" ? Number.parseInt(digits!, 16) : Number(digits);
    if (Number.isNaN(value) || Number(repeats) > MAX_REPEATS) throw malformed;
    return Array<number>(Number(repeats)).fill(value);
  });
  return (rank, gpuCount) => {
    const value = values[rank % values.length]!;
    return positionsUpTo(gpuCount).filter((position) =>
      kind === "map_gpu" ? position === value : position < 32 && (value >>> position) & 1,
    );
  };
}
