import type { VNode } from "preact";
import { useMemo, useState } from "preact/hooks";
import type { UsageRow } from "../../../src/model/lab.js";
import type { Overview } from "../../../src/model/overview.js";
import { mergeSamples } from "../../../src/model/sample.js";
import { sumOf } from "../../../src/model/statistics.js";
import { printable } from "../../../src/model/text.js";
import { formatDuration, HOUR_SECONDS } from "../../../src/model/units.js";
import { colourOf } from "../charts/series.js";
import { linkTo, linkWith, withQuery } from "../data/address.js";
import { useLoaded } from "../data/answers.js";
import { call } from "../data/api.js";
import { boundsOf, type Range, rangeOf, useTimeline } from "../data/timeline.js";
import { formatShare } from "../format.js";
import { Empty, Panel, Problem, ShareBar, ShareKey, Swatch, Toolbar } from "../parts/basics.js";
import { EventsPanel, FairnessPanel, MemoryPanel, ResourcePanels } from "../parts/machine-panels.js";
import { GroupingPicker, groupingOf, RangePicker } from "../parts/pickers.js";
import type { ViewProps } from "./view.js";

const SPANS = ["1h", "6h", "1d", "7d", "30d", "365d"];

export function HistoryView({ overview, query }: ViewProps): VNode {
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
              bars are means over the range. Drag across a chart to look closer.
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
      <Usage range={range} users={overview.users} />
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

function Usage({ range, users }: { range: Range; users: Overview["users"] }): VNode {
  const { value: rows, error } = useLoaded<(UsageRow & { user: string })[]>({
    key: JSON.stringify(range),
    load: (signal) => {
      const [since, until] = boundsOf(range).map((ms) => new Date(ms).toISOString());
      return call(withQuery("/usage", { since, until }), { signal });
    },
    againSeconds: () => 60,
  });
  const hours = (seconds: number): string => (seconds / HOUR_SECONDS).toFixed(2);
  const paintOf = (name: string): string => {
    const user = users.find((one) => one.name === name);
    return user ? colourOf(user) : "--rest";
  };
  const kinds = (
    [
      ["CPU", "cpuSeconds", "reservedCpuSeconds"],
      ["GPU", "gpuSeconds", "reservedGpuSeconds"],
    ] as const
  ).filter(([name, used, reserved]) => name === "CPU" || rows?.some((row) => row[used] + row[reserved] > 0));

  return (
    <Panel title="Usage by user" detail="counted by the quarter of an hour">
      <Problem message={error} />
      {rows?.length ? (
        <table class="usage">
          <thead>
            <tr>
              <th>User</th>
              {kinds.map(([name]) => (
                <>
                  <th class="figure">{name} hours</th>
                  <th class="share wide">Of all {name} use</th>
                  <th class="figure wide">{name} hours reserved</th>
                </>
              ))}
            </tr>
          </thead>
          <tbody>
            {rows.map((row) => (
              <tr key={row.user}>
                <td>
                  <a class="job-link" href={linkTo("/jobs", { user: row.user, show: "ended" })}>
                    <Swatch colour={paintOf(row.user)} />
                    {printable(row.user)}
                  </a>
                </td>
                {kinds.map(([, used, reserved]) => {
                  const part = row[used] / (sumOf(rows, (other) => other[used]) || 1);
                  return (
                    <>
                      <td class="figure">{hours(row[used])}</td>
                      <td class="share wide">
                        <span class="share">
                          <b>{formatShare(part)}</b>
                          <ShareBar colour={paintOf(row.user)} measured={part} />
                        </span>
                      </td>
                      <td class="figure wide">{hours(row[reserved])}</td>
                    </>
                  );
                })}
              </tr>
            ))}
          </tbody>
        </table>
      ) : (
        !error && <Empty title={rows ? "Nobody used the machine in this range" : "Loading…"} />
      )}
    </Panel>
  );
}
