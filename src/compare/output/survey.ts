import type { PolicyOptions } from "../../control/policy.js";
import { groupBy } from "../../model/statistics.js";
import { formatRecords } from "../../report/csv.js";
import { type Block, figure, formatReport, table } from "../../report/html.js";
import { type Axis, linePlot } from "../../report/plot.js";
import { type Column, formatTable } from "../../report/table.js";
import { PAPER_GAMES } from "../random-mix.js";
import { type Averaged, type MixResult, type SurveyRow, summarize, summarizeByWorkloadCount } from "../survey.js";
import { figureCells, neutralCells } from "./csv.js";
import { RECONSTRUCTED_NOTE, SIMULATED_NOTE } from "./html.js";
import { CONTEST_COLUMNS, fdsCell, fdsGainCell, SURVEY_COLUMNS, scoreGainCell } from "./survey-tables.js";
import { neutralColumns } from "./tables.js";

/** What `--json` prints for many mixes. */
export interface SurveyOutcome extends PolicyOptions {
  simulated: true;
  /** Random mixes, or the paper's two games beside more and more compute workloads. */
  experiment: "random" | "paper";
  /** Whether some workloads have twice the weight of others, which vGASA and no control cannot follow. */
  weighted: boolean;
  seed: number;
  mixes: number;
  policies: SurveyRow[];
  byWorkloadCount: SurveyRow[];
}

/** A table that the text and the report both show. */
interface Listing {
  caption: string;
  text: string;
  block: Block;
}

export function surveyOutcomeOf(
  mixes: readonly MixResult[],
  settings: Pick<SurveyOutcome, "experiment" | "weighted" | keyof PolicyOptions>,
): SurveyOutcome {
  const summaries = { policies: summarize(mixes), byWorkloadCount: summarizeByWorkloadCount(mixes) };
  return { simulated: true, seed: mixes[0]!.seed, mixes: mixes.length, ...settings, ...summaries };
}

function headingOf({ experiment, weighted, mixes, seed, beta, efficiency }: SurveyOutcome): string {
  const what = experiment === "paper" ? `mixes of ${PAPER_GAMES} games and compute workloads` : "random mixes";
  const weights = weighted ? "weights of 1 and 2, which vGASA and no control ignore" : "equal weights";
  return `${mixes} ${what} at ${weights}, simulated from seed ${seed}, at beta ${beta} and efficiency ${efficiency}`;
}

function baselinesOf({ policies }: SurveyOutcome): string[] {
  return policies.filter((row) => row.feaAgainst).map((row) => row.policy);
}

function sizeOf({ experiment }: SurveyOutcome): { title: string; of(row: SurveyRow): number } {
  return experiment === "paper"
    ? { title: "Compute workloads", of: (row) => row.workloadCount! - PAPER_GAMES }
    : { title: "Workloads", of: (row) => row.workloadCount! };
}

function listing<Row>(caption: string, columns: Column<Row>[], rows: readonly Row[]): Listing {
  return { caption, text: formatTable(columns, rows), block: table(columns, rows, `${caption}.`) };
}

function listingBySize(
  outcome: SurveyOutcome,
  caption: string,
  policies: readonly string[],
  cellOf: (row: SurveyRow) => string | null,
): Listing {
  const size = sizeOf(outcome);
  const columns: Column<SurveyRow[]>[] = [
    { title: size.title, value: (rows) => size.of(rows[0]!) },
    { title: "Mixes", value: (rows) => rows[0]!.mixes },
    ...policies.map(
      (policy): Column<SurveyRow[]> => ({
        title: policy,
        align: "right",
        value: (rows) => cellOf(rows.find((row) => row.policy === policy)!),
      }),
    ),
  ];
  return listing(caption, columns, [...groupBy(outcome.byWorkloadCount, (row) => row.workloadCount).values()]);
}

function listingsOf(outcome: SurveyOutcome): Listing[] {
  const { policies, experiment } = outcome;
  const baselines = baselinesOf(outcome);
  const contested = policies.filter((row) => row.feaAgainst);
  const names = policies.map(({ policy }) => policy);
  const gains =
    experiment === "paper"
      ? listingBySize(outcome, "FEA's gain in raw FDS over each policy", baselines, fdsGainCell)
      : listingBySize(outcome, "FEA's median gain in score over each policy", baselines, scoreGainCell);
  return [
    listing("Means over the mixes, with 95% intervals", neutralColumns(policies), policies),
    contested.length > 0 &&
      listing(
        "FEA's median gain, and the part of the mixes that it wins and loses by over 1%",
        CONTEST_COLUMNS,
        contested,
      ),
    listing("By the score, which is FEA's own objective", SURVEY_COLUMNS, policies),
    experiment === "paper" && listingBySize(outcome, "Raw FDS, of which higher is better", names, fdsCell),
    contested.length > 0 && gains,
  ].filter((shown) => shown !== false);
}

export function surveyText(outcome: SurveyOutcome): string {
  return [`${headingOf(outcome)}.`, ...listingsOf(outcome).map(({ caption, text }) => `${caption}:\n${text}`)].join(
    "\n\n",
  );
}

/** A row for each mix and policy. */
export function surveyCsv(mixes: readonly MixResult[]): string {
  const rows = mixes.flatMap(({ seed, workloadCount, policies }) =>
    policies.map((result) => {
      const { policy, fractionOfOptimum, feaGain } = result;
      return {
        policy,
        simulated: true,
        seed,
        workloadCount,
        fractionOfOptimum,
        feaGain,
        ...figureCells(result),
        ...neutralCells(result),
      };
    }),
  );
  return formatRecords(rows);
}

function plotBySize(outcome: SurveyOutcome, key: Averaged, y: Axis, caption: string): Block {
  const size = sizeOf(outcome);
  const series = [...groupBy(outcome.byWorkloadCount, (row) => row.policy)].map(([policy, rows]) => ({
    // A policy with nothing to show keeps its place, so that each has one colour in every plot.
    name: rows.some((row) => Number.isFinite(row[key])) ? policy : "",
    points: rows.map((row) => ({ ...row.intervals[key], x: size.of(row), y: row[key] })),
  }));
  return figure(linePlot({ x: { title: size.title }, y, series }), `${caption} The bands are 95% intervals.`);
}

export function surveyHtml(outcome: SurveyOutcome): string {
  const gain = { title: "FEA's gain in raw FDS", percent: true };
  const plots = [
    plotBySize(outcome, "throughput", { title: "Throughput", min: 0 }, "The sum of rates over rates alone."),
    plotBySize(outcome, "worstSlowdown", { title: "Worst slowdown", min: 0 }, "The largest rate alone over rate."),
    plotBySize(outcome, "fds", { title: "Raw FDS" }, "Fairness on Dominant Shares, which FEA maximises."),
    ...(baselinesOf(outcome).length > 0
      ? [plotBySize(outcome, "feaFdsGain", gain, "FEA's gain in raw FDS over each other policy, paired by mix.")]
      : []),
  ];
  return formatReport({
    title: `Allocation policies compared on ${outcome.experiment === "paper" ? "games beside compute work" : "random mixes"}`,
    notes: [SIMULATED_NOTE, RECONSTRUCTED_NOTE],
    plotLabel: "Simulated",
    settings: [["Run", headingOf(outcome)]],
    sections: [
      { title: "Policies", blocks: listingsOf(outcome).map(({ block }) => block) },
      { title: "As the mix grows", blocks: plots },
    ],
  });
}
