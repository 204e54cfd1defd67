import { z } from "zod";
import { readDocument } from "../../input/document.js";
import { type LearnedTable, LOAD_BANDS, SITUATIONS } from "../../schedule/consolidation/learner.js";

const FORMAT = "fairwarp-consolidation-model";
/** The bands and the rewards are part of the format: changing either needs a new version. */
const VERSION = 1;
const MAX_VALUE = 1e9;

const headerSchema = z.looseObject({
  format: z.literal(FORMAT, "this is not a consolidation model. Make one with --save-model."),
  version: z.literal(VERSION, `this Fairwarp reads version ${VERSION} only. Upgrade it, or train the model again.`),
});

const tableSchema = z.object({
  saturationCost: z.number().positive().max(MAX_VALUE),
  values: z.array(z.array(z.number().min(-MAX_VALUE).max(MAX_VALUE)).length(LOAD_BANDS)).length(SITUATIONS),
  visits: z.array(z.number().min(0)).length(SITUATIONS),
});

export const learnedTableSchema: z.ZodType<LearnedTable> = headerSchema
  .transform((model): unknown => model)
  .pipe(tableSchema);

export function readLearnedTable(path: string): LearnedTable {
  return readDocument(path, learnedTableSchema);
}

export function formatLearnedTable(table: LearnedTable): string {
  return `${JSON.stringify({ format: FORMAT, version: VERSION, ...table })}\n`;
}
