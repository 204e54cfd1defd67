import type { VNode } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { messageOf } from "../../../src/model/errors.js";
import { isActive, type Job, jobPath } from "../../../src/model/job.js";
import { plural, printable } from "../../../src/model/text.js";
import { MIB } from "../../../src/model/units.js";
import { useLoaded } from "../data/answers.js";
import { open } from "../data/api.js";
import { caller } from "../data/live.js";
import { LogReader, type LogText, type Reach } from "../data/log-reader.js";
import type { LogLine } from "../data/log-terminal.js";
import { Empty, Panel, Problem } from "./basics.js";
import { askToSignIn } from "./sign-in.js";

const POLL_SECONDS = 1;
const FIRST_REACH: Reach = { lines: 500, bytes: 16 * MIB };
const WHOLE_REACH: Reach = { lines: 200_000, bytes: 128 * MIB };
/** More lines than this make a browser slow. */
const MOST_LINES_SHOWN = 32_000;
const LINES_AROUND_MATCH = 250;

export function JobLog({ job }: { job: Job }): VNode {
  const { user, admin } = caller.value;
  // In a pool, each machine has its own log of the runs that it made.
  if (admin || user === job.user) return <OpenLog key={job.runs.at(-1)?.node} job={job} />;
  return (
    <Panel title="Log">
      <Empty title={`Only ${printable(job.user)} and administrators see this job's command and log`}>
        {user === null && (
          <button type="button" onClick={askToSignIn}>
            Sign in to read it
          </button>
        )}
      </Empty>
    </Panel>
  );
}

function OpenLog({ job }: { job: Job }): VNode {
  const reader = useMemo(() => new LogReader(job.id), []);
  const [shownReach, setShownReach] = useState(FIRST_REACH);
  const [search, setSearch] = useState("");
  const reach = search ? WHOLE_REACH : shownReach;
  const { latest: log, error } = useLoaded<LogText>({
    key: `${reach.lines} ${isActive(job)}`,
    load: (signal) => reader.read(reach, signal),
    againSeconds: () => (isActive(job) ? POLL_SECONDS : null),
  });
  const isLoading = log?.reach !== reach;
  const showMore = (): void => setShownReach({ ...WHOLE_REACH, lines: 4 * shownReach.lines });

  return (
    <Panel title="Log" detail={isLoading && !error && "loading…"}>
      <FileNote job={job} />
      {(!job.output || Boolean(log?.lines.length)) && (
        <>
          <div class="row log-tools">
            <input
              type="search"
              aria-label="Search the log"
              placeholder="Search the log"
              value={search}
              onInput={(event) => setSearch(event.currentTarget.value)}
            />
            <Download job={job} />
          </div>
          {log && search && !isLoading ? (
            <Matches key={search} log={log} search={search} />
          ) : (
            <Tail log={log} count={Math.min(shownReach.lines, log?.reach.lines ?? 0)} onShowMore={showMore} />
          )}
        </>
      )}
      <Problem message={error && `The log cannot be read. ${error}`} />
    </Panel>
  );
}

function FileNote({ job: { id, output, error } }: { job: Job }): VNode | null {
  if (!output && !error) return null;
  const file = (words: string, path: string | null): VNode | null =>
    path === null ? null : (
      <>
        {words} to the file <code>{printable(path)}</code>.{" "}
      </>
    );
  return (
    <p class="file-note">
      {file("Its output goes", output)}
      {file("Its errors go", error)}
      This page cannot read files.{" "}
      {output && (
        <>
          On its machine, <code>fairwarp logs {id}</code> prints the output.
        </>
      )}
    </p>
  );
}

