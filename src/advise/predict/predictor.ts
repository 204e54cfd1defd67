import { Random } from "../../model/random.js";
import { GAUSSIAN_REACH_80, groupBy, quantile } from "../../model/statistics.js";
import { addScaled } from "../learn/algebra.js";
import type { Choice } from "../learn/tuning.js";
import { type JobDescription, jobKeyOf, type Run, type Setup } from "../runs.js";
import { augmentedSlowness, effectsAmong, extrapolatedSlowness } from "./augmentation.js";
import { allowingFor, Belief, type Evidence, evidenceAt, likeness, type Needs } from "./belief.js";
import { JobEncoder } from "./features.js";
import { Kinship } from "./kinship.js";
import type { Point } from "./law.js";
import { recordOf, surprisingGap } from "./observations.js";
import { Population } from "./population.js";
import { drawCurves } from "./sampling.js";
import { StageOne, type StageOneChoices } from "./stage-one.js";
import { type Correction, StageTwo } from "./stage-two.js";

const MAX_JOBS = 1500;
const COVERAGE = 0.8;
/** How many rehearsed runs the expectation of a Gaussian's interval is worth. */
const GAUSSIAN_WEIGHT = 10;
const REHEARSALS = 36;
const CHECKS_PER_REHEARSAL = 16;
/** Up to this many setups, it matters which they are: trials bunch where runs are cheap, and say less of the rest. */
const MAX_MIRRORED_SETUPS = 5;

/** What tuning chose. With the runs, it is enough to rebuild a predictor exactly. */
export interface Recipe {
  stageOne: StageOneChoices;
  stageTwo: Choice;
}

export interface Forecast {
  /** By setup: the median log time, and half the width of its 80% interval. */
  logSeconds: number[];
  reaches: number[];
  /** Possible truths, each a log time for every setup. */
  drawCurves(pairCount: number): Float64Array[];
  /** The column in which no other job has this job's value, if there is one. */
  newColumn: string | null;
  ownSetupCount: number;
  /** The factor by which the job's run times last jumped, if they did. */
  change: number | null;
  recipe: Recipe;
}

/** Reorders a job's evidence so that it starts with the setup most like each of the points. */
function moveNearestFirst(evidence: Evidence[], points: readonly Point[]): void {
  for (const [place, point] of points.slice(0, evidence.length).entries()) {
    const nearness = (at: number): number =>
      likeness(point, evidence[at]!.point) + Number(point.key === evidence[at]!.point.key);
    let nearest = place;
    for (let at = place + 1; at < evidence.length; at++) if (nearness(at) > nearness(nearest)) nearest = at;
    [evidence[place], evidence[nearest]] = [evidence[nearest]!, evidence[place]!];
  }
}

/** The two stages, trained on a history. */
export class Predictor {
  readonly recipe: Recipe;
  readonly population: Population;
  private readonly encoder: JobEncoder;
  private readonly kinship: Kinship;
  private readonly effects: number[];
  private readonly gapLimit: number;
  private readonly stageOnes = new Map<string | null, StageOne>();
  private readonly stageTwo: StageTwo;
  private readonly reaches = new Map<string, number>();

  /** `runs` must hold a completed one. With a `recipe`, tuning is skipped. */
  constructor(runs: readonly Run[], recipe?: Recipe) {
    this.gapLimit = surprisingGap(runs);
    const completed = runs.filter((run) => run.completed);
    const newestFirst = [...groupBy(completed.toReversed(), (run) => run.jobKey).values()].slice(0, MAX_JOBS);
    const records = newestFirst.reverse().map((own) => recordOf(own.reverse(), this.gapLimit));
    this.encoder = new JobEncoder(records.map(({ job }) => job));
    this.population = new Population(records, this.encoder);
    this.effects = effectsAmong([...this.population.triedTypes.values()], this.population.space.countsGpus);
    this.kinship = new Kinship(this.population, this.encoder);
    const stageOne = new StageOne(this.population, this.encoder, this.kinship, null, recipe?.stageOne);
    this.stageOnes.set(null, stageOne);
    this.stageTwo = new StageTwo(this.population, this.encoder, stageOne, recipe?.stageTwo);
    this.recipe = { stageOne: stageOne.choices, stageTwo: this.stageTwo.choice };
  }

