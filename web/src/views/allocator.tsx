import type { VNode } from "preact";
import { resourceLabel } from "../../../src/model/overview.js";
import { COLOUR_COUNT, type Portion } from "../../../src/model/sample.js";
import { Chart, FIGURE_SCALE, SHARE_SCALE } from "../charts/chart.js";
import type { Scale } from "../charts/plot.js";
import { bandsOf, colourOf, type Series } from "../charts/series.js";
import { rangeOf, useTimeline } from "../data/timeline.js";
import { formatFigure } from "../format.js";
import { Panel, Toolbar } from "../parts/basics.js";
import { FairnessPanel } from "../parts/machine-panels.js";
import { GroupingPicker, groupingOf, LIVE_RANGE, LIVE_SPANS, RangePicker } from "../parts/pickers.js";
import { PolicyForm } from "../parts/policy-form.js";
import type { ViewProps } from "./view.js";

/** The gap spans many orders of magnitude, so it is drawn as its power of ten above the least that matters. */
const GAP_POWERS = 16;
const GAP_SCALE: Scale = {
  max: GAP_POWERS,
  steps: [4, 8],
  format: (height) => (10 ** (height - GAP_POWERS)).toExponential(0).replace("e+0", ""),
};
const COUNT_SCALE: Scale = { ...FIGURE_SCALE, steps: [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 5000] };

const SCORE_SERIES: Series[] = [
  { key: "score", label: "Score", colour: "--accent", look: "area", figureOf: ({ score }) => score },
  { key: "best", label: "Best attainable", colour: "--text", look: "dashed", figureOf: ({ bestScore }) => bestScore },
];

function single(label: string, figureOf: Series["figureOf"]): Series[] {
  return [{ key: label, label, colour: "--accent", look: "area", figureOf }];
}

function dominantShareOf({ measured }: Portion): number {
  return Math.max(0, ...Object.values(measured));
}

export function AllocatorView({ overview: { status, sample }, query }: ViewProps): VNode {
  const [range, by] = [rangeOf(query) ?? LIVE_RANGE, groupingOf(query)];
  const timeline = useTimeline(range);
  const prices = Object.keys(sample.resources).map(
    (resource, at): Series => ({
      key: resource,
      label: resourceLabel(resource),
      colour: colourOf({ colour: at % COLOUR_COUNT }),
      look: at < COLOUR_COUNT ? "line" : "dashed",
      figureOf: ({ resources }) => resources[resource]?.price ?? null,
    }),
  );
  const dominantShares = bandsOf(timeline.samples, by, dominantShareOf)
    .filter(({ key }) => key !== "rest")
    .map((band): Series => ({ ...band, look: "line", figureOf: (one) => band.figureOf(one) || null }));

  return (
    <>
      <PolicyForm status={status} />
      <Toolbar title="Its effect">
        <GroupingPicker by={by} />
        <RangePicker range={range} spans={LIVE_SPANS} />
      </Toolbar>
      <div class="grid">
        <Panel title="Dominant shares" detail={`of each ${by}'s most used resource`}>
          <Chart label="Dominant shares" timeline={timeline} series={dominantShares} scale={SHARE_SCALE} hasKey />
        </Panel>
        <Panel title="Raw score" detail="fairness and efficiency in one figure">
          <Chart label="The score" timeline={timeline} series={SCORE_SERIES} scale={FIGURE_SCALE} hasKey />
        </Panel>
        <FairnessPanel timeline={timeline} />
      </div>
      <Toolbar title="Prices and convergence" />
      <div class="grid">
        <Panel title="Prices" detail="0 while a resource has room">
          <Chart label="Prices" timeline={timeline} series={prices} scale={FIGURE_SCALE} hasKey />
        </Panel>
        <Panel
          title="Duality gap"
          detail="the most that a solve can be off"
          aside={<b>{sample.gap === 0 ? 0 : sample.gap.toExponential(0)}</b>}
        >
          <Chart
            label="The duality gap"
            timeline={timeline}
            series={single("Gap", ({ gap }) => Math.max(0, Math.log10(gap) + GAP_POWERS))}
            scale={GAP_SCALE}
          />
        </Panel>
        <Panel
          title="Iterations"
          detail="for each solve, from the last prices"
          aside={<b>{formatFigure(sample.iterations)}</b>}
        >
          <Chart
            label="Iterations"
            timeline={timeline}
            series={single("Iterations", ({ iterations }) => iterations)}
            scale={COUNT_SCALE}
          />
        </Panel>
      </div>
      <p class="muted footnote">
        FEA is solved under every policy, because its optimum is the yardstick. CPU shares are enforced through{" "}
        {status.cpuControl}.
      </p>
    </>
  );
}
