// A program that draws, with a promised frame rate, beside one that computes.
import { existsSync } from "node:fs";
import { REBUILD } from "../../host/install.js";
import { formatPercent } from "../../model/units.js";
import type { CheckProgram } from "../programs.js";
import {
  type CheckTrial,
  kernelsOf,
  meterProblem,
  rateAlone,
  type TrialOutcome,
  unlessAbsent,
  verdictOf,
} from "../trial.js";
import { runTogether } from "./sharing.js";

/** Of its rate alone. Left to the driver it would get about half. */
const PROMISED_FRACTION = 0.7;
const MOST_RATE_ERROR = 0.1;
/** Of the time that the frames leave. */
const LEAST_LEFTOVER_USED = 0.7;

export function framesBesideCompute(renderer: CheckProgram, seconds: number): CheckTrial {
  return {
    name: `${renderer.name} beside compute`,
    async run(rig): Promise<TrialOutcome> {
      if (!existsSync(renderer.command[0]!)) {
        return {
          verdict: "skipped",
          detail: `It was not built. Install the ${renderer.name} headers, then ${REBUILD}`,
        };
      }
      const hello = await unlessAbsent(rig, [...renderer.command, "hello"]);
      const [drawing, computing] = [{ ...renderer, shape: [hello.last("passes")!] }, kernelsOf(1)];
      const drawingAlone = await rateAlone(rig, drawing, seconds / 2);
      const computingAlone = await rateAlone(rig, computing, seconds / 2);
      const targetRate = PROMISED_FRACTION * drawingAlone;
      const [frames, compute] = await runTogether(
        rig,
        [{ load: drawing, frames: true, terms: { targetRate, maxRate: targetRate } }, { load: computing }],
        seconds,
      );
      const figures = { frameRate: frames!.rate, targetRate, computeShare: compute!.rate / computingAlone };
      const counted = frames!.unitKind === "frames" ? "" : " The hook counted no frames.";
      const problem = counted || meterProblem(compute!.gpu);
      const kept = Math.abs(figures.frameRate / targetRate - 1) <= MOST_RATE_ERROR;
      const leftoverUsed = figures.computeShare >= LEAST_LEFTOVER_USED * (1 - PROMISED_FRACTION);
      return {
        verdict: verdictOf(kept && leftoverUsed && !problem),
        detail:
          `${figures.frameRate.toFixed(1)} frames a second for ${targetRate.toFixed(1)} promised, on ` +
          `${hello.last("version")}. The compute job kept ${formatPercent(figures.computeShare)} of its speed.${problem}`,
        figures,
      };
    },
  };
}
