import type { StepName } from "./steps.js";
import type { TrialOutcome } from "./trial.js";

export interface Result extends TrialOutcome {
  step: StepName | "programs";
  name: string;
  seconds: number;
}

/** results.json in the archive. saved-report.ts reads it, in this format and earlier ones. */
export interface CheckReport {
  format: 2;
  /** The driver is the stand-in that the tests use, so no figure says anything about hardware. */
  simulated: boolean;
  /** No trial failed. */
  ok: boolean;
  fairwarp: string;
  kernel: string;
  cpu: string;
  gpu: string;
  startedAt: string;
  seconds: number;
  /** How long each rate was measured for. Format 1 did not record it. */
  windowSeconds: number | null;
  results: Result[];
}
