import { clamp } from "../../model/statistics.js";
import type { Outlook } from "./outlook.js";
import type { LoadLimits } from "./packer.js";

const BANDS_TO_CAPACITY = 40;
/** Loads from 0 to 120% of capacity. */
export const LOAD_BANDS: number = 48;
const TREND_EDGES = [-0.12, -0.05, -0.015, 0.015, 0.05, 0.12, 0.2];
const SPREAD_EDGES = [0.02, 0.04, 0.06, 0.08, 0.11, 0.15];
/** A situation is a band of trend with a band of spread. */
export const SITUATIONS: number = (TREND_EDGES.length + 1) * (SPREAD_EDGES.length + 1);

/** Costs are in periods of one machine's full output. */
export const DEFAULT_SATURATION_COST: number = 2;
const MIGRATION_COST = 1;
const DISCOUNT = 0.9;
/** The step is `scale / (delay + visits)`. It has a floor, so that a change in the load is still followed. */
const STEP = { scale: 3, delay: 100, floor: 0.003 };
/** `persistence` is how much of a trend an imagined load keeps from one period to the next. */
const REHEARSAL = { periods: 500, persistence: 0.3, stepDelay: 8 };
const GOLDEN_RATIO = (Math.sqrt(5) - 1) / 2;

/** All that a learner knows. It is plain data, and survives JSON. */
export interface LearnedTable {
  /** What a period of saturation was taken to cost. The values mean nothing at another price. */
  saturationCost: number;
  /** By situation, then by band of load: the value of holding on to every guest for one more period. */
  values: number[][];
  /** The periods that each situation has learnt from. */
  visits: number[];
}

function bandAmong(edges: readonly number[], value: number): number {
  let band = 0;
  while (band < edges.length && value > edges[band]!) band++;
  return band;
}

/** The outer bands are taken to be as wide as their neighbours. */
function middlesOf(edges: readonly number[]): number[] {
  const bounds = [2 * edges[0]! - edges[1]!, ...edges, 2 * edges.at(-1)! - edges.at(-2)!];
  return bounds.slice(1).map((upper, band) => (bounds[band]! + upper) / 2);
}

function situationOf(trend: number, spread: number): number {
  return bandAmong(TREND_EDGES, trend) * (SPREAD_EDGES.length + 1) + bandAmong(SPREAD_EDGES, spread);
}

/**
 * Tabular Q-learning of how full a machine should be. A machine earns its load each period, and pays for saturation. It
 * may hold its guests, or pay for a migration and drop to the best lower band:
 *
 *     Q(s, b) ← r(b') + discount × max(Q(s', b'), max Q(s', below b') − migration cost)
 *
 * Guests would have varied in the same way on a fuller or emptier machine, so one observed change updates every band of
 * its situation. The learner thus knows what saturation costs without having to explore it.
 */
export class Learner implements LoadLimits {
  private readonly saturationCost: number;
  private readonly values: Float64Array = new Float64Array(SITUATIONS * LOAD_BANDS);
  private readonly visits: Float64Array = new Float64Array(SITUATIONS);
  private readonly fillLimits: Float64Array = new Float64Array(SITUATIONS);
  private readonly shedLimits: Float64Array = new Float64Array(SITUATIONS);
  /** The value of ending the period in each band. */
  private readonly arrivals: Float64Array = new Float64Array(LOAD_BANDS);

  /** Goes on from a table, or starts afresh with the given cost of saturation. */
  constructor(start: LearnedTable | number = DEFAULT_SATURATION_COST) {
    this.saturationCost = typeof start === "number" ? start : start.saturationCost;
    if (typeof start === "number") this.rehearse();
    else this.adopt(start);
  }

  fillLimit({ trend, spread }: Outlook): number {
    return this.fillLimits[situationOf(trend, spread)]!;
  }

  shedLimit({ trend, spread }: Outlook): number {
    return this.shedLimits[situationOf(trend, spread)]!;
  }

