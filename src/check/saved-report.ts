import { z } from "zod";
import { parseDocument, readDocument } from "../input/document.js";
import { sourceNameOf } from "../input/text.js";
import { resultsIn } from "./archive.js";
import type { CheckReport } from "./report.js";
import { STEP_NAMES } from "./steps.js";

const resultSchema = z.object({
  step: z.enum(["programs", ...STEP_NAMES]),
  name: z.string(),
  verdict: z.enum(["passed", "failed", "measured", "skipped"]),
  detail: z.string(),
  // JSON writes a figure that is not finite as null.
  figures: z
    .record(
      z.string(),
      z
        .number()
        .nullable()
        .transform((figure) => figure ?? NaN),
    )
    .optional(),
  seconds: z.number(),
});

/** Format 2 added steps and `windowSeconds`, so format 1 needs only that filled in. */
const reportSchema = z.object({
  format: z.literal([1, 2], "must be 1 or 2. A later format needs a later Fairwarp.").transform(() => 2 as const),
  simulated: z.boolean(),
  ok: z.boolean(),
  fairwarp: z.string(),
  kernel: z.string(),
  cpu: z.string(),
  gpu: z.string(),
  startedAt: z.string(),
  seconds: z.number(),
  windowSeconds: z.number().nullable().default(null),
  results: z.array(resultSchema),
});

/** From a check's archive, or the results.json in it. */
export function readSavedReport(path: string): CheckReport {
  const archived = resultsIn(path);
  return archived === null
    ? readDocument(path, reportSchema)
    : parseDocument(archived, sourceNameOf(path), reportSchema);
}
