import { z } from "zod";
import { readDocument } from "../../input/document.js";
import { clamp } from "../../model/statistics.js";
import {
  BANDS_TO_CAPACITY,
  bandAmong,
  type LearnedTable,
  LOAD_BANDS,
  SITUATIONS,
} from "../../schedule/consolidation/learner.js";

const FORMAT = "fairwarp-consolidation-model";
/** The bands and the rewards are part of the format: changing either needs a new version. */
const VERSION = 2;
const MAX_VALUE = 1e9;
/** Version 1 has a row for each band of trend with each band of spread, and a column for each band of present load. */
const VERSION_1 = {
  trendEdges: [-0.12, -0.05, -0.015, 0.015, 0.05, 0.12, 0.2],
  spreadEdges: [0.02, 0.04, 0.06, 0.08, 0.11, 0.15],
  rows: 56,
};

function tableSchema(rows: number): z.ZodObject<{ [Key in keyof LearnedTable]: z.ZodType<LearnedTable[Key]> }> {
  return z.object({
    saturationCost: z.number().positive().max(MAX_VALUE),
    values: z.array(z.array(z.number().min(-MAX_VALUE).max(MAX_VALUE)).length(LOAD_BANDS)).length(rows),
    visits: z.array(z.number().min(0)).length(rows),
  });
}

/** Both versions value the same costs in the same unit, so each cell takes the value that version 1 gave its state. */
function fromVersion1({ saturationCost, values, visits }: LearnedTable): LearnedTable {
  const { trendEdges, spreadEdges } = VERSION_1;
  const rows = SITUATIONS.map(
    ({ trend, spread }) => bandAmong(trendEdges, trend) * (spreadEdges.length + 1) + bandAmong(spreadEdges, spread),
  );
  return {
    saturationCost,
    values: SITUATIONS.map(({ trend }, situation) =>
      Array.from({ length: LOAD_BANDS }, (_, band) => {
        // Version 1 filled a machine to the top of its best column, so a load is looked up in the column that it tops.
        const column = clamp(Math.round(band + trend * BANDS_TO_CAPACITY) - 1, 0, LOAD_BANDS - 1);
        return values[rows[situation]!]![column]!;
      }),
    ),
    visits: rows.map((row) => visits[row]!),
  };
}

const headerSchema = z.looseObject({
  format: z.literal(FORMAT, "this is not a consolidation model. Make one with --save-model."),
  version: z.literal(
    [1, VERSION],
    `this Fairwarp reads versions up to ${VERSION}. Upgrade it, or train the model again.`,
  ),
});

const versionsSchema = z.discriminatedUnion("version", [
  tableSchema(VERSION_1.rows).extend({ version: z.literal(1) }),
  tableSchema(SITUATIONS.length).extend({ version: z.literal(VERSION) }),
]);

export const learnedTableSchema: z.ZodType<LearnedTable> = headerSchema
  .transform((model): unknown => model)
  .pipe(versionsSchema)
  .transform(({ version, ...table }) => (version === 1 ? fromVersion1(table) : table));

export function readLearnedTable(path: string): LearnedTable {
  return readDocument(path, learnedTableSchema);
}

export function formatLearnedTable(table: LearnedTable): string {
  return `${JSON.stringify({ format: FORMAT, version: VERSION, ...table })}\n`;
}