  /** `ownRuns` are the job's runs so far, which may be newer than the training. */
  forecast(job: JobDescription, ownRuns: readonly Run[], setups: readonly Setup[], augments: boolean = true): Forecast {
    const newColumn = this.newColumnOf(job);
    const stageOne =
      this.stageOnes.get(newColumn) ?? new StageOne(this.population, this.encoder, this.kinship, newColumn);
    this.stageOnes.set(newColumn, stageOne);
    const own = ownRuns.length > 0 ? recordOf(ownRuns, this.gapLimit) : { observations: [], change: null };
    const evidence = own.observations.map((seen) => evidenceAt(this.pointOf(seen.setup, augments), seen));
    const { belief, correctionAt } = this.weigh(stageOne.needsOf(job), evidence, this.stageTwo.correctionFor(job));

    const projections = setups.map((setup) => belief.project(this.pointOf(setup, augments)));
    const corrections = Float64Array.from(projections, ({ point }) => correctionAt(point));
    const moments = projections.map((projection) => belief.moments(projection));
    const reach = this.reachOf(stageOne, newColumn, evidence);
    return {
      logSeconds: moments.map(({ mean }, at) => mean + corrections[at]!),
      reaches: moments.map(({ variance }, at) => {
        // Rehearsal says nothing about untried types or the measured noise of a run, so those are never scaled down.
        const added = Math.min(
          variance,
          projections[at]!.point.slownessVariance + (this.population.repeatVariance ?? 0),
        );
        return Math.sqrt(reach ** 2 * (variance - added) + Math.max(reach, GAUSSIAN_REACH_80) ** 2 * added);
      }),
      drawCurves: (pairCount) => {
        const curves = drawCurves(belief, projections, pairCount, new Random(1));
        for (const curve of curves) addScaled(curve, corrections, 1);
        return curves;
      },
      newColumn,
      ownSetupCount: evidence.length,
      change: own.change,
      recipe: { ...this.recipe, stageOne: stageOne.choices },
    };
  }

  private pointOf(setup: Setup, augments: boolean): Point {
    const { triedTypes, space } = this.population;
    if (triedTypes.has(setup.type.name)) return this.population.pointOf(setup);
    const tried = [...triedTypes.values()];
    const slowness = augments
      ? augmentedSlowness(setup.type, tried, space.countsGpus, this.effects)
      : extrapolatedSlowness(setup.type, tried);
    return space.pointOf(setup, slowness);
  }

  /** Of the columns in which the job's value is new, the one with the fewest values: the broadest kind of novelty. */
  private newColumnOf(job: JobDescription): string | null {
    const key = jobKeyOf(job);
    const others = this.population.records.filter((record) => record.key !== key);
    const columns = this.encoder.textColumns
      .map((column) => ({ column, values: new Set(others.map((record) => record.job.get(column))) }))
      .filter(({ column, values }) => !values.has(job.get(column)));
    return columns.sort((a, b) => a.values.size - b.values.size)[0]?.column ?? null;
  }

  /** The job's runs fix its needs, the needs give stage two's correction, and the runs are weighed again net of it. */
  private weigh(
    described: Needs,
    evidence: Evidence[],
    correction: Correction,
  ): { belief: Belief; correctionAt: (point: Point) => number } {
    const { scatter } = this.population;
    const prior = allowingFor(evidence, described, scatter);
    const first = new Belief(prior, scatter, evidence);
    const correctionAt = (point: Point): number => correction(first, point);
    const net = evidence.map((seen) => evidenceAt(seen.point, seen, correctionAt(seen.point)));
    return { belief: new Belief(prior, scatter, net), correctionAt };
  }

  /**
   * Calibrates the intervals by rehearsal. Jobs of the history are predicted out of fold, knowing runs like those
   * that are known of this job, and the result is the number of standard deviations that covered 80% of the rest.
   */
  private reachOf(stageOne: StageOne, newColumn: string | null, own: readonly Evidence[]): number {
    const knownCount = own.length;
    const trials = knownCount <= MAX_MIRRORED_SETUPS ? own.map(({ point }) => point) : [];
    const situation = JSON.stringify([newColumn, Math.round(Math.log2(1 + knownCount)), trials.map(({ key }) => key)]);
    if (this.reaches.has(situation)) return this.reaches.get(situation)!;
    const { records, beliefs } = this.population;
    const random = new Random(1);
    const rows = random.shuffled([...records.keys()]);
    const misses: number[] = [];
    for (let turn = 0; turn < Math.max(REHEARSALS, rows.length); turn++) {
      if (misses.length >= REHEARSALS * CHECKS_PER_REHEARSAL) break;
      const row = rows[turn % rows.length]!;
      const evidence = random.shuffled(beliefs[row]!.evidence.filter(({ staleVariance }) => staleVariance === 0));
      moveNearestFirst(evidence, trials);
      const known = evidence.splice(0, Math.min(knownCount, Math.floor(0.8 * evidence.length)));
      const correction = this.stageTwo.correctionFor(records[row]!.job, records[row]!.key);
      const { belief, correctionAt } = this.weigh(stageOne.heldOutNeeds(row), known, correction);
      for (const { point, logSeconds, runCount } of evidence.slice(0, CHECKS_PER_REHEARSAL)) {
        const { mean, variance } = belief.moments(belief.project(point));
        const ofMean = variance - this.population.scatter.run * (1 - 1 / runCount);
        misses.push(Math.abs(logSeconds - mean - correctionAt(point)) / Math.sqrt(ofMean));
      }
    }
    // With no runs known a job's errors move together, so it is jobs that count as evidence and not runs.
    const weight =
      knownCount === 0 ? stageOne.groupCount : beliefs.reduce((total, { evidence }) => total + evidence.length - 1, 0);
    const reach =
      (weight * quantile(misses, COVERAGE) + GAUSSIAN_WEIGHT * GAUSSIAN_REACH_80) / (weight + GAUSSIAN_WEIGHT);
    this.reaches.set(situation, reach);
    return reach;
  }
}
