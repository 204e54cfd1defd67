// How fast is a type that nobody has run? Each tried type yields a made-up record for it: its own measured slowness,
// scaled by the ratio of their specifications, and weighted down by how much they differ. How much each specification
// matters starts from a usual value, which the differences among the tried types then correct.
import { groupBy } from "../../model/statistics.js";
import { dot, vectorOf, weightedMean } from "../learn/algebra.js";
import { fitRidge } from "../learn/regression.js";
import type { InstanceType } from "../runs.js";
import { gpuPower } from "./gpus.js";
import type { Slowness } from "./law.js";
import type { TriedType } from "./population.js";

/** Standard deviations of log time: for any move between types, and added for a move between providers. */
const TRANSFER_DEVIATION = 0.15;
const PROVIDER_DEVIATION = 0.15;
/** Programs gain very unequally from another model of GPU. */
const GPU_MODEL_DEVIATION = 0.35;
/**
 * The prior effect on log time of rated speed, memory per core and size, all as logarithms. The next line has their
 * standard deviations.
 */
export const USUAL_EFFECTS: readonly number[] = [-0.75, 0, 0];
const EFFECT_DEVIATIONS = [0.35, 0.1, 0.1];
/** How far a family's slowness strays from what its specifications explain. */
const FAMILY_DEVIATION = 0.05;
/** A provider that sells a core for less than this part of its usual price is selling a share of one. */
const SHARED_CORE_PRICE = 0.5;
/**
 * The standard deviation added for each unit of log difference in size, in memory per core, or in price beyond what
 * speed explains.
 */
const DEVIATION_PER_DIFFERENCE = 0.2;

function logRatio(a: number | null, b: number | null): number | null {
  return a && b ? Math.log(a / b) : null;
}

function priceGap(a: InstanceType, b: InstanceType, countsGpus: boolean): number {
  const unitPrice = (type: InstanceType): number => type.usdPerHour / (countsGpus ? type.gpuCount : type.vcpus);
  return logRatio(unitPrice(a), unitPrice(b)) ?? 0;
}

/**
 * The log of how much faster a's core or GPU is than b's by their specifications. For unknown GPUs the price stands in.
 */
function paperGain(a: InstanceType, b: InstanceType, countsGpus: boolean): number {
  if (!countsGpus && !(a.gpuCount > 0 && b.gpuCount > 0)) return logRatio(a.clockMhz, b.clockMhz) ?? 0;
  if (a.gpuModel !== null && a.gpuModel === b.gpuModel) return 0;
  return (
    logRatio(gpuPower(a.gpuModel ?? a.name), gpuPower(b.gpuModel ?? b.name)) ??
    logRatio(a.gpuTflops, b.gpuTflops) ??
    priceGap(a, b, countsGpus)
  );
}

function differencesOf(a: InstanceType, b: InstanceType, countsGpus: boolean): [number, number, number] {
  return [
    paperGain(a, b, countsGpus),
    Math.log(a.memoryGib / a.vcpus / (b.memoryGib / b.vcpus)),
    Math.log(a.vcpus / b.vcpus),
  ];
}

function effectOf(differences: readonly number[], effects: readonly number[]): number {
  return dot(Float64Array.from(differences), Float64Array.from(effects));
}

/**
 * Fits the three effects to the tried types by Bayesian linear regression. With each input scaled by its prior
 * deviation, that is ridge regression with a penalty of 1.
 */
export function effectsAmong(tried: readonly TriedType[], countsGpus: boolean): number[] {
  const differences = tried.map(({ type }) => differencesOf(type, tried[0]!.type, countsGpus));
  // The sizes of one family are the same hardware, so together they count once.
  const hardware = differences.map(([gain, memory]) => `${gain.toFixed(2)} ${memory.toFixed(1)}`);
  const sizesOf = groupBy(hardware, (own) => own);
  const deviation = countsGpus ? GPU_MODEL_DEVIATION / 2 : FAMILY_DEVIATION;
  const inputOf = (amounts: ArrayLike<number>): Float64Array =>
    vectorOf(3, (at) => amounts[at]! * EFFECT_DEVIATIONS[at]!);
  const examples = {
    inputs: differences.map(inputOf),
    targets: tried.map(({ slowness }, at) => slowness - effectOf(differences[at]!, USUAL_EFFECTS)),
    weights: hardware.map((own) => 1 / (deviation ** 2 * sizesOf.get(own)!.length)),
  };
  const predict = fitRidge(examples, 1);
  const level = predict(new Float64Array(3));
  return USUAL_EFFECTS.map(
    (usual, at) => usual + predict(inputOf(vectorOf(3, (other) => Number(other === at)))) - level,
  );
}

/** A made-up record of `type`, from one that was measured. */
export function transferred(
  type: InstanceType,
  from: TriedType,
  countsGpus: boolean,
  effects: readonly number[],
): Slowness {
  const differences = differencesOf(type, from.type, countsGpus);
  const [gain, memory, size] = differences;
  const price = priceGap(type, from.type, countsGpus);
  const sameProvider = type.provider === from.type.provider;
  const sameKind = type.gpuCount > 0 === from.type.gpuCount > 0;
  const deviations = [
    TRANSFER_DEVIATION,
    sameProvider ? 0 : PROVIDER_DEVIATION,
    type.gpuModel === from.type.gpuModel ? 0 : GPU_MODEL_DEVIATION,
    EFFECT_DEVIATIONS[0]! * gain,
    ...[size, memory, price - gain, sameKind ? 0 : 3].map((difference) => DEVIATION_PER_DIFFERENCE * difference),
  ];
  const sellsCores = sameProvider && type.gpuCount === 0 && sameKind;
  const sharing = sellsCores ? Math.max(0, Math.log(SHARED_CORE_PRICE) - price) : 0;
  return { value: from.slowness + effectOf(differences, effects) + sharing, variance: Math.hypot(...deviations) ** 2 };
}

export function augmentedSlowness(
  type: InstanceType,
  tried: readonly TriedType[],
  countsGpus: boolean,
  effects: readonly number[],
): Slowness {
  const records = tried.map((from) => transferred(type, from, countsGpus, effects));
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
