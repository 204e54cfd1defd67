// Stage two: from a job's needs and a setup's specifications to its run time, learned as a correction to the law.
import { mean, sumOf } from "../../model/statistics.js";
import { thinned } from "../learn/algebra.js";
import {
  boostedTrees,
  type Candidate,
  type Choice,
  type GroupedExamples,
  gaussianProcess,
  nearestNeighbours,
  scalingModel,
  Tuned,
} from "../learn/tuning.js";
import type { JobDescription } from "../runs.js";
import { Belief } from "./belief.js";
import type { JobEncoder } from "./features.js";
import type { Point } from "./law.js";
import type { Population } from "./population.js";
import type { StageOne } from "./stage-one.js";

const CANDIDATES: Candidate[] = [
  ...[10_000, 100, 1].map(scalingModel),
  ...[8, 32].map(nearestNeighbours),
  gaussianProcess(1, 10),
  gaussianProcess(0.5, 1),
  boostedTrees(2, 100),
  boostedTrees(4, 20),
];
const MAX_EXAMPLES = 2400;
const MAX_JOB_FEATURES = 16;

/** What to add to the law's log time at a point, for a job with these needs. */
export type Correction = (belief: Belief, point: Point) => number;

export class StageTwo {
  private readonly model: Tuned;

  constructor(
    private readonly population: Population,
    private readonly encoder: JobEncoder,
    stageOne: StageOne,
    earlier?: Choice,
  ) {
    const tuning = { candidates: CANDIDATES, foldCount: 3, exampleLimit: 480, outOfFoldLimit: 480 };
    this.model = new Tuned(this.examplesFrom(stageOne), tuning, earlier);
  }

  get choice(): Choice {
    return this.model.choice;
  }

  /** `heldOutJob` names a job of the history whose runs the correction must not have seen. */
  correctionFor(job: JobDescription, heldOutJob?: string): Correction {
    const predict = this.model.outOfFold(heldOutJob);
    return (belief, point) => predict(this.inputOf(job, belief, point));
  }

  /**
   * No example's needs have seen its own run time: they are stage one's out-of-fold prediction, updated by the other
   * half of that job's runs.
   */
  private examplesFrom(stageOne: StageOne): GroupedExamples {
    const { records, beliefs, scatter } = this.population;
    const share = Math.min(1, MAX_EXAMPLES / sumOf(records, ({ observations }) => observations.length));
    const examples: GroupedExamples = { inputs: [], targets: [], weights: [], groups: [] };
    for (const [row, { job, key }] of records.entries()) {
      const { evidence } = beliefs[row]!;
      const halves = [0, 1].map((half) => evidence.filter((_, at) => at % 2 === half));
      for (const [half, heldOut] of halves.entries()) {
        if (heldOut.length === 0) continue;
        const belief = new Belief(stageOne.heldOutNeeds(row), scatter, halves[1 - half]!);
        for (const { point, logSeconds, staleVariance } of thinned(heldOut, Math.ceil(share * heldOut.length))) {
          examples.inputs.push(this.inputOf(job, belief, point));
          examples.targets.push(logSeconds - belief.lawAt(point));
          examples.weights.push(1 / (belief.moments(belief.project(point)).variance + staleVariance));
          examples.groups.push(key);
        }
      }
    }
    const meanWeight = mean(examples.weights);
    return { ...examples, weights: examples.weights.map((weight) => weight / meanWeight) };
  }

  private inputOf(job: JobDescription, belief: Belief, point: Point): Float64Array {
    const { needs: usual, space } = this.population;
    const memory = point.logMemory - (space.memoryGrid[0]! + space.memoryGrid.at(-1)!) / 2;
    const described = this.encoder.encode(job).subarray(0, MAX_JOB_FEATURES);
    const input = [memory, memory - point.logUnits, belief.spillAt(point)];
    for (let need = 0; need < usual.mean.length; need++) {
      input.push((belief.needs.mean[need]! - usual.mean[need]!) / Math.sqrt(usual.covariance[need]![need]!) / 2);
      if (need > 0) input.push(point.basis[need]!);
    }
    for (const feature of described) input.push(feature, feature * point.logUnits);
    return new Float64Array(input);
  }
}
