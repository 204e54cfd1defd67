import { mean } from "../../model/statistics.js";
import { addScaled, dot, Factored, vectorOf, zeroVectors } from "../learn/algebra.js";
import { MEMORY_STEPS, type Point, SPILLS } from "./law.js";
import { runVarianceOf } from "./observations.js";

/** What is known of a job's needs: a Gaussian over the linear ones, and chances over a grid of memory needs. */
export interface Needs {
  mean: Float64Array;
  covariance: Float64Array[];
  /** By memory step, then by spill. */
  cliffChances: Float64Array;
}

/** The variances of what the law leaves unexplained in a job's log time. */
export interface Scatter {
  /** Shared by setups of like size. */
  smooth: number;
  /** Shared by setups of one type. */
  type: number;
  /** Particular to a setup. */
  setup: number;
  /** Particular to a run. */
  run: number;
}

export interface Evidence {
  point: Point;
  logSeconds: number;
  runCount: number;
  squares: number;
  staleVariance: number;
}

/** A point with the part of its covariances that the evidence explains. */
export interface Projection {
  point: Point;
  /** The needs' covariance times the point's basis. */
  spread: Float64Array;
  explained: Float64Array;
  /** The mean log time with no spill, and what one unit of spill adds at each memory step. */
  base: number;
  exposure: Float64Array;
}

/** All evidence is made here, so that it has one shape and the loops that read it stay fast. */
export function evidenceAt(point: Point, seen: Omit<Evidence, "point">): Evidence {
  return {
    point,
    logSeconds: seen.logSeconds,
    runCount: seen.runCount,
    squares: seen.squares,
    staleVariance: seen.staleVariance,
  };
}

export function likeness(a: Point, b: Point): number {
  return Math.exp(-((a.logUnits - b.logUnits) ** 2 + (a.logMemory - b.logMemory) ** 2) / 2);
}

export function spillOf(cell: number): number {
  return SPILLS[cell % SPILLS.length]!;
}

export function stepOf(cell: number): number {
  return Math.floor(cell / SPILLS.length);
}

function transposed(rows: readonly Float64Array[], width: number): Float64Array[] {
  const columns = zeroVectors(width, rows.length);
  for (let row = 0; row < rows.length; row++) {
    for (let column = 0; column < width; column++) columns[column]![row] = rows[row]![column]!;
  }
  return columns;
}

/**
 * A job's needs after seeing some of its runs. Given the memory cliff the law is linear, so this is a mixture of
 * Gaussian processes that share one covariance, and a single factorisation serves them all.
 */
export class Belief {
  readonly needs: Needs;
  readonly factored: Factored;
  /** The expected spill that begins at each memory step. */
  private readonly spills = new Float64Array(MEMORY_STEPS);
  private readonly whiteErrors: Float64Array;
  private readonly whiteShortfalls: Float64Array[];

  constructor(
    private readonly prior: Needs,
    private readonly scatter: Scatter,
    readonly evidence: readonly Evidence[],
  ) {
    const size = evidence.length;
    const spreads = evidence.map(({ point }) => this.spreadOf(point));
    this.factored = new Factored(size, (row, column) => {
      const { point, runCount, staleVariance } = evidence[row]!;
      const noise = row === column ? runVarianceOf(evidence[row], scatter.run) / runCount + staleVariance : 0;
      return this.priorCovariance(point, spreads[row]!, evidence[column]!.point) + noise;
    });
    const whitenedColumns = (rows: Float64Array[], width: number): Float64Array[] =>
      transposed(rows, width).map((column) => this.factored.whiten(column));
    this.whiteErrors = this.factored.whiten(
      vectorOf(size, (at) => evidence[at]!.logSeconds - dot(prior.mean, evidence[at]!.point.basis)),
    );
    this.whiteShortfalls = whitenedColumns(
      evidence.map(({ point }) => point.shortfalls),
      MEMORY_STEPS,
    );

    const cliffChances = this.weighCliffs();
    for (let cell = 0; cell < cliffChances.length; cell++)
      this.spills[stepOf(cell)]! += cliffChances[cell]! * spillOf(cell);
    const gains = whitenedColumns(spreads, prior.mean.length);
    const errors = this.whiteErrorsAfterSpill();
    this.needs = {
      mean: prior.mean.map((value, need) => value + dot(gains[need]!, errors)),
      covariance: prior.covariance.map((row, a) => row.map((value, b) => value - dot(gains[a]!, gains[b]!))),
      cliffChances,
    };
  }

