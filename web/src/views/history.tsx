import type { VNode } from "preact";
import { useMemo, useState } from "preact/hooks";
import { mergeSamples } from "../../../src/model/sample.js";
import { printable } from "../../../src/model/text.js";
import { formatDuration, HOUR_SECONDS } from "../../../src/model/units.js";
import { linkWith } from "../data/address.js";
import { boundsOf, type Range, rangeOf, useTimeline } from "../data/timeline.js";
import { Empty, ShareKey, Toolbar } from "../parts/basics.js";
import { EventsPanel, FairnessPanel, MemoryPanel, ResourcePanels } from "../parts/machine-panels.js";
import { GroupingPicker, groupingOf, RangePicker } from "../parts/pickers.js";
import { UsagePanel } from "../parts/usage-panel.js";
import type { ViewProps } from "./view.js";

const SPANS = ["1h", "6h", "1d", "7d", "30d", "365d"];

export function HistoryView({ overview, nodes, query }: ViewProps): VNode {
  const { node } = overview;
  const [range, by] = [rangeOf(query) ?? { lastSeconds: HOUR_SECONDS }, groupingOf(query)];
  const timeline = useTimeline(range);
  const { samples, stepSeconds, isLoading, error } = timeline;
  const mean = useMemo(() => (samples.length > 0 ? mergeSamples(samples, 0) : null), [samples.at(0), samples.at(-1)]);
  return (
    <>
      <Toolbar title="History">
        <RangeForm key={JSON.stringify(range)} range={range} />
        <GroupingPicker by={by} />
        <RangePicker range={range} spans={SPANS} />
      </Toolbar>
      {mean ? (
        <>
          <ResourcePanels node={node} timeline={timeline} by={by} sample={mean} />
          <p class="muted footnote row">
            <span>
              Each point is {stepSeconds > 1 ? `a mean over ${formatDuration(stepSeconds)}` : "one second"}, and the
              bars are means over the {formatDuration(mean.seconds)} that were recorded. Drag across a chart to look
              closer.
              {nodes.length > 1 && ` Charts and events are ${printable(node.name)}'s alone.`}
            </span>
            <ShareKey />
          </p>
          <div class="grid">
            <FairnessPanel timeline={timeline} />
            <MemoryPanel node={node} timeline={timeline} by={by} />
            <EventsPanel timeline={timeline} />
          </div>
        </>
      ) : (
        <div class="panel">
          <Empty title={isLoading ? "Loading…" : (error ?? "Nothing was recorded in this range")} />
        </div>
      )}
      <UsagePanel range={range} per={query.per} users={overview.users} nodes={nodes} />
    </>
  );
}

function localInput(timeMs: number): string {
  return new Date(timeMs - new Date(timeMs).getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}

function RangeForm({ range }: { range: Range }): VNode {
  const [[since, until]] = useState(() => boundsOf(range).map(localInput));
  const submit = (event: Event): void => {
    event.preventDefault();
    const fields = new FormData(event.currentTarget as HTMLFormElement);
    const [early, late] = ["since", "until"].map((name) => Date.parse(String(fields.get(name)))).sort((a, b) => a - b);
    const [from, to] = [early!, Math.max(late!, early! + 60_000)].map((ms) => new Date(ms).toISOString());
    location.hash = linkWith({ last: undefined, since: from, until: to });
  };
  const field = (name: string, label: string, value?: string): VNode => (
    <label>
      {label}
      <input name={name} type="datetime-local" max="9999-01-01T00:00" defaultValue={value} required />
    </label>
  );
  return (
    <form class="row" onSubmit={submit}>
      {field("since", "From", since)}
      {field("until", "to", until)}
      <button type="submit">Show</button>
    </form>
  );
}
