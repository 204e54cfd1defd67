// The models that some jobs give: the scaling law with stage one's needs, and those jobs themselves as neighbours.
import { squaredDistance } from "../learn/algebra.js";
import { type JobDescription, jobKeyOf, type Setup } from "../runs.js";
import { augmentedSlowness, effectsAmong, extrapolatedSlowness } from "./augmentation.js";
import { Belief, type Coefficients, type Evidence, evidenceAt, spillOf, stepOf, widenedToCover } from "./belief.js";
import { JobEncoder } from "./features.js";
import { Kinship } from "./kinship.js";
import type { SetupPoint } from "./law.js";
import { MAX_NEIGHBOURS, type Neighbour, Neighbourhood } from "./neighbours.js";
import type { Observation, ObservedJob } from "./observations.js";
import { Population } from "./population.js";
import type { Prediction } from "./prediction.js";
import { drawCurves } from "./sampling.js";
import { StageOne, type StageOneChoices } from "./stage-one.js";

/** A job, what is known of it, and the setups to predict it on. */
export interface Question {
  job: JobDescription;
  /** The column in which no other job has this job's value, if there is one. */
  newColumn: string | null;
  observations: readonly Observation[];
  setups: readonly Setup[];
  augments: boolean;
}

export interface Predictions {
  points: SetupPoint[];
  law: Prediction;
  /** Null where there is no other job. */
  neighbourhood: Neighbourhood | null;
}

export class Models {
  readonly population: Population;
  readonly encoder: JobEncoder;
  private readonly kinship: Kinship;
  private readonly effects: number[];
  private readonly stageOnes = new Map<string | null, StageOne>();
  private readonly curves = new Map<number, Neighbour["logSecondsAt"]>();

  /** `choicesFor` gives stage one's earlier choices for a kind of new job, which spares it the tuning. */
  constructor(
    records: readonly ObservedJob[],
    private readonly choicesFor: (newColumn: string | null) => StageOneChoices | undefined,
  ) {
    this.encoder = new JobEncoder(records.map(({ job }) => job));
    this.population = new Population(records, this.encoder);
    this.effects = effectsAmong([...this.population.triedTypes.values()], this.population.space.countsGpus);
    this.kinship = new Kinship(this.population, this.encoder);
  }

  stageOneFor(newColumn: string | null): StageOne {
    const stageOne =
      this.stageOnes.get(newColumn) ??
      new StageOne(this.population, this.encoder, this.kinship, newColumn, this.choicesFor(newColumn));
    this.stageOnes.set(newColumn, stageOne);
    return stageOne;
  }

  predictionsOn({ job, newColumn, observations, setups, augments }: Question): Predictions {
    const { population } = this;
    const evidence = observations.map((seen) => evidenceAt(this.pointOf(seen.setup, augments), seen));
    const described = widenedToCover(evidence, this.stageOneFor(newColumn).needsOf(job), population.residual);
    const points = setups.map((setup) => this.pointOf(setup, augments));
    const neighbours = this.neighboursOf(job);
    return {
      points,
      law: this.lawPrediction(described, evidence, points),
      neighbourhood:
        neighbours.length > 0 ? new Neighbourhood(neighbours, population, described, evidence, points) : null,
    };
  }

  private lawPrediction(
    described: Coefficients,
    evidence: readonly Evidence[],
    points: readonly SetupPoint[],
  ): Prediction {
    const belief = new Belief(described, this.population.residual, evidence);
    const projections = points.map((point) => belief.project(point));
    const moments = projections.map((projection) => belief.moments(projection));
    const cliffs = {
      chances: belief.needs.cliffChances,
      centreOf: (cell: number): Float64Array =>
        Float64Array.from(projections, ({ base, exposure }) => base + spillOf(cell) * exposure[stepOf(cell)]!),
    };
    return {
      means: Float64Array.from(moments, ({ mean }) => mean),
      variances: Float64Array.from(moments, ({ variance }) => variance),
      drawCurves: (pairCount, random) => drawCurves(belief, projections, cliffs, pairCount, random),
    };
  }

  /** Of jobs that are equally near, the newer come first. */
  private neighboursOf(job: JobDescription): Neighbour[] {
    const [key, input] = [jobKeyOf(job), this.encoder.encode(job)];
    return this.population.records
      .flatMap((record, row) =>
        record.key === key ? [] : { row, distance: squaredDistance(input, this.encoder.encode(record.job)) },
      )
      .sort((a, b) => a.distance - b.distance || b.row - a.row)
      .slice(0, MAX_NEIGHBOURS)
      .map(({ row, distance }) => ({ distance, logSecondsAt: this.curveOf(row) }));
  }

  private curveOf(row: number): Neighbour["logSecondsAt"] {
    if (!this.curves.has(row)) {
      const belief = this.population.beliefs[row]!;
      const fresh = belief.evidence.filter(({ staleVariance }) => staleVariance === 0);
      const known = new WeakMap(fresh.map(({ point, logSeconds }) => [point, logSeconds]));
      const expectedAt = belief.expectation();
      this.curves.set(row, (point) => {
        if (!known.has(point)) known.set(point, expectedAt(point));
        return known.get(point)!;
      });
    }
    return this.curves.get(row)!;
  }

  private pointOf(setup: Setup, augments: boolean): SetupPoint {
    const { triedTypes, space } = this.population;
    if (triedTypes.has(setup.type.name)) return this.population.pointOf(setup);
    const tried = [...triedTypes.values()];
    const slowness = augments
      ? augmentedSlowness(setup.type, tried, space.countsGpus, this.effects)
      : extrapolatedSlowness(setup.type, tried);
    return space.pointOf(setup, slowness);
  }
}
