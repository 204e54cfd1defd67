import type { Algorithm } from "../../schedule/consolidation/algorithm.js";
import {
  DEFAULT_SATURATION_COST,
  type LearnedTable,
  Learner,
  mergeTables,
} from "../../schedule/consolidation/learner.js";
import { OUTLOOK_HISTORY_LENGTH } from "../../schedule/consolidation/outlook.js";
import { FixedLimits, Packer, USUAL_SPREADS } from "../../schedule/consolidation/packer.js";
import { FALLBACK_THRESHOLD, ThresholdAlgorithm } from "../../schedule/consolidation/thresholds.js";

export const THRESHOLD_POLICIES = ["thr", "iqr", "mad", "lr"] as const;
export const POLICIES = ["none", ...THRESHOLD_POLICIES, "rl", "heuristic"] as const;
export type ConsolidationPolicyName = (typeof POLICIES)[number];
export type MigratingPolicyName = Exclude<ConsolidationPolicyName, "none">;

/** Each policy's one setting. The first four have CloudSim's values. */
export const PARAMETERS: Record<MigratingPolicyName, { meaning: string; usual: number; low: number; high: number }> = {
  thr: { meaning: "the threshold of load", usual: 0.8, low: 0.05, high: 1 },
  iqr: { meaning: "the interquartile ranges kept free", usual: 1.5, low: 0, high: 10 },
  mad: { meaning: "the median absolute deviations kept free", usual: 2.5, low: 0, high: 20 },
  lr: { meaning: "the factor on the forecast", usual: 1.2, low: 1, high: 10 },
  rl: { meaning: "the cost of a saturated period", usual: DEFAULT_SATURATION_COST, low: 0.1, high: 1000 },
  heuristic: { meaning: "the standard deviations kept free", usual: USUAL_SPREADS, low: 0, high: 10 },
};

export interface ConsolidationPolicySettings {
  cloudsim: boolean;
  parameter?: number;
  /** What the learner starts from. It brings its own parameter. */
  table?: LearnedTable;
  /** The learner keeps to its starting table. */
  frozen?: boolean;
}

/** Makes one policy's algorithm for each manager, and keeps hold of what they learn. */
export class ConsolidationPolicy {
  readonly historyLength: number;
  readonly parameter: number;
  private readonly learners: Learner[] = [];
  private readonly startingTable: LearnedTable | undefined;

  constructor(
    private readonly name: MigratingPolicyName,
    private readonly settings: ConsolidationPolicySettings,
  ) {
    const { parameter = PARAMETERS[name].usual, table } = settings;
    this.startingTable = name === "rl" ? (table ?? new Learner(parameter).table()) : undefined;
    this.parameter = this.startingTable?.saturationCost ?? parameter;
    this.historyLength = name === "rl" ? OUTLOOK_HISTORY_LENGTH : this.createAlgorithm().historyLength;
  }

  createAlgorithm(): Algorithm {
    const { name, parameter } = this;
    if (name === "heuristic") return new Packer(new FixedLimits(parameter));
    if (name !== "rl") return new ThresholdAlgorithm(name, parameter, this.settings.cloudsim);
    const learner = new Learner(this.startingTable);
    this.learners.push(learner);
    return new Packer(learner, this.settings.frozen);
  }

  /** The rule for CloudSim's first placement. With no history, every adaptive policy falls back to one threshold. */
  startingAlgorithm(): Algorithm {
    return new ThresholdAlgorithm("thr", this.name === "thr" ? this.parameter : FALLBACK_THRESHOLD, true);
  }

  /** What the managers have learnt between them, or null under a policy that does not learn. */
  table(): LearnedTable | null {
    return this.learners.length === 0 ? null : mergeTables(this.learners.map((learner) => learner.table()));
  }

  /** Gives every manager the merged table. Returns the messages that this takes: one up and one down for each. */
  shareTables(): number {
    if (this.learners.length < 2 || this.settings.frozen) return 0;
    const merged = this.table()!;
    for (const learner of this.learners) learner.adopt(merged);
    return 2 * this.learners.length;
  }
}
