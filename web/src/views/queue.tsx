import type { ComponentChildren, VNode } from "preact";
import { isActive } from "../../../src/model/job.js";
import type { Reservation } from "../../../src/model/lab.js";
import type { JobRow } from "../../../src/model/overview.js";
import { clamp } from "../../../src/model/statistics.js";
import { plural, printable } from "../../../src/model/text.js";
import { formatDuration, formatSize, parseDuration } from "../../../src/model/units.js";
import { colourOf } from "../charts/series.js";
import { boundsOf, nowMs, rangeOf } from "../data/timeline.js";
import { formatSentence, formatTick, formatTime, TICK_SECONDS } from "../format.js";
import { Empty, JobLink, painted, percentOf, Swatch, Toolbar } from "../parts/basics.js";
import { RangePicker } from "../parts/pickers.js";
import { Unlisted } from "./jobs.js";
import type { ViewProps } from "./view.js";

const SPANS = ["5m", "30m", "3h", "1d", "7d"];
const MOST_TICKS = 7;
const MAX_ENDED = 10;

interface Stretch {
  look: "ran" | "waited" | "expected" | "reserved";
  fromMs: number;
  toMs: number;
}

interface Lane {
  key: string;
  name: ComponentChildren;
  user: string;
  colour: string;
  stretches: Stretch[];
  note: string;
}

function endOf({ expectedEndAt, timeLimitSeconds }: JobRow, startMs: number): number | null {
  return expectedEndAt ? Date.parse(expectedEndAt) : timeLimitSeconds && startMs + 1000 * timeLimitSeconds;
}

function stretchesOf(job: JobRow): Stretch[] {
  const [submittedMs, lastMs] = [Date.parse(job.submittedAt), job.endedAt ? Date.parse(job.endedAt) : nowMs()];
  if (job.state === "queued" || job.startedAt === null) {
    const waited: Stretch = { look: "waited", fromMs: submittedMs, toMs: lastMs };
    if (job.expectedStartAt === null) return [waited];
    const fromMs = Date.parse(job.expectedStartAt);
    return [
      { ...waited, toMs: fromMs },
      { look: "expected", fromMs, toMs: endOf(job, fromMs) ?? fromMs },
    ];
  }
  const startMs = Date.parse(job.startedAt);
  const endMs = job.state === "running" ? endOf(job, startMs) : null;
  return [
    { look: "waited", fromMs: submittedMs, toMs: startMs },
    { look: "ran", fromMs: startMs, toMs: lastMs },
    ...(endMs !== null && endMs > lastMs ? [{ look: "expected" as const, fromMs: lastMs, toMs: endMs }] : []),
  ];
}

function noteOn(job: JobRow): string {
  if (job.reason) return formatSentence(job.reason);
  if (!isActive(job)) return `Ended at ${formatTime(job.endedAt!)}: ${job.state}`;
  const endMs = job.startedAt === null ? null : endOf(job, Date.parse(job.startedAt));
  if (endMs === null) return "No time limit";
  const left = formatDuration(Math.max(0, Math.round((endMs - nowMs()) / 1000)));
  return job.expectedEndAt ? `About ${left} left` : `At most ${left} left`;
}

function reservationLane({ id, name, user, startAt, endAt, cores, memoryBytes, gpuUuids }: Reservation): Lane {
  const held = [
    cores > 0 && plural(cores, "core"),
    gpuUuids.length > 0 && plural(gpuUuids.length, "GPU"),
    memoryBytes > 0 && formatSize(memoryBytes),
  ];
  return {
    key: id,
    name: (
      <span class="job-link">
        <Swatch colour="--accent" look="hatched-band" />
        <span class="clip">{printable(name ?? "Reservation")}</span>
        <span class="id">{id}</span>
      </span>
    ),
    user,
    colour: "--accent",
    stretches: [{ look: "reserved", fromMs: Date.parse(startAt), toMs: Date.parse(endAt) }],
    note: `${held.filter(Boolean).join(", ")} from ${formatTime(startAt)} to ${formatTime(endAt)}`,
  };
}

/** The shortest span that holds half the active jobs' lives. */
function fittingSeconds(jobs: readonly JobRow[]): number {
  const ages = jobs.filter(isActive).map(({ submittedAt }) => (nowMs() - Date.parse(submittedAt)) / 1000);
  const middle = ages.sort((a, b) => a - b)[ages.length >> 1] ?? 0;
  return parseDuration(SPANS.find((span) => parseDuration(span) >= middle) ?? SPANS.at(-1)!);
}

