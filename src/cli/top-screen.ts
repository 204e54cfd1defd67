import { isActive } from "../model/job.js";
import { attainedOf, idleOf, type JobRow, limitLabel, type Overview, resourceLabel } from "../model/overview.js";
import { CPU, type PerResource, type ResourceId } from "../model/resources.js";
import type { JobPortion, Portion, Sample } from "../model/sample.js";
import { clamp, sum, sumOf } from "../model/statistics.js";
import { printable } from "../model/text.js";
import { formatPercent, formatSize } from "../model/units.js";
import { type Column, displayWidth, formatTable, truncate } from "../report/table.js";
import { formatTime, withLocalTimes } from "./format.js";
import { formatOutside, notableProgramsOf } from "./outside-table.js";

/** The nearest of a terminal's 256 colours to the monitor's. */
const COLOURS = [32, 214, 36, 175, 117, 166, 61, 185];
const BAR_MARGIN = "GPU 10 [] 100% busy, 100% outside".length;
const LONGEST_BAR = 100;
const MOST_OUTSIDE_ROWS = 5;

export interface Screen {
  by: "user" | "job";
  width: number;
  height: number;
  hasColour: boolean;
}

type Row = JobRow & { portion: JobPortion | undefined };

/** Each portion has a letter as well as a colour, so that the bars can be read without colour. */
function markOf(index: number): string {
  return "abcdefghijklmnopqrstuvwxyz"[index] ?? "+";
}

function painted(text: string, { colour }: Portion, { hasColour }: Screen): string {
  return hasColour && text ? `\x1b[30;48;5;${COLOURS[colour]}m${text}\x1b[0m` : text;
}

function barOf(sample: Sample, resource: ResourceId, portions: readonly Portion[], screen: Screen): string {
  const load = sample.resources[resource]!;
  const length = clamp(screen.width - BAR_MARGIN, 10, LONGEST_BAR);
  let [filled, drawn] = [0, 0];
  const cells = (mark: string, share: number): string => {
    filled += share;
    const count = Math.max(0, Math.min(length, Math.round(filled * length)) - drawn);
    drawn += count;
    return mark.repeat(count);
  };
  const bands = portions.map((one, at) => painted(cells(markOf(at), one.measured[resource] ?? 0), one, screen));
  const bar = bands.join("") + cells("+", Math.max(0, load.used - filled)) + cells("/", load.outside) + cells(" ", 1);
  const outside = load.outside >= 0.005 ? `, ${formatPercent(load.outside)} outside` : "";
  const figures = `${formatPercent(1 - idleOf(load)).padStart(4)} busy${outside}`;
  return `${resourceLabel(resource).padEnd(6)} [${bar}] ${truncate(figures, Math.max(1, screen.width - length - 10))}`;
}

function keyOf(portions: readonly Portion[], screen: Screen): string {
  let [key, width] = [" ".repeat(8), 8];
  for (const [at, portion] of portions.entries()) {
    const label = ` ${truncate(printable(portion.name), 16)}  `;
    width += 1 + displayWidth(label);
    if (width >= screen.width || markOf(at) === "+") return `${key}…`;
    key += painted(markOf(at), portion, screen) + label;
  }
  return key.trimEnd();
}

function headlinesOf({ status, node, sample }: Overview): string[] {
  const attained = attainedOf(sample);
  const machine = `${status.node}${status.simulated ? " (a simulated machine)" : ""}${node.state === "up" ? "" : `, ${node.state}`}`;
  const score = attained === null ? "No job is busy" : `Score ${formatPercent(attained)} of the best attainable`;
  return [
    `${machine} at ${formatTime(sample.at)!.slice(-8)}: ${node.running} running, ${node.queued} waiting`,
    `${score} under ${status.policy.name} (beta ${status.policy.beta})${sample.fairness === null ? "" : `, Jain's index ${sample.fairness.toFixed(2)}`}`,
    `Memory ${formatSize(node.usedMemoryBytes)} in use and ${formatSize(node.committedMemoryBytes)} promised, ${formatSize(node.outsideMemoryBytes)} outside jobs, of ${formatSize(node.memoryBytes)}`,
  ];
}

function tableOf({ jobs, sample, node }: Overview): string[] {
  const portions = new Map(sample.jobs.map((job) => [job.id, job]));
  const useOf = ({ portion }: Row): number => (portion ? sum(Object.values(portion.measured)) : -1);
  const rows = jobs
    .filter(isActive)
    .map((job) => ({ ...job, portion: job.state === "running" ? portions.get(job.id) : undefined }))
    .sort((a, b) => useOf(b) - useOf(a));
  const share = (title: string, counts: (resource: string) => boolean): Column<Row> => {
    const total = (shares: PerResource): number => sumOf(Object.keys(shares).filter(counts), (id) => shares[id]!);
    const both = ({ measured, wanted }: Portion): string =>
      `${formatPercent(total(measured))} of ${formatPercent(total(wanted)).padStart(4)}`;
    return {
      title,
      align: "right",
      value: ({ portion }) => (portion && total(portion.wanted) > 0 ? both(portion) : null),
    };
  };
  const columns: Column<Row>[] = [
    { title: "ID", value: ({ id }) => id, align: "left" },
    { title: "NAME", value: ({ name }) => name, align: "left", maxWidth: 16 },
    { title: "USER", value: ({ user }) => user, align: "left", maxWidth: 12 },
    share("CPU/WANTED", (resource) => resource === CPU),
    ...(node.gpus.length > 0 ? [share("GPU/WANTED", (resource) => resource !== CPU)] : []),
    {
      title: "WHY",
      align: "left",
      value: ({ state, reason, portion }) =>
        portion ? limitLabel(portion) : `${state}: ${withLocalTimes(reason ?? "")}`,
    },
  ];
  return rows.length === 0 ? ["No job is running or waiting."] : formatTable(columns, rows).split("\n");
}

/** The overview in no more lines or columns than the screen has. Users' text cannot steer the terminal. */
export function topLines(overview: Overview, screen: Screen): string[] {
  const { sample, node } = overview;
  const fitted = (line: string): string => truncate(printable(line), screen.width);
  const portions = screen.by === "job" ? sample.jobs : sample.users;
  const bars = Object.keys(sample.resources).map((resource) => barOf(sample, resource, portions, screen));
  const head = [...headlinesOf(overview).map(fitted), "", ...bars, keyOf(portions, screen), ""];
  const programs = notableProgramsOf(node).slice(
    0,
    clamp(Math.floor((screen.height - head.length) / 3), 0, MOST_OUTSIDE_ROWS),
  );
  const outside = programs.length > 0 ? ["", ...formatOutside(programs).split("\n")] : [];
  const table = tableOf(overview).slice(0, Math.max(2, screen.height - head.length - outside.length - 1));
  const logins = overview.jobs.filter((job) => job.kind === "login" && isActive(job));
  const unlisted = node.running + node.queued + logins.length - (table.length - 1);
  const rest = unlisted > 0 ? [`… and ${unlisted} more: see \`fairwarp ps\``] : [];
  return [...head, ...[...table, ...rest, ...outside].map(fitted)].slice(0, screen.height);
}
