import type { PerResource } from "../model/resources.js";
import { clamp } from "../model/statistics.js";

export interface VgasaJob {
  readonly id: string;
  readonly rate: number | null;
  readonly unitKind?: string | null;
  readonly targetRate: number | null;
  readonly used: Readonly<PerResource>;
  readonly wanted: Readonly<PerResource>;
}

export interface VgasaSnapshot {
  readonly elapsedSeconds: number;
  readonly capacity: Readonly<PerResource>;
  readonly jobs: readonly VgasaJob[];
}

/** The factor by which a job would speed up if its sleep alone were taken away. */
export type HeadroomOf = (job: VgasaJob) => number;

/** What tells the variants apart: the rate that each job is steered to. A job with none runs free. */
export interface ReferenceRule {
  references(snapshot: VgasaSnapshot, headroomOf: HeadroomOf): ReadonlyMap<string, number>;
}

/** With one sample of delay the loop is stable for integral > 0, |proportional| < 1 and 2 proportional + integral < 2. */
export interface VgasaGains {
  proportional: number;
  integral: number;
  /** The fraction of its error that a moving reference rate corrects at each sample. */
  reference: number;
}

/** For each variant, the best by its own aim of the grid that `npm run bench -- compare-tuning` searches. */
export const TUNED_GAINS: Record<"sa" | "fsa" | "esa", VgasaGains> = {
  sa: { proportional: 0.6, integral: 0.5, reference: 0.1 },
  fsa: { proportional: 0.4, integral: 0.5, reference: 0.6 },
  esa: { proportional: 0.4, integral: 0.7, reference: 0.6 },
};

/** A sample with fewer units than this tells little, so it is integrated in proportion. */
const FULL_SAMPLE_UNITS = 6;
const MOST_HEADROOM = 2;

interface Controller {
  sleepSeconds: number;
  errorSeconds: number;
}

/** A PI controller for each job, which sets the sleep in every unit of work from the error in the unit's period. */
export class Vgasa {
  private controllers: Map<string, Controller> = new Map();

  constructor(
    private readonly rule: ReferenceRule,
    private readonly gains: VgasaGains,
  ) {}

  decide(snapshot: VgasaSnapshot): ReadonlyMap<string, { sleepSeconds: number }> {
    if (snapshot.elapsedSeconds === 0) return this.controllers;
    const references = this.rule.references(snapshot, ({ id, rate }) => {
      const sleepingFraction = (rate ?? 0) * (this.controllers.get(id)?.sleepSeconds ?? 0);
      return 1 / Math.max(1 / MOST_HEADROOM, 1 - sleepingFraction);
    });
    const controllers = new Map<string, Controller>();
    for (const { id, rate } of snapshot.jobs) {
      const reference = references.get(id);
      if (!reference || !rate) continue;
      const errorSeconds = 1 / reference - 1 / rate;
      const before = this.controllers.get(id) ?? { sleepSeconds: 0, errorSeconds: 0 };
      const trust = Math.min(1, (Math.max(rate, reference) * snapshot.elapsedSeconds) / FULL_SAMPLE_UNITS);
      const change =
        this.gains.proportional * (errorSeconds - before.errorSeconds) + this.gains.integral * trust * errorSeconds;
      // A sleep longer than the whole period could only be wind-up, as on a job whose units cannot be held.
      const sleepSeconds = clamp(before.sleepSeconds + change, 0, 1 / reference);
      controllers.set(id, { sleepSeconds, errorSeconds });
    }
    this.controllers = controllers;
    return controllers;
  }
}
