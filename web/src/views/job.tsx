import type { VNode } from "preact";
import type { JobGpuDetail } from "../../../src/model/gpu.js";
import { type Explanation, isActive, type Job, jobPath, nodeListOf } from "../../../src/model/job.js";
import { resourceLabel } from "../../../src/model/overview.js";
import { CPU, type ResourceId } from "../../../src/model/resources.js";
import { formatCommand, plural, printable } from "../../../src/model/text.js";
import { formatDuration, formatSize } from "../../../src/model/units.js";
import { Chart, FIGURE_SCALE, SHARE_SCALE, SIZE_SCALE } from "../charts/chart.js";
import type { Scale } from "../charts/plot.js";
import { colourOf, type Series } from "../charts/series.js";
import { jobLink, linkTo, monitorLink } from "../data/address.js";
import { useAnswer } from "../data/answers.js";
import { type Range, rangeOf, useTimeline } from "../data/timeline.js";
import { formatFigure, formatSentence, formatShare, formatTime } from "../format.js";
import { Empty, Panel, Problem, painted, ShareCell, StateBadge, Swatch, Toolbar } from "../parts/basics.js";
import { JobActions } from "../parts/job-actions.js";
import { JobLog } from "../parts/job-log.js";
import { RunsPanel, StepsPanel } from "../parts/job-runs.js";
import { LIVE_SPANS, NO_RANGE, RangePicker } from "../parts/pickers.js";
import { Table } from "../parts/table.js";
import { describeExpectedStart } from "../parts/waiting.js";
import type { ViewProps } from "./view.js";

const POLL_SECONDS = 1.5;
const SMALL_SHARE_SCALE: Scale = { format: (share) => `${formatFigure(100 * share)}%` };
const KIND_WORDS = { job: null, adopted: "A process that was adopted", login: "All that its user runs outside jobs" };
const RATE_UNITS = { frames: "frames", progress: "units of progress", launches: "kernel launches" };

export function JobView({ id, nodes, overview, query }: ViewProps & { id: string }): VNode {
  const why = useAnswer<Explanation>(jobPath(id, "why"), POLL_SECONDS);
  const answer = useAnswer<Job>(jobPath(id), POLL_SECONDS);
  const job = answer.value;
  if (!job) return <Empty title={answer.error ? "This job cannot be shown" : "Loading…"}>{answer.error}</Empty>;

  const portion = overview.sample.jobs.find((running) => running.id === job.id);
  const colour = portion ? colourOf(portion) : "--accent";
  const elsewhere = nodes.find(({ name }) => name === job.node && name !== overview.node.name);
  const refresh = (): void => {
    answer.refresh();
    why.refresh();
  };
  return (
    <>
      <div class="job-heading">
        <div>
          <h1>
            {portion && <Swatch colour={colour} />}
            <span>{printable(job.name)}</span>
          </h1>
          <p class="muted">
            <StateBadge job={job} /> {job.id} · <a href={linkTo("/jobs", { user: job.user })}>{printable(job.user)}</a>
            {job.node && ` on ${nodeListOf(job).join(", ")}`}
          </p>
        </div>
        {isActive(job) && <JobActions job={job} onDone={refresh} />}
      </div>
      <Problem message={answer.error && `This is how the job last stood. ${answer.error}`} />
      <section class="panel explanation" style={painted(colour)} aria-label="Why">
        <strong>{why.value ? formatSentence(why.value.reason) : "…"}</strong>
        {why.value?.details.map((line, at) => (
          <p key={at}>{formatSentence(line)}</p>
        ))}
      </section>
      {elsewhere ? (
        <p>
          <a href={monitorLink(elsewhere, jobLink(job.id))}>Its charts are on {printable(elsewhere.name)}'s monitor.</a>
        </p>
      ) : (
        job.startedAt && <JobCharts job={job} query={query} />
      )}
      <div class="grid halves">
        <Facts job={job} />
        {job.gpu && <Kernels gpu={job.gpu} colour={colour} />}
      </div>
      {job.runs.length > 0 && <RunsPanel job={job} showsMachine={nodes.length > 1} />}
      <StepsPanel job={job} />
      {job.kind === "job" && <JobLog job={job} />}
    </>
  );
}