function ticksOf(sinceMs: number, untilMs: number): Array<{ atMs: number; label: string }> {
  const leastSeconds = (untilMs - sinceMs) / 1000 / MOST_TICKS;
  const everySeconds = TICK_SECONDS.find((seconds) => seconds >= leastSeconds) ?? leastSeconds;
  const [stepMs, midnightMs] = [everySeconds * 1000, new Date(sinceMs).setHours(0, 0, 0, 0)];
  const firstMs = midnightMs + Math.ceil((sinceMs - midnightMs) / stepMs) * stepMs;
  return Array.from({ length: Math.ceil((untilMs - firstMs) / stepMs) }, (_, at) => ({
    atMs: firstMs + at * stepMs,
    label: formatTick(firstMs + at * stepMs, everySeconds),
  }));
}

/** Clear of the axis's ends, and of "now" in its middle. */
function hasRoomForLabel(place: number): boolean {
  return [0, 0.5, 1].every((taken) => Math.abs(place - taken) > 0.06);
}

export function QueueView({ overview, query: { last } }: ViewProps): VNode {
  const range = rangeOf({ last }) ?? { lastSeconds: fittingSeconds(overview.jobs) };
  const [sinceMs] = boundsOf(range);
  const untilMs = 2 * nowMs() - sinceMs;
  const placeOf = (ms: number): number => clamp((ms - sinceMs) / (untilMs - sinceMs), 0, 1);
  const colours = new Map(overview.sample.jobs.map((job) => [job.id, colourOf(job)]));
  const lanesOf = (belongs: (job: JobRow) => boolean): Lane[] =>
    overview.jobs
      .filter(belongs)
      .sort((a, b) => a.number - b.number)
      .map((job) => ({
        key: job.id,
        name: <JobLink job={job} colour={colours.get(job.id)} />,
        user: job.user,
        colour: colours.get(job.id) ?? "--rest",
        stretches: stretchesOf(job),
        note: noteOn(job),
      }));
  const groups = Object.entries({
    Reservations: overview.reservations.map(reservationLane),
    Running: lanesOf(({ state }) => state === "running"),
    Paused: lanesOf(({ state }) => state === "paused"),
    Waiting: lanesOf(({ state }) => state === "queued"),
    "Just ended": lanesOf(({ endedAt }) => endedAt !== null && Date.parse(endedAt) > sinceMs).slice(-MAX_ENDED),
  }).filter(([, lanes]) => lanes.length > 0);
  const ticks = ticksOf(sinceMs, untilMs).filter(({ atMs }) => hasRoomForLabel(placeOf(atMs)));

  return (
    <>
      <Toolbar title="Queue">
        <span class="key" style={painted("--accent")}>
          {["waited", "ran", "expected", "reserved"].map((look) => (
            <span key={look}>
              <i class={`stretch ${look}`} /> {look}
            </span>
          ))}
        </span>
        <RangePicker range={range} spans={SPANS} />
      </Toolbar>
      <div class="panel flush">
        {groups.length === 0 ? (
          <Empty title="Nothing is running, waiting or reserved">
            Queue a job with <code>fairwarp submit -- COMMAND</code>.
          </Empty>
        ) : (
          <div class="lane axis" aria-hidden="true">
            <div class="track">
              {ticks.map(({ atMs, label }) => (
                <span key={atMs} style={{ left: percentOf(placeOf(atMs)) }}>
                  {label}
                </span>
              ))}
              <b>now</b>
            </div>
          </div>
        )}
        {groups.map(([title, lanes]) => (
          <section key={title} class="lanes">
            <h2>
              {title} <span class="muted">{lanes.length}</span>
            </h2>
            {lanes.map(({ key, name, user, colour, stretches, note }) => (
              <div key={key} class="lane">
                {name}
                <span class="muted clip user">{printable(user)}</span>
                <div class="track" style={painted(colour)}>
                  {stretches
                    .filter(({ fromMs, toMs }) => toMs >= sinceMs && fromMs <= untilMs)
                    .map(({ look, fromMs, toMs }) => (
                      <i
                        key={look}
                        class={`stretch ${look}`}
                        title={`${look}: ${formatTime(fromMs)} to ${formatTime(toMs)}`}
                        style={{ left: percentOf(placeOf(fromMs)), width: percentOf(placeOf(toMs) - placeOf(fromMs)) }}
                      />
                    ))}
                </div>
                <span class="muted note">{note}</span>
              </div>
            ))}
          </section>
        ))}
      </div>
      <Unlisted overview={overview} />
    </>
  );
}
