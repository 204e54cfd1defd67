import type { VNode } from "preact";
import { useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { messageOf } from "../../../src/model/errors.js";
import { type Job, jobPath } from "../../../src/model/job.js";
import { printable } from "../../../src/model/text.js";
import { KIB } from "../../../src/model/units.js";
import { open } from "../data/api.js";
import { live } from "../data/live.js";
import { readableLog } from "../data/log-text.js";
import { useStore } from "../data/store.js";
import { Empty, Panel, Problem } from "./basics.js";
import { askToSignIn } from "./sign-in.js";

const TAIL_LENGTH = 64 * KIB;
/** However fast a job writes, the page is redrawn only so often. */
const REDRAW_MS = 200;

export function JobLog({ job }: { job: Job }): VNode {
  const { caller } = useStore(live);
  const mayRead = caller.admin || caller.user === job.user;
  return (
    <Panel
      title="Log"
      detail={mayRead && (job.output ? `its output goes to ${printable(job.output)}` : "the latest output")}
    >
      {mayRead ? (
        <Tail id={job.id} />
      ) : (
        <Empty title={`Only ${printable(job.user)} and administrators see this job's command and log`}>
          {caller.user === null && (
            <button type="button" onClick={askToSignIn}>
              Sign in to read it
            </button>
          )}
        </Empty>
      )}
    </Panel>
  );
}

function Tail({ id }: { id: string }): VNode {
  const { epoch } = useStore(live);
  const [raw, setRaw] = useState("");
  const [error, setError] = useState<string | null>(null);
  const box = useRef<HTMLPreElement>(null);
  const isAtEnd = useRef(true);

  useEffect(() => {
    const unwanted = new AbortController();
    let tail = "";
    const redraw = setInterval(() => setRaw(tail), REDRAW_MS);
    const write = (text: string): void => {
      tail = (tail + text).slice(-TAIL_LENGTH);
    };
    setError(null);
    open(`${jobPath(id, "log")}?follow=true&offset=-${TAIL_LENGTH}`, { signal: unwanted.signal })
      .then(({ body }) => body!.pipeThrough(new TextDecoderStream()).pipeTo(new WritableStream({ write })))
      .catch((failure) => unwanted.signal.aborted || setError(`The log has stopped: ${messageOf(failure)}`));
    return () => {
      unwanted.abort();
      clearInterval(redraw);
    };
  }, [id, epoch]);
  useLayoutEffect(() => {
    if (isAtEnd.current) box.current!.scrollTop = box.current!.scrollHeight;
  }, [raw]);

  const onScroll = (): void => {
    const { scrollTop, scrollHeight, clientHeight } = box.current!;
    isAtEnd.current = scrollTop + clientHeight >= scrollHeight - 8;
  };
  const text = useMemo(() => readableLog(raw), [raw]);
  return (
    <>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls */}
      <pre class="log" ref={box} tabIndex={0} onScroll={onScroll}>
        {text || <span class="muted">No output yet.</span>}
      </pre>
      <Problem message={error} />
    </>
  );
}
