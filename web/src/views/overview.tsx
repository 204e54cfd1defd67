import type { VNode } from "preact";
import { attainedOf, idleOf, limitLabel, type Overview, resourceLabel } from "../../../src/model/overview.js";
import { type JobPortion, mergeSamples, type Sample } from "../../../src/model/sample.js";
import { plural, printable } from "../../../src/model/text.js";
import { formatSize } from "../../../src/model/units.js";
import { colourOf } from "../charts/series.js";
import { linkTo } from "../data/address.js";
import { useStartedJobs } from "../data/answers.js";
import { nowMs } from "../data/live.js";
import { rangeOf, useTimeline } from "../data/timeline.js";
import { formatShare } from "../format.js";
import { Card, Empty, JobLink, More, Panel, ShareBar, ShareKey, Toolbar } from "../parts/basics.js";
import { IdlePanel } from "../parts/idle-panel.js";
import { EventsPanel, FairnessPanel, MemoryPanel, ResourcePanels } from "../parts/machine-panels.js";
import { OutsidePanel } from "../parts/outside-panel.js";
import { GroupingPicker, groupingOf, LIVE_RANGE, LIVE_SPANS, RangePicker } from "../parts/pickers.js";
import { WaitingPanel } from "../parts/waiting.js";
import type { ViewProps } from "./view.js";

/** The headlines are means over this many samples, so that they can be read before they change. */
const HEADLINE_SAMPLES = 5;
const NOTABLY_IDLE = 0.1;
const MAX_ROWS = 6;

export function OverviewView({ overview, query }: ViewProps): VNode {
  const { node, sample, status } = overview;
  const [range, by] = [rangeOf(query) ?? LIVE_RANGE, groupingOf(query)];
  const timeline = useTimeline(range);
  const started = useStartedJobs(overview.jobs.some(({ idleSince }) => idleSince !== null)).value ?? [];
  const recent = timeline.samples.at(-1)?.at === sample.at ? timeline.samples.slice(-HEADLINE_SAMPLES) : [sample];
  return (
    <>
      <Headlines overview={overview} recent={mergeSamples(recent, nowMs())} />
      <Toolbar title="Who gets what">
        <ShareKey />
        <GroupingPicker by={by} />
        <RangePicker range={range} spans={LIVE_SPANS} />
      </Toolbar>
      <ResourcePanels node={node} timeline={timeline} by={by} sample={sample} />
      {node.gpus.length === 0 && <p class="muted footnote">CPU only. {status.gpuProblem}</p>}
      <IdlePanel jobs={started.filter((job) => job.node === node.name)} showsMachine={false} />
      <OutsidePanel node={node} />
      <div class="grid">
        <FairnessPanel timeline={timeline} />
        <MemoryPanel node={node} timeline={timeline} by={by} />
        <EventsPanel timeline={timeline} />
      </div>
      <div class="grid halves">
        <HeldBack overview={overview} />
        <WaitingPanel overview={overview} />
      </div>
    </>
  );
}

function Headlines({
  overview: { node, status, sample, jobs },
  recent,
}: {
  overview: Overview;
  recent: Sample;
}): VNode {
  const attained = sample.score === null ? null : attainedOf(recent);
  const [idlest, ...others] = Object.entries(recent.resources)
    .map(([resource, load]) => ({ label: resourceLabel(resource), idle: idleOf(load) }))
    .sort((a, b) => b.idle - a.idle);
  const alsoIdle = others.filter(({ idle }) => idle >= NOTABLY_IDLE);
  const { name, beta } = status.policy;
  const pausedCount = jobs.filter(({ state }) => state === "paused").length;
  const idleCount = jobs.filter(({ idleSince }) => idleSince !== null).length;
  const idleJobs = idleCount > 0 && <div>{plural(idleCount, "idle job")}, listed below</div>;
  return (
    <div class="cards">
      <Card
        title="Who is here?"
        figure={node.running - pausedCount}
        unit={`running, ${pausedCount > 0 ? `${pausedCount} paused, ` : ""}${node.queued.toLocaleString("en-US")} waiting`}
      >
        {node.running === 0 && sample.users.length === 0 ? (
          <>
            Start one: <code>fairwarp run -- COMMAND</code>
          </>
        ) : (
          `${plural(sample.users.length, "user")} · room for ${plural(node.maxRunning, "job")} at once`
        )}
      </Card>
      <Card
        title="Is it fair?"
        figure={formatShare(attained)}
        unit={attained === null ? "no job is busy" : "of the best score"}
      >
        <a href={linkTo("/allocator")}>
          Policy {name}, beta {beta}
        </a>
        {attained !== null && recent.fairness !== null && ` · Jain's index ${recent.fairness.toFixed(2)}`}
      </Card>
      {idlest!.idle < NOTABLY_IDLE ? (
        <Card title="Is anything idle?" figure={idleJobs ? "Only jobs" : "No"}>
          {idlest!.label} is {others.length > 0 && "the least busy, at "}
          {formatShare(1 - idlest!.idle)} {others.length === 0 && "busy"}
          {idleJobs}
        </Card>
      ) : (
        <Card title="Is anything idle?" figure={formatShare(idlest!.idle)} unit={`of ${idlest!.label} is idle`}>
          {formatShare(1 - idlest!.idle)} of it is in use
          {alsoIdle.length > 0 &&
            ` · also idle: ${alsoIdle.map(({ label, idle }) => `${formatShare(idle)} of ${label}`).join(", ")}`}
          {idleJobs}
        </Card>
      )}
      <Card
        title="Is there memory?"
        figure={formatSize(node.usedMemoryBytes)}
        unit={`in use, of ${formatSize(node.memoryBytes)}`}
      >
        {formatSize(node.committedMemoryBytes)} promised to jobs · {formatSize(node.outsideMemoryBytes)} held outside
        them
      </Card>
    </div>
  );
}

function HeldBack({ overview: { sample } }: { overview: Overview }): VNode {
  const held = sample.jobs.filter(({ limit }) => limit !== "satisfied" && limit !== "idle");
  return (
    <Panel
      title="Why is it slow?"
      detail="jobs that could run faster"
      aside={<More count={held.length - MAX_ROWS} path="/jobs" />}
    >
      {held.length === 0 ? (
        <Empty title="No job is held back" />
      ) : (
        <ul class="reasons">
          {held.slice(0, MAX_ROWS).map((job) => (
            <li key={job.id}>
              <JobLink job={job} colour={colourOf(job)} />
              <span class="muted clip">{printable(job.user)}</span>
              <Shortfall job={job} />
            </li>
          ))}
        </ul>
      )}
    </Panel>
  );
}

function Shortfall({ job }: { job: JobPortion }): VNode {
  if (job.limitedBy === null) return <span>{limitLabel(job)}</span>;
  const [wanted = 0, allocated, measured = 0] = [job.wanted, job.allocated, job.measured].map(
    (of) => of[job.limitedBy!],
  );
  return (
    <span class="shortfall">
      <span>
        {limitLabel(job)}: wants {formatShare(wanted)}, gets {formatShare(measured)}
      </span>
      <ShareBar colour={colourOf(job)} wanted={wanted} allocated={allocated} measured={measured} />
    </span>
  );
}