/** A plain link could not carry the token. */
function Download({ job: { id } }: { job: Job }): VNode {
  const [label, setLabel] = useState<string | null>(null);
  const download = async (): Promise<void> => {
    setLabel("Downloading…");
    try {
      const href = URL.createObjectURL(await (await open(jobPath(id, "log"))).blob());
      Object.assign(document.createElement("a"), { href, download: `${id}.log` }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
      setLabel(null);
    } catch (error) {
      setLabel(messageOf(error));
      setTimeout(() => setLabel(null), 5000);
    }
  };
  return (
    <button type="button" onClick={download} disabled={label !== null}>
      {label ?? "Download"}
    </button>
  );
}

function drawn({ number, pieces }: LogLine, look?: string): VNode {
  return (
    <div key={number} class={look}>
      {pieces.map(({ text, style }) => (style ? <span style={style}>{text}</span> : text))}
    </div>
  );
}

function Tail({ log, count, onShowMore }: { log: LogText | null; count: number; onShowMore(): void }): VNode {
  const box = useRef<HTMLPreElement>(null);
  const pixelsBelow = useRef(0);
  const { lines, hasEarlier } = log ?? { lines: [], hasEarlier: false };
  const shown = useMemo(() => lines.slice(-count).map((line) => drawn(line)), [log?.lines, count]);
  const keepPlace = (): void => {
    box.current!.scrollTop = box.current!.scrollHeight - box.current!.clientHeight - pixelsBelow.current;
  };
  const notePlace = (): void => {
    pixelsBelow.current = box.current!.scrollHeight - box.current!.clientHeight - box.current!.scrollTop;
  };
  // Earlier lines are added above the reader's place. New ones are followed only by a reader who is at the end.
  useLayoutEffect(keepPlace, [count]);
  useLayoutEffect(() => (pixelsBelow.current < 8 ? keepPlace() : notePlace()), [shown]);

  const canShowMore = count < MOST_LINES_SHOWN && (lines.length >= count || log?.reach === FIRST_REACH);
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls
    <pre class="log" ref={box} tabIndex={0} onScroll={notePlace}>
      {(hasEarlier || lines.length > count) &&
        (canShowMore ? (
          <button type="button" onClick={onShowMore}>
            Load earlier output
          </button>
        ) : (
          <p>Download the log to read what came before.</p>
        ))}
      {shown}
      {log && lines.length === 0 && <p>No output.</p>}
    </pre>
  );
}

function Matches({ log: { lines, hasEarlier }, search }: { log: LogText; search: string }): VNode {
  const box = useRef<HTMLPreElement>(null);
  const matches = useMemo(() => {
    const wanted = search.toLowerCase();
    return lines.filter(({ text }) => text.toLowerCase().includes(wanted));
  }, [lines]);
  const [chosen, choose] = useState(Math.max(0, matches.length - 1));
  const match = matches[chosen] ?? matches.at(-1);
  useLayoutEffect(() => {
    const line = box.current?.querySelector<HTMLElement>(".chosen");
    if (line) box.current!.scrollTop = line.offsetTop - box.current!.clientHeight / 2;
  }, [match?.number]);

  const scope = hasEarlier && ` in the last ${plural(lines.length, "line")}. Download the log to search it all`;
  if (!match) return <Empty title={`No line matches${scope || ""}`} />;
  const at = lines.indexOf(match);
  const marked = new Set(matches);
  const step = (label: string, by: number): VNode => (
    <button type="button" onClick={() => choose((chosen + by + matches.length) % matches.length)}>
      {label}
    </button>
  );
  return (
    <>
      <div class="row log-tools">
        {step("Previous", -1)}
        {step("Next", 1)}
        <span class="muted" role="status">
          Match {matches.indexOf(match) + 1} of {matches.length.toLocaleString("en-US")}
          {scope}
        </span>
      </div>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls */}
      <pre class="log" ref={box} tabIndex={0}>
        {lines
          .slice(Math.max(0, at - LINES_AROUND_MATCH), at + LINES_AROUND_MATCH)
          .map((line) => drawn(line, line === match ? "chosen" : marked.has(line) ? "marked" : undefined))}
      </pre>
    </>
  );
}
