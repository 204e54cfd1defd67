import { useEffect, useState } from "preact/hooks";
import { messageOf } from "../../../src/model/errors.js";
import type { Job } from "../../../src/model/job.js";
import { call } from "./api.js";
import { epoch } from "./live.js";

const RETRY_SECONDS = 3;
const STARTED_POLL_SECONDS = 2;
const FAILURE_SHOWN_MS = 15_000;

export interface Answer<T> {
  /** Null until the first answer. A later failure leaves the last one in place. */
  value: T | null;
  /** The latest answer, even one to an earlier question. It can stand in while `value` loads. */
  latest: T | null;
  error: string | null;
  refresh(): void;
}

interface Source<T> {
  /** Names what is asked for. Null asks for nothing. */
  key: string | null;
  load(signal: AbortSignal): Promise<T>;
  /** Null asks only once. */
  againSeconds(value: T): number | null;
}

/** Keeps an answer fresh, and asks again after every gap in the stream. */
export function useLoaded<T>({ key, load, againSeconds }: Source<T>): Answer<T> {
  const [answer, setAnswer] = useState<{ key: string; value: T } | null>(null);
  const [failure, setFailure] = useState<{ key: string; message: string } | null>(null);
  const [refreshes, setRefreshes] = useState(0);
  useEffect(() => {
    if (key === null) return;
    const unwanted = new AbortController();
    let timer: number | undefined;
    const ask = async (): Promise<void> => {
      let seconds: number | null = RETRY_SECONDS;
      try {
        const value = await load(unwanted.signal);
        if (unwanted.signal.aborted) return;
        setAnswer({ key, value });
        setFailure(null);
        seconds = againSeconds(value);
      } catch (error) {
        if (unwanted.signal.aborted) return;
        setFailure({ key, message: messageOf(error) });
      }
      if (seconds !== null) timer = setTimeout(ask, seconds * 1000);
    };
    void ask();
    return () => {
      unwanted.abort();
      clearTimeout(timer);
    };
  }, [key, epoch.value, refreshes]);
  return {
    value: answer?.key === key ? answer.value : null,
    latest: answer?.value ?? null,
    error: failure?.key === key ? failure.message : null,
    refresh: () => setRefreshes((count) => count + 1),
  };
}

/** Polls a route of the API. A null path asks for nothing. */
export function useAnswer<T>(path: string | null, everySeconds: number): Answer<T> {
  return useLoaded<T>({ key: path, load: (signal) => call(path!, { signal }), againSeconds: () => everySeconds });
}

/** Every running or paused job in full, on whichever machine. The stream has only this machine's, and only in outline. */
export function useStartedJobs(isWanted: boolean): Answer<Job[]> {
  return useAnswer(isWanted ? "/jobs?state=running,paused" : null, STARTED_POLL_SECONDS);
}

interface Action {
  error: string | null;
  /** Resolves to the daemon's answer, or to null if it failed. */
  run<T>(method: string, path: string, body?: unknown): Promise<T | null>;
}

/** A change that the user asks for. Its failure is shown for a while, or until `subject` or the link changes. */
export function useAction(subject: string): Action {
  const [error, setError] = useState<string | null>(null);
  useEffect(() => setError(null), [subject, epoch.value]);
  useEffect(() => {
    const timer = setTimeout(() => setError(null), FAILURE_SHOWN_MS);
    return () => clearTimeout(timer);
  }, [error]);
  const run = <T>(method: string, path: string, body?: unknown): Promise<T | null> => {
    setError(null);
    return call<T>(path, { method, body }).catch((failure) => {
      setError(messageOf(failure));
      return null;
    });
  };
  return { error, run };
}
