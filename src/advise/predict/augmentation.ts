// How fast is a type that nobody has run? Each tried type yields a made-up record for it: its own measured slowness,
// scaled by the ratio of their specifications, and weighted down by how much they differ.
import { weightedMean } from "../learn/algebra.js";
import { fitRidge } from "../learn/regression.js";
import type { InstanceType } from "../runs.js";
import { gpuPower } from "./gpus.js";
import type { Slowness } from "./law.js";
import type { TriedType } from "./population.js";

/** Standard deviations of log time: for any move between types, and added for a move between providers. */
const TRANSFER_DEVIATION = 0.15;
const PROVIDER_DEVIATION = 0.15;
/** The part of a difference in specifications that is expected to show in run time, and the doubt in that. */
const PASS_THROUGH = 0.75;
const PASS_THROUGH_DEVIATION = 0.35;
/** The doubt added for each unit of log difference in size, memory a core, or price that speed does not explain. */
const DEVIATION_PER_DIFFERENCE = 0.2;

function logRatio(a: number | null, b: number | null): number | null {
  return a && b ? Math.log(a / b) : null;
}

function priceGap(a: InstanceType, b: InstanceType, countsGpus: boolean): number {
  const unitPrice = (type: InstanceType): number => type.usdPerHour / (countsGpus ? type.gpuCount : type.vcpus);
  return logRatio(unitPrice(a), unitPrice(b)) ?? 0;
}

/** How much faster a's core or GPU is than b's on paper, as a logarithm. Of unknown GPUs, only the price tells. */
function paperGain(a: InstanceType, b: InstanceType, countsGpus: boolean): number {
  if (!countsGpus && !(a.gpuCount > 0 && b.gpuCount > 0)) return logRatio(a.clockMhz, b.clockMhz) ?? 0;
  if (a.gpuModel !== null && a.gpuModel === b.gpuModel) return 0;
  return (
    logRatio(gpuPower(a.gpuModel ?? a.name), gpuPower(b.gpuModel ?? b.name)) ??
    logRatio(a.gpuTflops, b.gpuTflops) ??
    priceGap(a, b, countsGpus)
  );
}

/** A made-up record of `type`, from one that was measured. */
export function transferred(type: InstanceType, from: TriedType, countsGpus: boolean): Slowness {
  const gain = paperGain(type, from.type, countsGpus);
  const differences = [
    Math.log(type.vcpus / from.type.vcpus),
    Math.log(type.memoryGib / type.vcpus / (from.type.memoryGib / from.type.vcpus)),
    priceGap(type, from.type, countsGpus) - gain,
    type.gpuCount > 0 === from.type.gpuCount > 0 ? 0 : 3,
  ];
  const deviations = [
    TRANSFER_DEVIATION,
    type.provider === from.type.provider ? 0 : PROVIDER_DEVIATION,
    PASS_THROUGH_DEVIATION * gain,
    ...differences.map((difference) => DEVIATION_PER_DIFFERENCE * difference),
  ];
  return { value: from.slowness - PASS_THROUGH * gain, variance: Math.hypot(...deviations) ** 2 };
}

export function augmentedSlowness(type: InstanceType, tried: readonly TriedType[], countsGpus: boolean): Slowness {
  const records = tried.map((from) => transferred(type, from, countsGpus));
  const values = records.map(({ value }) => value);
  // Squared, so that a few close types are not outvoted by many distant ones.
  const weights = records.map(({ variance }) => 1 / variance ** 2);
  const value = weightedMean(values, weights);
  const disagreement = weightedMean(
    values.map((other) => (other - value) ** 2),
    weights,
  );
  // The records share their assumptions, so together they are no surer than the best of them.
  return { value, variance: Math.min(...records.map(({ variance }) => variance)) + disagreement };
}

/** Without augmentation: whatever the tried types show about size and memory, extended to this one. */
export function extrapolatedSlowness(type: InstanceType, tried: readonly TriedType[]): Slowness {
  const inputOf = ({ vcpus, memoryGib }: InstanceType): Float64Array =>
    Float64Array.of(Math.log(vcpus), Math.log(memoryGib / vcpus));
  const examples = {
    inputs: tried.map((other) => inputOf(other.type)),
    targets: tried.map(({ slowness }) => slowness),
    weights: tried.map(() => 1),
  };
  return { value: fitRidge(examples, 1)(inputOf(type)), variance: TRANSFER_DEVIATION ** 2 };
}
