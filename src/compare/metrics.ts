import type { PolicyOptions } from "../control/policy.js";
import { CPU, gpuResource, type PerResource } from "../model/resources.js";
import { mean, standardDeviation, sumOf } from "../model/statistics.js";
import { type NeutralFigures, neutralFigures } from "./neutral.js";
import { capacityOf, type Epoch, epochsOf, type Scenario } from "./scenario.js";
import { Scorer, type Scores } from "./scorer.js";
import { type ShareOf, settlingSeconds } from "./settling.js";
import type { Trace } from "./trace.js";

const TARGET_TOLERANCE = 0.02;
const FRAME_QUANTILE = 0.99;

/** The figures of one run. NaN stands for a figure that the run does not have. */
export interface RunFigures extends Scores, NeutralFigures {
  /** The time of a frame that 99% of frames keep within, for the worst of the workloads that have a target. */
  frameSecondsP99: number;
  utilization: PerResource;
  targetsMet: number;
  /** The standard deviation of a workload's rate from second to second, over its mean, averaged over workloads. */
  rateVariation: number;
  /** The longest over the start and every later change. */
  settlingSeconds: number;
  workloads: WorkloadFigures[];
}

export interface WorkloadFigures {
  rate: number;
  dominantShare: number;
}

export interface BestFigures {
  score: number;
  workloads: WorkloadFigures[];
}

/** An epoch's part of the second half of the run. */
interface Span {
  scorer: Scorer;
  from: number;
  to: number;
}

/** Turns traces of one scenario into figures: means over the second half of the run, weighted by time. */
export class Assessor {
  readonly best: BestFigures;
  private readonly epochs: Epoch[];
  private readonly spans: Span[];

  constructor(
    private readonly scenario: Scenario,
    options: PolicyOptions,
  ) {
    const half = scenario.durationSeconds / 2;
    this.epochs = epochsOf(scenario).filter((epoch) => epoch.running.length > 0);
    this.spans = this.epochs
      .filter((epoch) => epoch.endSeconds > half)
      .map((epoch) => ({
        scorer: new Scorer(scenario, epoch, options),
        from: Math.max(half, epoch.startSeconds),
        to: epoch.endSeconds,
      }));
    this.best = {
      score: meanOver(this.spans, ({ scorer }) => scorer.bestScore),
      workloads: scenario.workloads.map((_, index) => ({
        rate: this.whileRunning(index, ({ scorer }, at) => scorer.bestRates[at]!),
        dominantShare: this.whileRunning(index, ({ scorer }, at) => scorer.bestShares[at]!),
      })),
    };
  }

  assess(trace: Trace): RunFigures {
    const { scenario, spans } = this;
    const shareOf: ShareOf = (index, from, to) => trace.dominantShareOf(index, scenario.cores, from, to);
    const verdicts = spans.map((span) => {
      const shares = span.scorer.epoch.running.map((index) => shareOf(index, span.from, span.to));
      const rates = span.scorer.epoch.running.map((index) => trace.rateOf(index, "units", span.from, span.to));
      return { ...span, ...span.scorer.scoresOf(shares), ...neutralFigures(scenario, span.scorer.epoch, rates) };
    });
    const workloads = scenario.workloads.map((_, index) => ({
      rate: this.whileRunning(index, ({ from, to }) => trace.rateOf(index, "units", from, to)),
      dominantShare: this.whileRunning(index, ({ from, to }) => shareOf(index, from, to)),
    }));
    return {
      throughput: meanOver(verdicts, ({ throughput }) => throughput),
      worstSlowdown: meanOver(verdicts, ({ worstSlowdown }) => worstSlowdown),
      sharingIncentive: meanOver(verdicts, ({ sharingIncentive }) => sharingIncentive),
      envy: meanOver(verdicts, ({ envy }) => envy),
      frameSecondsP99: this.frameTailOf(trace),
      score: meanOver(verdicts, ({ score }) => score),
      fds: meanOver(verdicts, ({ fds }) => fds),
      jain: meanOver(verdicts, ({ jain }) => jain),
      totalShare: meanOver(verdicts, ({ totalShare }) => totalShare),
      utilization: this.utilizationOf(trace),
      targetsMet: this.targetsMetBy(workloads),
      rateVariation: this.rateVariationOf(trace),
      settlingSeconds: Math.max(...this.epochs.map((epoch) => settlingSeconds(epoch, shareOf))),
      workloads,
    };
  }

  private whileRunning(index: number, valueIn: (span: Span, at: number) => number): number {
    const spans = this.spans.filter(({ scorer }) => scorer.epoch.running.includes(index));
    return meanOver(spans, (span) => valueIn(span, span.scorer.epoch.running.indexOf(index)));
  }

  private utilizationOf(trace: Trace): PerResource {
    const { workloads, durationSeconds, cores } = this.scenario;
    const utilization = Object.fromEntries(Object.keys(capacityOf(this.scenario)).map((resource) => [resource, 0]));
    for (const [index, { device }] of workloads.entries()) {
      const rateOf = (total: "cpuSeconds" | "gpuSeconds" | "spinSeconds"): number =>
        trace.rateOf(index, total, durationSeconds / 2, durationSeconds);
      utilization[CPU]! += (rateOf("cpuSeconds") + rateOf("spinSeconds")) / cores;
      if (device !== null) utilization[gpuResource(device)]! += rateOf("gpuSeconds");
    }
    for (const resource in utilization) utilization[resource] = Math.min(1, utilization[resource]!);
    return utilization;
  }

  /** With no target there is none to miss. */
  private targetsMetBy(figures: readonly WorkloadFigures[]): number {
    const met = this.scenario.workloads.flatMap(({ terms: { targetRate } }, index) => {
      const { rate } = figures[index]!;
      return targetRate === null || Number.isNaN(rate) ? [] : [Number(rate >= targetRate * (1 - TARGET_TOLERANCE))];
    });
    return met.length === 0 ? 1 : mean(met);
  }

  private frameTailOf(trace: Trace): number {
    const tails = this.scenario.workloads.flatMap(({ terms }, index) => {
      const spans = this.spans.filter(({ scorer }) => scorer.epoch.running.includes(index));
      if (terms.targetRate === null || spans.length === 0) return [];
      return [trace.unitSecondsAt(index, FRAME_QUANTILE, spans[0]!.from, spans.at(-1)!.to)];
    });
    return tails.length > 0 ? Math.max(...tails) : Number.NaN;
  }

  private rateVariationOf(trace: Trace): number {
    const variations = this.spans.flatMap(({ scorer, from, to }) =>
      scorer.epoch.running.flatMap((index) => {
        const seconds = Array.from({ length: Math.floor(to - from) }, (_, second) => from + second);
        const rates = seconds.map((start) => trace.rateOf(index, "units", start, start + 1));
        return rates.length > 1 && mean(rates) > 0 ? [{ from, to, value: standardDeviation(rates) / mean(rates) }] : [];
      }),
    );
    return meanOver(variations, ({ value }) => value);
  }
}

function meanOver<T extends { from: number; to: number }>(spans: readonly T[], valueIn: (span: T) => number): number {
  return sumOf(spans, (span) => valueIn(span) * (span.to - span.from)) / sumOf(spans, ({ from, to }) => to - from);
}
