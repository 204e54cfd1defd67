import { formatPercent } from "../../model/units.js";
import { formatInterval } from "../../report/interval.js";
import type { Column } from "../../report/table.js";
import type { Contest, SurveyRow } from "../survey.js";
import { formatGain } from "./tables.js";

function gainRange({ feaGain, feaGainLow, feaGainHigh }: SurveyRow): string | null {
  return Number.isNaN(feaGain) ? null : `${formatGain(feaGainLow)} to ${formatGain(feaGainHigh)}`;
}

export const SURVEY_COLUMNS: Column<SurveyRow>[] = [
  { title: "Policy", value: (row) => row.policy },
  { title: "Of best, median", value: (row) => formatPercent(row.medianFractionOfOptimum, 1) },
  { title: "Worst", value: (row) => formatPercent(row.worstFractionOfOptimum, 1) },
  { title: "Targets", value: (row) => formatPercent(row.targetsMet, 1) },
  { title: "FEA's gain, median", value: scoreGainCell, align: "right" },
  { title: "Quartiles", value: gainRange, align: "right" },
  {
    title: "Beats FEA in",
    value: (row) => (Number.isNaN(row.feaLosses) ? null : formatPercent(row.feaLosses, 1)),
    align: "right",
  },
];

function contestColumn(title: string, key: Contest): Column<SurveyRow> {
  return {
    title,
    align: "right",
    value({ feaAgainst }): string | null {
      const { medianGain, ahead, behind } = feaAgainst![key];
      if (Number.isNaN(medianGain)) return null;
      return `${formatGain(medianGain)}, wins ${formatPercent(ahead)}, loses ${formatPercent(behind)}`;
    },
  };
}

export const CONTEST_COLUMNS: Column<SurveyRow>[] = [
  { title: "Against", value: (row) => row.policy },
  contestColumn("Throughput", "throughput"),
  contestColumn("Worst slowdown", "worstSlowdown"),
  contestColumn("Mean completion", "meanCompletionSeconds"),
];

export function scoreGainCell(row: SurveyRow): string | null {
  return formatGain(row.feaGain);
}

export function fdsCell({ intervals }: SurveyRow): string | null {
  return formatInterval(intervals.fds, (value) => value.toFixed(2));
}

export function fdsGainCell({ intervals }: SurveyRow): string | null {
  return formatInterval(intervals.feaFdsGain, (value) => formatPercent(value, 1), { formatValue: formatGain });
}
