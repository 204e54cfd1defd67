import { createHash } from "node:crypto";
import { existsSync, renameSync } from "node:fs";
import { z } from "zod";
import { readDocument } from "../input/document.js";
import { InputError } from "../model/errors.js";
import { plural, printable } from "../model/text.js";
import { checkWritable, writeOutput } from "../report/files.js";
import type { Predictor } from "./predict/predictor.js";
import { Retrainer, type Review } from "./retraining.js";
import type { RecordedRun } from "./runs.js";

const FORMAT = 1;
const count = z.int().min(0);
const score = z.object({
  algorithm: z.enum(["scaling-model", "nearest-neighbours", "gaussian-process", "boosted-trees"]),
  setting: z.string(),
  error: z.number(),
});
const choice = score.extend({ candidates: z.array(score) });
const stored = z.object({
  version: count,
  firstRun: count,
  endRun: count,
  reviewedRuns: count,
  recipe: z.object({ stageOne: z.record(z.string(), choice), stageTwo: choice }),
  digest: z.string(),
  trainedAt: z.string(),
});

export interface ModelStatus extends Review {
  version: number;
  trainedAt: string;
  trainedRuns: number;
  /** Runs recorded since it was trained. */
  newerRuns: number;
}

export interface ModelInService {
  status: ModelStatus;
  predictor(): Predictor;
  warnings: string[];
}

/** Ties a model to the runs that it was trained on, and to its place among them. */
function digestOf(runs: readonly RecordedRun[], firstRun: number, endRun: number): string {
  const hash = createHash("sha256").update(`${firstRun} ${endRun}`);
  for (const { jobKey, type, count, seconds, completed } of runs.slice(firstRun, endRun)) {
    hash.update(JSON.stringify([jobKey, type.name, count, seconds, completed]));
  }
  return hash.digest("hex");
}

function readModel(path: string): z.output<typeof stored> | null {
  if (!existsSync(path)) return null;
  const { advisorModelFormat } = readDocument(path, z.object({ advisorModelFormat: z.unknown().optional() }));
  if (advisorModelFormat === FORMAT) return readDocument(path, stored);
  const cause = advisorModelFormat === undefined ? "is not an advisor model" : "comes from another version of Fairwarp";
  throw new InputError(`${printable(path)} ${cause}. Give --model the name of a new file.`);
}

/** Loads the stored model, or trains the first, retrains it if that is due, and stores what is then in service. */
export function modelInService(path: string, runs: readonly RecordedRun[], nowMs: number): ModelInService {
  checkWritable(path);
  const earlier = readModel(path);
  const stillFits =
    earlier !== null &&
    earlier.endRun <= earlier.reviewedRuns &&
    earlier.digest === digestOf(runs, earlier.firstRun, earlier.endRun);
  const learner = stillFits ? Retrainer.resuming(earlier) : Retrainer.trainedOn(runs, (earlier?.version ?? 0) + 1);
  const review: Review = stillFits
    ? learner.review(runs)
    : { outcome: "trained", cause: null, championError: null, challengerError: null };

  const { version, firstRun, endRun, reviewedRuns, recipe } = learner.model;
  const trainedAt = version === earlier?.version ? earlier.trainedAt : new Date(nowMs).toISOString();
  if (review.outcome !== "current") {
    const digest = digestOf(runs, firstRun, endRun);
    const file = { advisorModelFormat: FORMAT, version, trainedAt, firstRun, endRun, reviewedRuns, digest, recipe };
    // Renamed into place, so that a reader never meets half a file.
    writeOutput(`${path}.${process.pid}`, `${JSON.stringify(file, null, 2)}\n`);
    renameSync(`${path}.${process.pid}`, path);
  }

  const status = { version, trainedAt, trainedRuns: endRun - firstRun, newerRuns: runs.length - endRun, ...review };
  const warnings = [
    earlier !== null &&
      !stillFits &&
      `The history has been edited since ${printable(path)} was trained, so it was trained anew.`,
    review.outcome === "kept" &&
      review.cause === "drift" &&
      "The model may be stale: recent runs fall outside its intervals, and no retrained one did better. Record more runs.",
    status.newerRuns > status.trainedRuns &&
      `The model may be stale: it has not seen the last ${plural(status.newerRuns, "run")}.`,
  ].filter((warning) => warning !== false);
  return { status, predictor: () => learner.predictor(runs), warnings };
}
