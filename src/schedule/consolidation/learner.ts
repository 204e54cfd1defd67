import { clamp } from "../../model/statistics.js";
import type { Outlook } from "./outlook.js";
import type { LoadLimits } from "./packer.js";

/** The table has a column for each mean load from 0 up to 120% of capacity, in steps of 2.5%. */
export const BANDS_TO_CAPACITY: number = 40;
export const LOAD_BANDS: number = 48;
/** Bands of how far the load is above its mean, in standard deviations, and a typical value for each band. */
const DEVIATION_EDGES = [-1, -0.3, 0.3, 1, 2];
const TYPICAL_DEVIATIONS = [-1.4, -0.65, 0, 0.65, 1.4, 2.5];
/** The standard deviations of load that the table has rows for. Limits are interpolated between them. */
const SPREADS = [0.01, 0.03, 0.05, 0.075, 0.1, 0.14, 0.2];
/** Keeps the deviation of a load that never varies finite. */
const LEAST_SPREAD = 0.001;
/** A situation is one row of the table: a band of deviation with a spread. These are a typical outlook of each. */
export const SITUATIONS: ReadonlyArray<Omit<Outlook, "load">> = TYPICAL_DEVIATIONS.flatMap((deviation) =>
  SPREADS.map((spread) => ({ trend: deviation * spread, spread })),
);

/** Costs are in periods of one machine's full output. */
export const DEFAULT_SATURATION_COST: number = 1.25;
const MIGRATION_COST = 1;
const DISCOUNT = 0.9;
/**
 * The learning rate is 1 / (delay + visits). It is small because saturation is rare, and limits that jitter cause
 * migrations. Its floor lets the table follow a change in the load.
 */
const LEARNING_RATE = { delay: 300, floor: 0.0005 };
/** `persistence` is the part of its deviation that a synthetic load keeps from one period to the next. */
const PRETRAINING = { periods: 600, persistence: 0.3, delay: 12 };
const GOLDEN_RATIO = (Math.sqrt(5) - 1) / 2;

/** All that a learner knows. It is plain data, and survives JSON. */
export interface LearnedTable {
  /** What a saturated period was taken to cost. The values do not hold for another cost. */
  saturationCost: number;
  /** By situation, then by mean load: the value of keeping every guest for one more period. */
  values: number[][];
  /** The periods that each situation has learnt from. */
  visits: number[];
}

export function bandAmong(edges: readonly number[], value: number): number {
  let band = 0;
  while (band < edges.length && value > edges[band]!) band++;
  return band;
}

/** Where an outlook lies among the situations. A fraction stands for a spread between those of two rows. */
function positionOf(trend: number, spread: number): number {
  let row = 0;
  while (row < SPREADS.length - 2 && spread > SPREADS[row + 1]!) row++;
  const between = clamp((spread - SPREADS[row]!) / (SPREADS[row + 1]! - SPREADS[row]!), 0, 1);
  return bandAmong(DEVIATION_EDGES, trend / (spread + LEAST_SPREAD)) * SPREADS.length + row + between;
}

function interpolated(values: Float64Array, position: number): number {
  const below = Math.floor(position);
  return position === below
    ? values[below]!
    : values[below]! + (values[below + 1]! - values[below]!) * (position - below);
}

/**
 * Tabular Q-learning of how full a machine should be. Each period a machine earns its mean load m, and pays if it is
 * saturated. It may keep its guests, or pay for a migration and drop to the best lower mean:
 *
 *     Q(s, m) ← m − saturation cost if saturated + discount × max(Q(s', m'), max Q(s', below m') − migration cost)
 *
 * The state holds the mean load and not the present one, because guests stay long after a peak or a dip has passed.
 * Guests would have varied in the same way on a fuller or emptier machine, so one observed period updates its
 * situation at every mean load. The learner thus knows what saturation costs without having to cause it.
 */
export class Learner implements LoadLimits {
  private readonly saturationCost: number;
  private readonly values: Float64Array = new Float64Array(SITUATIONS.length * LOAD_BANDS);
  private readonly visits: Float64Array = new Float64Array(SITUATIONS.length);
  /** By situation: the mean load to fill to, and the one above which to shed. */
  private readonly fillMeans: Float64Array = new Float64Array(SITUATIONS.length);
  private readonly shedMeans: Float64Array = new Float64Array(SITUATIONS.length);
  /** The value of the better action at each mean load, in the situation that a period ended in. */
  private readonly nextValues: Float64Array = new Float64Array(LOAD_BANDS);

  /** Goes on from a table, or starts afresh with the given cost of saturation. */
  constructor(start: LearnedTable | number = DEFAULT_SATURATION_COST) {
    this.saturationCost = typeof start === "number" ? start : start.saturationCost;
    if (typeof start === "number") this.pretrain();
    else this.adopt(start);
  }

  fillLimit({ trend, spread }: Outlook): number {
    return Math.min(1, trend + interpolated(this.fillMeans, positionOf(trend, spread)));
  }

  /** A saturated machine always sheds. Waiting for a peak to pass saves migrations, but leaves far more demand unmet. */
  shedLimit({ trend, spread }: Outlook): number {
    return Math.min(1, trend + interpolated(this.shedMeans, positionOf(trend, spread)));
  }

