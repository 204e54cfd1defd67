import type { ComponentChildren, VNode } from "preact";
import { isActive, type Job } from "../../../src/model/job.js";
import type { Reservation } from "../../../src/model/lab.js";
import type { JobRow, Overview } from "../../../src/model/overview.js";
import { clamp } from "../../../src/model/statistics.js";
import { plural, printable } from "../../../src/model/text.js";
import { formatSize, parseDuration } from "../../../src/model/units.js";
import { colourOf } from "../charts/series.js";
import { linkTo } from "../data/address.js";
import { useStartedJobs } from "../data/answers.js";
import { nowMs } from "../data/live.js";
import { boundsOf, rangeOf } from "../data/timeline.js";
import { formatSentence, formatSpan, formatTick, formatTime, TICK_SECONDS } from "../format.js";
import { Empty, JobLink, Problem, painted, percentOf, Swatch, Toolbar } from "../parts/basics.js";
import { RangePicker } from "../parts/pickers.js";
import { byExpectedStart, describeWait } from "../parts/waiting.js";
import { endMsOf, type Stretch, stretchesOf } from "./queue-stretches.js";
import type { ViewProps } from "./view.js";

const SPANS = ["5m", "30m", "3h", "1d", "7d", "30d"];
const MOST_TICKS = 7;
const MAX_ENDED = 10;

interface Lane {
  key: string;
  name: ComponentChildren;
  user: string;
  colour: string;
  stretches: Stretch[];
  note: string;
}

function rowOf(job: Job): JobRow {
  const { state, timeLimitSeconds, runSeconds } = job;
  const isTimed = state === "running" && timeLimitSeconds !== null;
  return {
    ...job,
    timeLimitAt: isTimed ? new Date(nowMs() + 1000 * (timeLimitSeconds - runSeconds)).toISOString() : null,
  };
}

function noteOn(job: JobRow): string {
  const { state, reason, endedAt, expectedEndAt, idleSince } = job;
  if (state === "queued" || state === "paused") return describeWait(job);
  const endMs = endMsOf(job);
  const left =
    endMs === null ? "No time limit." : `${expectedEndAt ? "About" : "At most"} ${formatSpan(nowMs(), endMs)} left.`;
  const sentences = [
    endedAt ? `Ended at ${formatTime(endedAt)}: ${state}.` : left,
    idleSince && `Idle for ${formatSpan(Date.parse(idleSince), nowMs())}.`,
    reason && formatSentence(reason),
  ];
  return sentences.filter(Boolean).join(" ");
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

/** The shortest span that holds half the active jobs' lives, and every expected start with a little room after it. */
function fittingSeconds(jobs: readonly JobRow[]): number {
  const ages = jobs.filter(isActive).map(({ submittedAt }) => (nowMs() - Date.parse(submittedAt)) / 1000);
  const middle = ages.sort((a, b) => a - b)[ages.length >> 1] ?? 0;
  const waits = jobs.map(({ expectedStartAt }) => (expectedStartAt ? Date.parse(expectedStartAt) - nowMs() : 0) / 1000);
  const leastSeconds = Math.max(middle, 1.05 * Math.max(0, ...waits));
  return SPANS.map((span) => parseDuration(span)).find((seconds) => seconds >= leastSeconds) ?? leastSeconds;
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

export function QueueView({ overview, nodes, query: { last } }: ViewProps): VNode {
  const started = useStartedJobs(nodes.length > 1);
  const elsewhere = (started.value ?? []).filter(({ node }) => node !== overview.node.name).map(rowOf);
  // The stream is the fresher, so its row wins for a job that has just ended or gone back to the queue.
  const jobs = [...new Map([...elsewhere, ...overview.jobs].map((job) => [job.id, job])).values()]
    .filter(({ kind }) => kind !== "login")
    .sort(byExpectedStart);
  const range = rangeOf({ last }) ?? { lastSeconds: fittingSeconds(jobs) };
  const [sinceMs] = boundsOf(range);
  const untilMs = 2 * nowMs() - sinceMs;
  const placeOf = (ms: number): number => clamp((ms - sinceMs) / (untilMs - sinceMs), 0, 1);
  const colours = new Map(overview.sample.jobs.map((job) => [job.id, colourOf(job)]));
  const lanesOf = (belongs: (job: JobRow) => boolean): Lane[] =>
    jobs.filter(belongs).map((job) => ({
      key: job.id,
      name: <JobLink job={job} colour={colours.get(job.id)} />,
      user:
        nodes.length > 1 && job.state !== "queued" && job.runs.length > 0
          ? `${job.user} on ${job.runs.at(-1)!.node}`
          : job.user,
      colour: colours.get(job.id) ?? "--rest",
      stretches: stretchesOf(job, nowMs()),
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
          {["waited", "ran", "paused", "expected", "reserved"].map((look) => (
            <span key={look}>
              <i class={`stretch ${look}`} /> {look}
            </span>
          ))}
        </span>
        <RangePicker range={range} spans={SPANS} />
      </Toolbar>
      <Problem message={started.error && `The other machines' jobs cannot be listed. ${started.error}`} />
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
                        key={look + fromMs}
                        class={`stretch ${look.replace(" ", "-")}`}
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

function Unlisted({ overview: { jobs, node } }: { overview: Overview }): VNode | null {
  const count = node.running + node.queued - jobs.filter((job) => isActive(job) && job.kind !== "login").length;
  return count <= 0 ? null : (
    <p class="muted footnote">
      The front of each user's queue is shown, which leaves out {plural(count, "job")}.{" "}
      <a href={linkTo("/jobs")}>List them all</a>
    </p>
  );
}
