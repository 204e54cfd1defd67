import type { PolicyOptions } from "../../control/policy.js";
import { groupBy } from "../../model/statistics.js";
import { formatRecords } from "../../report/csv.js";
import { figure, formatReport, table } from "../../report/html.js";
import { linePlot } from "../../report/plot.js";
import { formatTable } from "../../report/table.js";
import { type MixResult, type SurveyRow, summarize, summarizeByWorkloadCount } from "../survey.js";
import { figureCells } from "./csv.js";
import { RECONSTRUCTED_NOTE, SIMULATED_NOTE } from "./html.js";
import { gainColumns, SURVEY_COLUMNS } from "./tables.js";

const GAIN_CAPTION = "FEA's median gain in score, by number of workloads";

/** What `--json` prints for many random mixes. */
export interface SurveyOutcome extends PolicyOptions {
  simulated: true;
  seed: number;
  mixes: number;
  policies: SurveyRow[];
  byWorkloadCount: SurveyRow[];
}

export function surveyOutcomeOf(mixes: readonly MixResult[], options: PolicyOptions): SurveyOutcome {
  const summaries = { policies: summarize(mixes), byWorkloadCount: summarizeByWorkloadCount(mixes) };
  return { simulated: true, seed: mixes[0]!.seed, mixes: mixes.length, ...options, ...summaries };
}

function headingOf({ mixes, seed, beta, efficiency }: SurveyOutcome): string {
  return `${mixes} random mixes, simulated from seed ${seed}, at beta ${beta} and efficiency ${efficiency}`;
}

function baselinesOf({ policies }: SurveyOutcome): string[] {
  return policies.filter((row) => !Number.isNaN(row.feaGain)).map((row) => row.policy);
}

function rowsByCount({ byWorkloadCount }: SurveyOutcome): SurveyRow[][] {
  return [...groupBy(byWorkloadCount, (row) => row.workloadCount).values()];
}

export function surveyText(outcome: SurveyOutcome): string {
  const baselines = baselinesOf(outcome);
  const gains = `${GAIN_CAPTION}:\n${formatTable(gainColumns(baselines), rowsByCount(outcome))}`;
  const parts = [`${headingOf(outcome)}.`, formatTable(SURVEY_COLUMNS, outcome.policies)];
  return [...parts, ...(baselines.length > 0 ? [gains] : [])].join("\n\n");
}

/** A row for each mix and policy. */
export function surveyCsv(mixes: readonly MixResult[]): string {
  const rows = mixes.flatMap(({ seed, workloadCount, policies }) =>
    policies.map((result) => {
      const { policy, fractionOfOptimum, feaGain } = result;
      return { policy, simulated: true, seed, workloadCount, fractionOfOptimum, feaGain, ...figureCells(result) };
    }),
  );
  return formatRecords(rows);
}

export function surveyHtml(outcome: SurveyOutcome): string {
  const baselines = baselinesOf(outcome);
  const plot = linePlot({
    x: { title: "Workloads in the mix" },
    y: { title: "FEA's gain in score", percent: true },
    series: baselines.map((policy) => ({
      name: `over ${policy}`,
      points: outcome.byWorkloadCount
        .filter((row) => row.policy === policy)
        .map((row) => ({ x: row.workloadCount!, y: row.feaGain })),
    })),
  });
  const gains = {
    title: "FEA's gain",
    blocks: [figure(plot, `${GAIN_CAPTION}. Simulated.`), table(gainColumns(baselines), rowsByCount(outcome))],
  };
  return formatReport({
    title: "Allocation policies compared on random mixes",
    notes: [SIMULATED_NOTE, RECONSTRUCTED_NOTE],
    settings: [["Run", headingOf(outcome)]],
    sections: [
      { title: "Policies", blocks: [table(SURVEY_COLUMNS, outcome.policies)] },
      ...(baselines.length > 0 ? [gains] : []),
    ],
  });
}
