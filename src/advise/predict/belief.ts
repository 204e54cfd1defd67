import { mean } from "../../model/statistics.js";
import { addScaled, dot, Factored, vectorOf, zeroVectors } from "../learn/algebra.js";
import { MEMORY_STEPS, type SetupPoint, SPILLS } from "./law.js";
import { runVarianceOf } from "./observations.js";

/**
 * A distribution over a job's coefficients in the scaling law: a Gaussian over the linear ones, and probabilities over
 * a grid of memory cliffs.
 */
export interface Coefficients {
  mean: Float64Array;
  covariance: Float64Array[];
  /** The probability of each cliff, indexed by its amount of memory and then by its slowdown (its spill). */
  cliffChances: Float64Array;
}

/** The variance in a job's log time that the law leaves unexplained, split by which runs share the error. */
export interface ResidualVariance {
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
  point: SetupPoint;
  logSeconds: number;
  runCount: number;
  squares: number;
  staleVariance: number;
}

/** A setup, with the terms that predicting it from the job's runs takes. */
export interface Projection {
  point: SetupPoint;
  /** The needs' covariance times the point's basis. */
  spread: Float64Array;
  explained: Float64Array;
  /** The mean log time with no spill, and what one unit of spill adds at each memory step. */
  base: number;
  exposure: Float64Array;
}

/** Every Evidence is made here, so that V8 gives them all one shape and the loops that read them stay fast. */
export function evidenceAt(point: SetupPoint, seen: Omit<Evidence, "point">): Evidence {
  return {
    point,
    logSeconds: seen.logSeconds,
    runCount: seen.runCount,
    squares: seen.squares,
    staleVariance: seen.staleVariance,
  };
}

export function likeness(a: SetupPoint, b: SetupPoint): number {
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
  readonly needs: Coefficients;
  readonly factored: Factored;
  /** The expected spill that begins at each memory step. */
  private readonly spills = new Float64Array(MEMORY_STEPS);
  private readonly whiteErrors: Float64Array;
  private readonly whiteShortfalls: Float64Array[];

  constructor(
    private readonly prior: Coefficients,
    private readonly residual: ResidualVariance,
    readonly evidence: readonly Evidence[],
  ) {
    const size = evidence.length;
    const spreads = evidence.map(({ point }) => this.spreadOf(point));
    this.factored = new Factored(size, (row, column) => {
      const { point, runCount, staleVariance } = evidence[row]!;
      const noise = row === column ? runVarianceOf(evidence[row], residual.run) / runCount + staleVariance : 0;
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

  /** Returns a function for the expected log time on a setup. It is cheaper than `project`, but gives no variance. */
  expectation(): (point: SetupPoint) => number {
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

  spillAt(point: SetupPoint): number {
    return dot(this.spills, point.shortfalls);
  }

  /** The law alone, at the expected needs. */
  lawAt(point: SetupPoint): number {
    return dot(this.needs.mean, point.basis) + this.spillAt(point);
  }

  project(point: SetupPoint): Projection {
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

  /** The posterior covariance of the log times on two setups, for a fixed cliff and without the noise of a run. */
  covariance(a: Projection, b: Projection): number {
    return this.priorCovariance(a.point, a.spread, b.point) - dot(a.explained, b.explained);
  }

  /** The posterior mean and variance of the log time on a setup, without the noise of a run. */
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

  private spreadOf(point: SetupPoint): Float64Array {
    const spread = new Float64Array(point.basis.length);
    for (let need = 0; need < spread.length; need++) spread[need] = dot(this.prior.covariance[need]!, point.basis);
    return spread;
  }

  private priorCovariance(a: SetupPoint, spreadOfA: Float64Array, b: SetupPoint): number {
    const { smooth, type, setup } = this.residual;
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
 * A job can be a hundred times longer than its description suggests. This widens the prior variance of its work to
 * cover its runs, or the difference would be blamed on poor scaling or a lack of memory.
 */
export function widenedToCover(
  evidence: readonly Evidence[],
  prior: Coefficients,
  residual: ResidualVariance,
): Coefficients {
  if (evidence.length === 0) return prior;
  const expected = new Belief(prior, residual, []);
  const surprise = mean(evidence.map(({ point, logSeconds }) => logSeconds - expected.lawAt(point)));
  const [ofWork, ...rest] = prior.covariance;
  return { ...prior, covariance: [ofWork!.with(0, Math.max(ofWork![0]!, surprise ** 2)), ...rest] };
}
