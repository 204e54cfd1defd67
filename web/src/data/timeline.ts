import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import type { LabEvent } from "../../../src/model/lab.js";
import { type History, type Sample, withBusiestJobs, withOnlyJob } from "../../../src/model/sample.js";
import { parseDuration } from "../../../src/model/units.js";
import { type Address, withQuery } from "./address.js";
import { useLoaded } from "./answers.js";
import { call } from "./api.js";
import { lastMessage, nowMs } from "./live.js";

const JOBS_KEPT = 16;
/** With more events heard than this, the history is read again, so that they need not all be kept. */
const MAX_EVENTS_HEARD = 200;
/** A young daemon's few samples are spread over no less than this. */
const LEAST_SPAN_MS = 60_000;

/** The last so many seconds, or a stretch that may still be going on. */
export type Range = { lastSeconds: number } | { sinceMs: number; untilMs: number | null };

export interface Timeline extends History {
  sinceMs: number;
  untilMs: number;
  isLoading: boolean;
  error: string | null;
}

/** The range that an address names, as `last=15m` or with `since` and `until`. Null if it names none that is valid. */
export function rangeOf({ last, since, until }: Address["query"]): Range | null {
  const [sinceMs, untilMs] = [Date.parse(since ?? ""), Date.parse(until ?? "")];
  if (sinceMs < untilMs) return { sinceMs, untilMs };
  try {
    const lastSeconds = parseDuration(last ?? "");
    return lastSeconds >= 1 && lastSeconds < 1e9 ? { lastSeconds } : null;
  } catch {
    return null;
  }
}

export function boundsOf(range: Range): [sinceMs: number, untilMs: number] {
  return "lastSeconds" in range
    ? [nowMs() - range.lastSeconds * 1000, nowMs()]
    : [range.sinceMs, range.untilMs ?? Math.max(nowMs(), range.sinceMs + 1000)];
}

/** The samples of a range. The past comes from the store, and the stream adds to a range that is still going on. */
export function useTimeline(range: Range, job?: string): Timeline {
  const isOpen = "lastSeconds" in range || range.untilMs === null;
  const key = JSON.stringify([range, job]);
  const {
    value: stored,
    error,
    refresh,
  } = useLoaded<History>({
    key,
    load: (signal) => {
      const [since, until] = boundsOf(range).map((ms) => new Date(ms).toISOString());
      const query = { since, until: isOpen ? undefined : until, job, jobs: JOBS_KEPT };
      return call(withQuery("/history", query), { signal });
    },
    // A range that grows must be read again at times, in a coarser step.
    againSeconds: ({ stepSeconds }) => {
      if (!isOpen) return null;
      return stepSeconds > 1 ? Math.min(60, stepSeconds) : "lastSeconds" in range ? null : 120;
    },
  });

  const heard = useRef({ key, samples: [] as Sample[], events: [] as LabEvent[] });
  if (heard.current.key !== key) heard.current = { key, samples: [], events: [] };
  useLayoutEffect(() => {
    if (!isOpen) return;
    return lastMessage.subscribe((message) => {
      const { samples, events } = heard.current;
      const { sample, ...rest } = message!;
      if (samples.at(-1)?.at === sample.at) return;
      samples.push(job ? withOnlyJob(sample, job) : withBusiestJobs(sample, JOBS_KEPT));
      if (rest.type === "update") events.push(...(rest.events ?? []));
      const since = new Date(Math.max(boundsOf(range)[0], nowMs() - 1_000_000)).toISOString();
      while (samples[0] && samples[0].at < since) samples.shift();
      if (events.length > MAX_EVENTS_HEARD) {
        events.length = 0;
        refresh();
      }
    });
  }, [key]);

  const message = lastMessage.value;
  return useMemo(() => {
    const [fromMs, untilMs] = boundsOf(range);
    const { stepSeconds, ...past } = stored ?? { stepSeconds: 1, samples: [], events: [], omittedEvents: 0 };
    const from = new Date(fromMs - stepSeconds * 1000).toISOString();
    const join = <T extends { at: string }>(older: T[], newer: T[]): T[] =>
      [...older, ...newer.filter(({ at }) => at > (older.at(-1)?.at ?? ""))].filter(({ at }) => at >= from);
    const samples = join(past.samples, stepSeconds === 1 ? heard.current.samples : []);
    const firstMs = "lastSeconds" in range && samples[0] ? Date.parse(samples[0].at) : fromMs;
    const sinceMs = Math.max(fromMs, Math.min(firstMs, untilMs - LEAST_SPAN_MS));
    const events = join(past.events, heard.current.events);
    return { ...past, stepSeconds, samples, events, sinceMs, untilMs, isLoading: !stored && !error, error };
  }, [key, stored, error, isOpen && message]);
}