  /** The evidence's errors under the prior needs and the expected spill, times the inverse of their covariance. */
  weightedErrors(): Float64Array {
    return this.factored.solve(
      Float64Array.from(
        this.evidence,
        ({ point, logSeconds }) => logSeconds - dot(this.prior.mean, point.basis) - this.spillAt(point),
      ),
    );
  }

  /** The expected log time at any point, which costs less than its projection. */
  expectation(): (point: Point) => number {
    const errors = this.weightedErrors();
    return (point) => {
      const spread = this.spreadOf(point);
      let expected = dot(this.prior.mean, point.basis) + this.spillAt(point);
      for (let at = 0; at < errors.length; at++) {
        expected += errors[at]! * this.priorCovariance(point, spread, this.evidence[at]!.point);
      }
      return expected;
    };
  }

  spillAt(point: Point): number {
    return dot(this.spills, point.shortfalls);
  }

  /** The law alone, at the expected needs. */
  lawAt(point: Point): number {
    return dot(this.needs.mean, point.basis) + this.spillAt(point);
  }

  project(point: Point): Projection {
    const spread = this.spreadOf(point);
    const explained = new Float64Array(this.evidence.length);
    for (let at = 0; at < explained.length; at++)
      explained[at] = this.priorCovariance(point, spread, this.evidence[at]!.point);
    this.factored.whiten(explained);
    const exposure = point.shortfalls.slice();
    for (let step = 0; step < MEMORY_STEPS; step++) exposure[step]! -= dot(explained, this.whiteShortfalls[step]!);
    return {
      point,
      spread,
      explained,
      base: dot(this.prior.mean, point.basis) + dot(explained, this.whiteErrors),
      exposure,
    };
  }

  /** Between the true log times at two points, for a given cliff. */
  covariance(a: Projection, b: Projection): number {
    return this.priorCovariance(a.point, a.spread, b.point) - dot(a.explained, b.explained);
  }

  /** Of the true log time. */
  moments(projection: Projection): { mean: number; variance: number } {
    const { base, exposure } = projection;
    const { cliffChances } = this.needs;
    const shift = dot(this.spills, exposure);
    let variance = this.covariance(projection, projection);
    for (let cell = 0; cell < cliffChances.length; cell++) {
      variance += cliffChances[cell]! * (spillOf(cell) * exposure[stepOf(cell)]! - shift) ** 2;
    }
    return { mean: base + shift, variance };
  }

  private spreadOf(point: Point): Float64Array {
    const spread = new Float64Array(point.basis.length);
    for (let need = 0; need < spread.length; need++) spread[need] = dot(this.prior.covariance[need]!, point.basis);
    return spread;
  }

  private priorCovariance(a: Point, spreadOfA: Float64Array, b: Point): number {
    const { smooth, type, setup } = this.scatter;
    const ofType = a.typeName === b.typeName ? type + a.slownessVariance + (a.key === b.key ? setup : 0) : 0;
    return dot(spreadOfA, b.basis) + smooth * likeness(a, b) + ofType;
  }

  private weighCliffs(): Float64Array {
    const fits = this.whiteShortfalls.map((shortfall) => dot(shortfall, this.whiteErrors));
    const norms = this.whiteShortfalls.map((shortfall) => dot(shortfall, shortfall));
    const logChances = this.prior.cliffChances.map((chance, cell) => {
      const spill = spillOf(cell);
      return Math.log(chance) + spill * fits[stepOf(cell)]! - (spill ** 2 * norms[stepOf(cell)]!) / 2;
    });
    const highest = Math.max(...logChances);
    const chances = logChances.map((logChance) => Math.exp(logChance - highest));
    const total = chances.reduce((sum, chance) => sum + chance, 0);
    return chances.map((chance) => chance / total);
  }

  private whiteErrorsAfterSpill(): Float64Array {
    const errors = this.whiteErrors.slice();
    for (const [step, shortfall] of this.whiteShortfalls.entries()) addScaled(errors, shortfall, -this.spills[step]!);
    return errors;
  }
}

/**
 * A job can be a hundred times longer than its description suggests. The doubt in its work is widened to reach its
 * runs, or the surprise would be put down to poor scaling and a lack of memory.
 */
export function allowingFor(evidence: readonly Evidence[], prior: Needs, scatter: Scatter): Needs {
  if (evidence.length === 0) return prior;
  const expected = new Belief(prior, scatter, []);
  const surprise = mean(evidence.map(({ point, logSeconds }) => logSeconds - expected.lawAt(point)));
  const [ofWork, ...rest] = prior.covariance;
  return { ...prior, covariance: [ofWork!.with(0, Math.max(ofWork![0]!, surprise ** 2)), ...rest] };
}