  learn(before: Outlook, after: Outlook): void {
    const situation = Math.round(positionOf(before.trend, before.spread));
    const next = Math.round(positionOf(after.trend, after.spread));
    const mean = before.load - before.trend;
    const rate = Math.max(LEARNING_RATE.floor, 1 / (LEARNING_RATE.delay + this.visits[situation]!++));
    this.update(situation, next, after.load - mean, after.load - after.trend - mean, rate);
    this.readLimits(situation);
  }

  table(): LearnedTable {
    const { saturationCost, visits } = this;
    const values: number[][] = [];
    for (let situation = 0, cell = 0; situation < SITUATIONS.length; situation++) {
      const row: number[] = [];
      while (row.length < LOAD_BANDS) row.push(this.values[cell++]!);
      values.push(row);
    }
    return { saturationCost, values, visits: Array.from(visits) };
  }

  /** Replaces what it knows with a table for the same cost of saturation. */
  adopt({ values, visits }: LearnedTable): void {
    this.visits.set(visits);
    for (const [situation, row] of values.entries()) {
      this.values.set(row, situation * LOAD_BANDS);
      this.readLimits(situation);
    }
  }

  /** In one period the load came to lie `loadRise` above its earlier mean, and the mean moved by `meanRise`. */
  private update(situation: number, next: number, loadRise: number, meanRise: number, rate: number): void {
    const { values, nextValues } = this;
    let bestBelow = Number.NEGATIVE_INFINITY;
    for (let band = 0; band < LOAD_BANDS; band++) {
      const keeping = values[next * LOAD_BANDS + band]!;
      nextValues[band] = Math.max(keeping, bestBelow - MIGRATION_COST);
      if (keeping > bestBelow) bestBelow = keeping;
    }
    for (let band = 0, cell = situation * LOAD_BANDS; band < LOAD_BANDS; band++, cell++) {
      // A column stands for the means within half a step of its own, of which this part would have been saturated.
      const saturated = clamp(band + (loadRise - 1) * BANDS_TO_CAPACITY + 0.5, 0, 1);
      const later = interpolated(nextValues, clamp(band + meanRise * BANDS_TO_CAPACITY, 0, LOAD_BANDS - 1));
      const target = band / BANDS_TO_CAPACITY - this.saturationCost * saturated + DISCOUNT * later;
      values[cell]! += rate * (target - values[cell]!);
    }
  }

  /** The greedy policy: fill to the mean of highest value, and shed where the value is lower by more than a migration. */
  private readLimits(situation: number): void {
    const { values } = this;
    const first = situation * LOAD_BANDS;
    let best = first;
    for (let cell = first + 1; cell < first + BANDS_TO_CAPACITY; cell++) if (values[cell]! > values[best]!) best = cell;
    // The peak between columns is that of the parabola through the best column and its two neighbours.
    const fallBefore = values[best]! - values[Math.max(first, best - 1)]!;
    const fallAfter = values[best]! - values[best + 1]!;
    const bend = fallBefore + fallAfter;
    const offset = bend > 0 ? clamp((fallBefore - fallAfter) / (2 * bend), -0.5, 0.5) : 0;
    this.fillMeans[situation] = (best - first + offset) / BANDS_TO_CAPACITY;

    const shedding = values[best]! - MIGRATION_COST;
    let lastKept = best;
    while (lastKept + 1 < first + LOAD_BANDS && values[lastKept + 1]! >= shedding) lastKept++;
    const isLast = lastKept + 1 === first + LOAD_BANDS;
    const beyond = isLast ? 0 : (values[lastKept]! - shedding) / (values[lastKept]! - values[lastKept + 1]!);
    this.shedMeans[situation] = (lastKept - first + beyond) / BANDS_TO_CAPACITY;
  }

  /**
   * An empty table would pack machines blindly for its first hours. So it first learns from synthetic loads, which
   * fall back towards their mean with logistic noise as wide as their spread. Real periods then outweigh them.
   */
  private pretrain(): void {
    const { periods, persistence, delay } = PRETRAINING;
    for (let period = 0; period < periods; period++) {
      const quantile = (0.5 + period * GOLDEN_RATIO) % 1;
      const noise = (Math.log(quantile / (1 - quantile)) * Math.sqrt(3)) / Math.PI;
      for (let situation = 0; situation < SITUATIONS.length; situation++) {
        const { trend, spread } = SITUATIONS[situation]!;
        const nextTrend = persistence * trend + spread * noise;
        const next = bandAmong(DEVIATION_EDGES, nextTrend / spread) * SPREADS.length + (situation % SPREADS.length);
        this.update(situation, next, nextTrend, 0, delay / (delay + period));
      }
    }
    for (let situation = 0; situation < SITUATIONS.length; situation++) this.readLimits(situation);
  }
}

/** The mean of tables for one cost of saturation, each situation weighted by its visits. */
export function mergeTables(tables: readonly LearnedTable[]): LearnedTable {
  const values: number[][] = [];
  const visits: number[] = [];
  for (let situation = 0; situation < SITUATIONS.length; situation++) {
    const row = new Array<number>(LOAD_BANDS).fill(0);
    let total = 0;
    for (const table of tables) total += table.visits[situation]!;
    for (const table of tables) {
      const weight = total > 0 ? table.visits[situation]! / total : 1 / tables.length;
      const own = table.values[situation]!;
      for (let band = 0; band < LOAD_BANDS; band++) row[band]! += weight * own[band]!;
    }
    values.push(row);
    visits.push(total / tables.length);
  }
  return { saturationCost: tables[0]!.saturationCost, values, visits };
}