function JobCharts({ job, query }: Pick<ViewProps, "query"> & { job: Job }): VNode {
  const chosen = rangeOf(query);
  const wholeRun: Range = {
    sinceMs: Date.parse(job.runs[0]?.startedAt ?? job.startedAt!) - 1000,
    untilMs: job.endedAt === null ? null : Date.parse(job.endedAt) + 1000,
  };
  const timeline = useTimeline(chosen ?? wholeRun, job.id);
  const portions = timeline.samples.flatMap(({ jobs }) => jobs);
  const colour = portions[0] ? colourOf(portions.at(-1)!) : "--accent";
  const resources = new Set([
    CPU,
    ...portions.flatMap(({ wanted, measured }) => Object.keys({ ...wanted, ...measured })),
  ]);
  const rateSeries: Series[] = [
    { key: "rate", label: "Rate", colour, look: "area", figureOf: ({ jobs }) => jobs[0]?.rate ?? null },
    { key: "target", label: "Target", colour: "--text", look: "dashed", figureOf: () => job.targetRate },
    { key: "most", label: "Its own limit", colour: "--muted", look: "line", figureOf: () => job.maxRate },
  ];
  const memorySeries: Series[] = [
    { key: "memory", label: "Held", colour, look: "area", figureOf: ({ jobs }) => jobs[0]?.memoryBytes ?? null },
    { key: "limit", label: "Its own limit", colour: "--text", look: "dashed", figureOf: () => job.memoryBytes },
  ];
  const present = (series: Series[]): Series[] =>
    series.filter(({ figureOf }, at) => at === 0 || timeline.samples.some((sample) => figureOf(sample) !== null));

  return (
    <>
      <Toolbar title="Over time">
        <RangePicker
          range={chosen ?? wholeRun}
          spans={isActive(job) ? LIVE_SPANS : []}
          more={[{ label: job.runs.length > 1 ? "All runs" : "Whole run", query: NO_RANGE, isChosen: chosen === null }]}
        />
      </Toolbar>
      <div class="grid halves">
        {[...resources].map((resource) => (
          <Panel
            key={resource}
            title={resourceLabel(resource)}
            detail={job.share?.limitedBy === resource ? "this is what limits it" : "share of the whole"}
            aside={job.share && <b>{formatShare(job.share.measured[resource] ?? 0)}</b>}
          >
            <Chart
              label={`Its share of ${resourceLabel(resource)}`}
              timeline={timeline}
              series={present(shareSeries(resource, colour))}
              scale={portions.some(({ wanted }) => (wanted[resource] ?? 0) > 0.5) ? SHARE_SCALE : SMALL_SHARE_SCALE}
              hasKey
            />
          </Panel>
        ))}
        {(job.targetRate !== null || portions.some(({ rate }) => rate !== null)) && (
          <Panel
            title="Rate"
            detail={`${job.rateUnit ? RATE_UNITS[job.rateUnit] : "units"} a second`}
            aside={
              job.rate !== null && (
                <>
                  <b>{formatFigure(job.rate)}</b> {job.targetRate !== null && `against a target of ${job.targetRate}`}
                </>
              )
            }
          >
            <Chart label="Its rate" timeline={timeline} series={present(rateSeries)} scale={FIGURE_SCALE} hasKey />
          </Panel>
        )}
        <Panel title="Memory" aside={isActive(job) && <b>{formatSize(job.usage.memoryBytes)}</b>}>
          <Chart label="Its memory" timeline={timeline} series={present(memorySeries)} scale={SIZE_SCALE} hasKey />
        </Panel>
      </div>
    </>
  );
}

function shareSeries(resource: ResourceId, colour: string): Series[] {
  const share =
    (kind: "wanted" | "allocated" | "measured"): Series["figureOf"] =>
    ({ jobs: [job] }) =>
      job ? (job[kind][resource] ?? (kind === "allocated" ? null : 0)) : null;
  return [
    { key: "measured", label: "Measured", colour, look: "area", figureOf: share("measured") },
    { key: "allocated", label: "Allocated", colour: "--text", look: "line", figureOf: share("allocated") },
    { key: "wanted", label: "Wanted", colour: "--muted", look: "dashed", figureOf: share("wanted") },
  ];
}

function Facts({ job }: { job: Job }): VNode {
  const { usage, command, timeLimitSeconds } = job;
  const time = (at: string | null): string | null => at && formatTime(at);
  const facts: Record<string, string | number | null> = {
    Kind: KIND_WORDS[job.kind],
    Command: command?.length ? formatCommand(command) : null,
    Folder: job.cwd,
    Image: job.image,
    Project: job.project,
    Submitted: time(job.submittedAt),
    "Expected to start": job.expectedStartAt && describeExpectedStart(job.expectedStartAt),
    Started: time(job.startedAt),
    "Expected to end": time(job.expectedEndAt),
    "Idle since": time(job.idleSince),
    Ended: time(job.endedAt),
    "Run time": job.startedAt && formatDuration(job.runSeconds),
    "Time limit": timeLimitSeconds && formatDuration(timeLimitSeconds),
    "CPU time": job.startedAt && formatDuration(usage.cpuSeconds),
    "GPU time": usage.gpuSeconds > 0 ? formatDuration(usage.gpuSeconds) : null,
    "GPU memory": usage.gpuMemoryBytes > 0 ? formatSize(usage.gpuMemoryBytes) : null,
    Weight: job.weight,
    Priority: job.priority,
    "Core limit": job.maxCpus,
    "Depends on": job.dependency,
    Preemptions: job.preemptions || null,
    Restarts: job.restarts || null,
  };
  return (
    <Panel title="Details">
      <dl class="facts">
        {Object.entries(facts)
          .filter(([, value]) => value !== null)
          .map(([name, value]) => (
            <div key={name} class={["Command", "Folder", "Image"].includes(name) ? "typed" : undefined}>
              <dt>{name}</dt>
              <dd>{printable(String(value))}</dd>
            </div>
          ))}
      </dl>
    </Panel>
  );
}

function Kernels({ gpu, colour }: { gpu: JobGpuDetail; colour: string }): VNode {
  const { costliestKernels, kernelSeconds, kernelCount, meterReason, estimated } = gpu;
  const detail = `of ${plural(kernelCount, "kernel")} launched${estimated ? ", estimated from samples" : ""}`;
  return (
    <Panel title="Costliest kernels" detail={detail}>
      {costliestKernels.length === 0 ? (
        <Empty title="No kernel has been timed">{meterReason}</Empty>
      ) : (
        <Table
          name="kernels"
          rows={costliestKernels}
          keyOf={({ name }) => name}
          columns={[
            {
              title: "Kernel",
              cell: ({ name }) => (
                <div class="clip" title={printable(name)}>
                  {printable(name)}
                </div>
              ),
            },
            {
              title: "Of its GPU time",
              kind: "share",
              cell: ({ seconds }) => <ShareCell colour={colour} measured={seconds / (kernelSeconds || 1)} />,
            },
            { title: "Launches", kind: "figure", isMinor: true, cell: ({ count }) => count.toLocaleString("en-US") },
            { title: "Mean", kind: "figure", cell: ({ count, seconds }) => formatDuration(seconds / (count || 1)) },
          ]}
        />
      )}
    </Panel>
  );
}
