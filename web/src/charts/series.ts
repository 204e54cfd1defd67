import type { ResourceId } from "../../../src/model/resources.js";
import type { JobPortion, Portion, Sample } from "../../../src/model/sample.js";
import { sumOf } from "../../../src/model/statistics.js";
import { printable } from "../../../src/model/text.js";

/** More bands than this cannot be told apart. The smaller ones are drawn as one. */
const MAX_BANDS = 12;

export type Grouping = "user" | "job";

export interface Series {
  key: string;
  label: string;
  /** A custom property of the style sheet. */
  colour: string;
  /** Bands are stacked on each other, first lowest. The others stand alone. */
  look: "band" | "hatched-band" | "area" | "line" | "dashed";
  figureOf(sample: Sample): number | null;
}

export function colourOf({ colour }: { colour: number }): string {
  return `--colour-${colour}`;
}

export function isJob(portion: Portion): portion is JobPortion {
  return "id" in portion;
}

export function portionsOf(sample: Sample, by: Grouping): Portion[] {
  return by === "job" ? sample.jobs : sample.users;
}

export function keyOf(portion: Portion): string {
  return isJob(portion) ? portion.id : portion.name;
}

/** A job's name, with its number, as many share a name. */
export function labelOf(portion: Portion): string {
  return printable(isJob(portion) ? `${portion.name} ${portion.id.slice(portion.id.indexOf("-") + 1)}` : portion.name);
}

/** An order that stays put from second to second, so that bands never swap places. */
export function inStackOrder(a: Portion, b: Portion): number {
  return keyOf(a).localeCompare(keyOf(b), "en", { numeric: true });
}

/** A band for each of the users or jobs that had the most of something, and one for the rest. */
export function bandsOf(samples: readonly Sample[], by: Grouping, amountOf: (portion: Portion) => number): Series[] {
  const totals = new Map<string, { portion: Portion; total: number }>();
  for (const sample of samples) {
    for (const portion of portionsOf(sample, by)) {
      const total = (totals.get(keyOf(portion))?.total ?? 0) + amountOf(portion);
      if (total > 0) totals.set(keyOf(portion), { portion, total });
    }
  }
  const largest = [...totals.values()].sort((a, b) => b.total - a.total).slice(0, MAX_BANDS);
  const shown = new Set(largest.map(({ portion }) => keyOf(portion)));
  const amountIn = (sample: Sample, isWanted: (key: string) => boolean): number =>
    sumOf(portionsOf(sample, by), (portion) => (isWanted(keyOf(portion)) ? amountOf(portion) : 0));

  const bands = largest
    .map(({ portion }) => portion)
    .sort(inStackOrder)
    .map(
      (portion): Series => ({
        key: `${by} ${keyOf(portion)}`,
        label: labelOf(portion),
        colour: colourOf(portion),
        look: "band",
        figureOf: (sample) => amountIn(sample, (key) => key === keyOf(portion)),
      }),
    );
  const restOf = (sample: Sample): number => {
    const rest = sumOf(sample.users, amountOf) - amountIn(sample, (key) => shown.has(key));
    // Shares are rounded, which leaves crumbs.
    return rest < 0.002 ? 0 : rest;
  };
  const rest: Series = { key: "rest", label: `Other ${by}s`, colour: "--rest", look: "band", figureOf: restOf };
  return samples.some(restOf) ? [...bands, rest] : bands;
}

export function shareBands(samples: readonly Sample[], by: Grouping, resource: ResourceId): Series[] {
  return [
    ...bandsOf(samples, by, ({ measured }) => measured[resource] ?? 0),
    {
      key: "outside",
      label: "Outside Fairwarp",
      colour: "--rest",
      look: "hatched-band",
      figureOf: ({ resources }) => resources[resource]?.outside ?? 0,
    },
  ];
}