  learn(before: Outlook, after: Outlook): void {
    const situation = situationOf(before.trend, before.spread);
    const step = Math.max(STEP.floor, STEP.scale / (STEP.delay + this.visits[situation]!++));
    this.update(situation, after.load - before.load, situationOf(after.trend, after.spread), step);
    this.readLimits(situation);
  }

  table(): LearnedTable {
    const { saturationCost, visits } = this;
    const values: number[][] = [];
    for (let situation = 0, cell = 0; situation < SITUATIONS; situation++) {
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

  private update(situation: number, rise: number, nextSituation: number, step: number): void {
    const { values, arrivals } = this;
    const shift = Math.round(rise * BANDS_TO_CAPACITY);
    this.valueArrivals(nextSituation);
    for (let band = 0, cell = situation * LOAD_BANDS; band < LOAD_BANDS; band++, cell++) {
      const target = arrivals[clamp(band + shift, 0, LOAD_BANDS - 1)]! - this.breachAt(band);
      values[cell]! += step * (target - values[cell]!);
    }
  }

  /** Each end of a period that is saturated bears half of the cost. */
  private breachAt(band: number): number {
    return band >= BANDS_TO_CAPACITY ? this.saturationCost / 2 : 0;
  }

  private valueArrivals(situation: number): void {
    const { values, arrivals } = this;
    let bestBelow = Number.NEGATIVE_INFINITY;
    for (let band = 0; band < LOAD_BANDS; band++) {
      const holding = values[situation * LOAD_BANDS + band]!;
      const reward = Math.min(1, (band + 0.5) / BANDS_TO_CAPACITY) - this.breachAt(band);
      arrivals[band] = reward + DISCOUNT * Math.max(holding, bestBelow - MIGRATION_COST);
      if (holding > bestBelow) bestBelow = holding;
    }
  }

  /** The greedy policy: fill to the best band, and shed from the first band that is worse by more than a migration. */
  private readLimits(situation: number): void {
    const { values } = this;
    const first = situation * LOAD_BANDS;
    let best = 0;
    for (let band = 1; band < BANDS_TO_CAPACITY; band++) if (values[first + band]! > values[first + best]!) best = band;
    const shedding = values[first + best]! - MIGRATION_COST;
    let lastHeld = best;
    while (lastHeld + 1 < LOAD_BANDS && values[first + lastHeld + 1]! >= shedding) lastHeld++;
    this.fillLimits[situation] = (best + 1) / BANDS_TO_CAPACITY;
    this.shedLimits[situation] = (lastHeld + 1) / BANDS_TO_CAPACITY;
  }

  /**
   * An empty table would pack machines blindly for its first hours. So it first learns from imagined loads, which fall
   * back towards their mean with logistic surprises as wide as their spread. Real periods soon outweigh them.
   */
  private rehearse(): void {
    const spreads = middlesOf(SPREAD_EDGES);
    const starts = middlesOf(TREND_EDGES).flatMap((trend) => spreads.map((spread) => ({ trend, spread })));
    for (let period = 0; period < REHEARSAL.periods; period++) {
      const chance = (0.5 + period * GOLDEN_RATIO) % 1;
      const surprise = (Math.log(chance / (1 - chance)) * Math.sqrt(3)) / Math.PI;
      const step = REHEARSAL.stepDelay / (REHEARSAL.stepDelay + period);
      for (const { trend, spread } of starts) {
        const nextTrend = REHEARSAL.persistence * trend + spread * surprise;
        this.update(situationOf(trend, spread), nextTrend - trend, situationOf(nextTrend, spread), step);
      }
    }
    for (let situation = 0; situation < SITUATIONS; situation++) this.readLimits(situation);
  }
}

/** The mean of tables for one cost of saturation, each situation weighted by its visits. */
export function mergeTables(tables: readonly LearnedTable[]): LearnedTable {
  const values: number[][] = [];
  const visits: number[] = [];
  for (let situation = 0; situation < SITUATIONS; situation++) {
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
