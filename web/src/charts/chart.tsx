import type { VNode } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import type uPlot from "uplot";
import type { Sample } from "../../../src/model/sample.js";
import { clamp } from "../../../src/model/statistics.js";
import { formatPercent, formatSize, GIB } from "../../../src/model/units.js";
import { address, linkTo } from "../data/address.js";
import { theme } from "../data/theme.js";
import type { Timeline } from "../data/timeline.js";
import { formatFigure, formatSentence, formatTime } from "../format.js";
import { Swatch } from "../parts/basics.js";
import { createPlot, dataOf, pointsOf, type Scale } from "./plot.js";
import type { Series } from "./series.js";

const ARROW_STEPS: Record<string, number> = { ArrowLeft: -1, ArrowRight: 1, PageUp: -20, PageDown: 20 };

export const FIGURE_SCALE: Scale = { format: formatFigure };
export const SHARE_SCALE: Scale = { format: (share) => formatPercent(share), max: 1, steps: [0.25, 0.5, 1] };
export const SIZE_SCALE: Scale = {
  format: formatSize,
  steps: Array.from({ length: 44 }, (_, power) => GIB * 2 ** (power - 30)),
};

interface Props {
  /** What the chart shows, for those who cannot see it. */
  label: string;
  timeline: Timeline;
  series: Series[];
  scale: Scale;
  /** Whether a key to the colours goes below. */
  hasKey?: boolean;
}

/** Dragging across a chart opens that stretch: of this job or allocator, or else in the history. */
function openRange(sinceMs: number, untilMs: number): void {
  const { path, query } = address.value;
  const toSecond = (ms: number): string => `${new Date(ms).toISOString().slice(0, 19)}Z`;
  const range = { last: undefined, since: toSecond(sinceMs), until: toSecond(untilMs + 1000) };
  location.hash = linkTo(path === "/" ? "/history" : path, { ...query, ...range });
}

export function Chart({ label, timeline, series, scale, hasKey }: Props): VNode {
  const host = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot | null>(null);
  const latest = useRef(timeline);
  latest.current = timeline;
  const [pointed, setPointed] = useState<number | null>(null);
  const points = useMemo(() => pointsOf(timeline), [timeline]);
  const design = [theme.value, scale.max, ...series.map(({ key, colour }) => key + colour)].join();

  useLayoutEffect(() => {
    const element = host.current!;
    const on = { point: setPointed, select: openRange, events: () => latest.current.events };
    const created = createPlot(element, series, scale, on);
    const resizing = new ResizeObserver(() =>
      created.setSize({ width: element.clientWidth, height: element.clientHeight }),
    );
    resizing.observe(element);
    plot.current = created;
    return () => {
      resizing.disconnect();
      created.destroy();
    };
  }, [design]);
  useLayoutEffect(() => {
    plot.current!.setData(dataOf(points, series), false);
    plot.current!.setScale("x", { min: timeline.sinceMs / 1000, max: timeline.untilMs / 1000 });
  }, [design, points]);

  const leave = (): void => plot.current!.setCursor({ left: -10, top: -10 });
  const onKeyDown = (event: KeyboardEvent): void => {
    if (event.key === "Escape") leave();
    const step = ARROW_STEPS[event.key];
    if (!step || points.seconds.length === 0) return;
    event.preventDefault();
    const last = points.seconds.length - 1;
    const seconds = points.seconds[clamp((pointed ?? last - 1) + step, 0, last)]!;
    const left = plot.current!.valToPos(seconds, "x");
    plot.current!.setCursor({ left: clamp(left, 0, plot.current!.over.clientWidth), top: 10 });
  };
  const sample = pointed === null ? null : points.samples[pointed];
  const isEmpty = !timeline.samples.some((one) => series.some(({ figureOf }) => figureOf(one) !== null));
  const note = timeline.isLoading
    ? "Loading…"
    : isEmpty
      ? (timeline.error ??
        (timeline.samples.length > 0 ? "No work in this range" : "Nothing was recorded in this range"))
      : null;
  return (
    <figure class="chart">
      <div
        class="plot"
        ref={host}
        role="application"
        // biome-ignore lint/a11y/noNoninteractiveTabindex: the arrow keys move along the chart
        tabIndex={0}
        aria-label={`${label}. The arrow keys read its values.`}
        data-samples={timeline.samples.length}
        onKeyDown={onKeyDown}
        onBlur={leave}
      />
      {note && <p class="chart-note">{note}</p>}
      <div aria-live="polite">
        {sample && <Reading sample={sample} timeline={timeline} series={series} scale={scale} />}
      </div>
      {hasKey && (
        <figcaption class="key">
          {series.map(({ key, label, colour, look }) => (
            <span key={key}>
              <Swatch colour={colour} look={look} />
              <span class="clip">{label}</span>
            </span>
          ))}
        </figcaption>
      )}
    </figure>
  );
}

function Reading({ sample, timeline, series, scale }: Omit<Props, "label"> & { sample: Sample }): VNode {
  const { sinceMs, untilMs, stepSeconds } = timeline;
  const atMs = Date.parse(sample.at);
  const nearMs = Math.max(stepSeconds * 1000, (untilMs - sinceMs) / 60);
  const events = timeline.events.filter(({ at }) => Math.abs(Date.parse(at) - atMs) <= nearMs).slice(-3);
  const rows = series.flatMap((one) => {
    const figure = one.figureOf(sample);
    return figure === null || (figure === 0 && one.look.endsWith("band")) ? [] : [{ ...one, figure }];
  });
  return (
    <div class={`reading ${atMs > (sinceMs + untilMs) / 2 ? "left" : "right"}`}>
      <strong>{formatTime(atMs)}</strong>
      {rows.reverse().map(({ key, label, colour, look, figure }) => (
        <div key={key}>
          <Swatch colour={colour} look={look} />
          <span class="clip">{label}</span>
          <b>{scale.format(figure)}</b>
        </div>
      ))}
      {events.map(({ at, text }) => (
        <p key={at}>{formatSentence(text)}</p>
      ))}
    </div>
  );
}
