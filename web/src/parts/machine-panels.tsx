import type { VNode } from "preact";
import type { LabEvent, NodeStatus } from "../../../src/model/lab.js";
import { attainedOf, idleOf, resourceLabel } from "../../../src/model/overview.js";
import { CPU, type ResourceId } from "../../../src/model/resources.js";
import type { Portion, Sample } from "../../../src/model/sample.js";
import { sumOf } from "../../../src/model/statistics.js";
import { plural } from "../../../src/model/text.js";
import { formatSize } from "../../../src/model/units.js";
import { Chart, SHARE_SCALE, SIZE_SCALE } from "../charts/chart.js";
import {
  bandsOf,
  colourOf,
  type Grouping,
  inStackOrder,
  isJob,
  keyOf,
  labelOf,
  portionsOf,
  type Series,
  shareBands,
} from "../charts/series.js";
import { jobLink, linkTo } from "../data/address.js";
import { nowMs } from "../data/live.js";
import type { Timeline } from "../data/timeline.js";
import { formatSentence, formatShare, formatTime } from "../format.js";
import { Empty, Panel, ShareBar, Swatch } from "./basics.js";

const MAX_ROWS = 8;
const EVENT_MARKS: Partial<Record<LabEvent["kind"], string>> = { policy: "◆", preemption: "▼" };
const FAIRNESS_SERIES: Series[] = [
  { key: "score", label: "Score, of the best", colour: "--accent", look: "area", figureOf: attainedOf },
  { key: "jain", label: "Jain's index", colour: "--text", look: "dashed", figureOf: ({ fairness }) => fairness },
];

interface Props {
  node: NodeStatus;
  timeline: Timeline;
  by: Grouping;
}

function describeResource({ cores, gpus }: NodeStatus, resource: ResourceId, isNow: boolean): string {
  if (resource === CPU) return plural(cores, "core");
  const gpu = gpus.find((one) => one.resource === resource);
  if (!gpu || !isNow) return gpu?.name ?? "";
  const { name, usedMemoryBytes, memoryBytes, powerWatts, temperatureCelsius } = gpu;
  return [
    name,
    `${usedMemoryBytes === null ? "" : `${formatSize(usedMemoryBytes)} of `}${formatSize(memoryBytes)}`,
    ...(powerWatts === null ? [] : [`${Math.round(powerWatts)} W`]),
    ...(temperatureCelsius === null ? [] : [`${temperatureCelsius} °C`]),
  ].join(" · ");
}

/** A stacked chart for each resource, over who has it in `sample`: the latest, or the mean of the range. */
export function ResourcePanels({ node, timeline, by, sample }: Props & { sample: Sample }): VNode {
  return (
    <div class="grid">
      {Object.entries(sample.resources).map(([resource, load]) => (
        <Panel
          key={resource}
          title={resourceLabel(resource)}
          detail={describeResource(node, resource, Date.parse(sample.at) === nowMs())}
          aside={
            <>
              <b>{formatShare(1 - idleOf(load))}</b> busy
            </>
          }
        >
          <Chart
            label={`Shares of ${resourceLabel(resource)} by ${by}`}
            timeline={timeline}
            series={shareBands(timeline.samples, by, resource)}
            scale={SHARE_SCALE}
          />
          <Holders sample={sample} resource={resource} by={by} />
        </Panel>
      ))}
    </div>
  );
}

function Holders({ sample, resource, by }: { sample: Sample; resource: ResourceId; by: Grouping }): VNode {
  const gets = ({ measured }: Portion): number => measured[resource] ?? 0;
  const all = portionsOf(sample, by).filter((portion) => gets(portion) > 0 || resource in portion.wanted);
  const shown = all.toSorted((a, b) => gets(b) - gets(a)).slice(0, MAX_ROWS);
  const rest = Math.max(0, sumOf(sample.users, gets) - sumOf(shown, gets));
  const load = sample.resources[resource]!;
  const plainRow = (label: string, look: string, share: number): VNode => (
    <li class="muted">
      <span>
        <Swatch colour="--rest" look={look} />
        <span class="clip">{label}</span>
      </span>
      <ShareBar colour="--rest" measured={share} />
      <b>{formatShare(share)}</b>
    </li>
  );
  return (
    <ul class="holders">
      {shown.sort(inStackOrder).map((portion) => (
        <li key={keyOf(portion)}>
          <a href={isJob(portion) ? jobLink(portion.id) : linkTo("/jobs", { user: portion.name })}>
            <Swatch colour={colourOf(portion)} />
            <span class="clip">{labelOf(portion)}</span>
          </a>
          <ShareBar
            colour={colourOf(portion)}
            measured={gets(portion)}
            wanted={portion.wanted[resource] ?? 0}
            allocated={portion.allocated[resource]}
          />
          <b>{formatShare(gets(portion))}</b>
        </li>
      ))}
      {(all.length > shown.length || rest >= 0.005) && plainRow(`Other ${by}s`, "band", rest)}
      {load.outside >= 0.005 && plainRow("Outside Fairwarp", "hatched-band", load.outside)}
      {plainRow("Idle", "hollow", idleOf(load) < 0.005 ? 0 : idleOf(load))}
    </ul>
  );
}

export function FairnessPanel({ timeline }: Pick<Props, "timeline">): VNode {
  return (
    <Panel title="Score and fairness" detail="100% is the best attainable">
      <Chart label="The score and fairness" timeline={timeline} series={FAIRNESS_SERIES} scale={SHARE_SCALE} hasKey />
    </Panel>
  );
}

export function MemoryPanel({ node, timeline, by }: Props): VNode {
  const series = bandsOf(timeline.samples, by, ({ memoryBytes }) => memoryBytes);
  return (
    <Panel title="Memory" detail={`held by jobs, of ${formatSize(node.memoryBytes)}`}>
      <Chart label={`Memory by ${by}`} timeline={timeline} series={series} scale={SIZE_SCALE} hasKey />
    </Panel>
  );
}

export function EventsPanel({ timeline: { events, omittedEvents, sinceMs } }: Pick<Props, "timeline">): VNode {
  return (
    <Panel title="Events" detail="on the charts: ◆ policy, ▼ preemption">
      {omittedEvents > 0 && events[0] && (
        <p class="caveat">
          The list and the charts leave out {plural(omittedEvents, "earlier event")}.{" "}
          <a href={linkTo("/history", { since: new Date(sinceMs).toISOString(), until: events[0].at })}>Show them</a>
        </p>
      )}
      {events.length === 0 ? (
        <Empty title="No events in this range" />
      ) : (
        // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls
        <ul class="events" tabIndex={0}>
          {events.toReversed().map(({ at, kind, jobId, text }) => (
            <li key={at + text + jobId}>
              <time dateTime={at}>{formatTime(at)}</time>
              <span role="img" aria-label={kind}>
                {EVENT_MARKS[kind] ?? "●"}
              </span>
              <span>
                {jobId && <a href={jobLink(jobId)}>{jobId}</a>} {formatSentence(text)}
              </span>
            </li>
          ))}
        </ul>
      )}
    </Panel>
  );
}
