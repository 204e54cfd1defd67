import { useEffect, useState } from "preact/hooks";
import { messageOf } from "../../../src/model/errors.js";
import { call } from "./api.js";
import { live } from "./live.js";
import { useStore } from "./store.js";

const RETRY_SECONDS = 3;

export interface Answer<T> {
  /** Null until the first answer. A later failure leaves the last one in place. */
  value: T | null;
  error: string | null;
  refresh(): void;
}

interface Source<T> {
  /** Names what is asked for. An answer under another key is never shown. */
  key: string | null;
  load(signal: AbortSignal): Promise<T>;
  /** Null asks only once. */
  againSeconds(value: T): number | null;
}

/** Keeps an answer fresh, and asks again after every gap in the stream. */
export function useLoaded<T>({ key, load, againSeconds }: Source<T>): Answer<T> {
  const { epoch } = useStore(live);
  const [state, setState] = useState({ key, value: null as T | null, error: null as string | null });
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
        setState({ key, value, error: null });
        seconds = againSeconds(value);
      } catch (error) {
        if (unwanted.signal.aborted) return;
        setState((old) => ({ key, value: old.key === key ? old.value : null, error: messageOf(error) }));
      }
      if (seconds !== null) timer = setTimeout(ask, seconds * 1000);
    };
    void ask();
    return () => {
      unwanted.abort();
      clearTimeout(timer);
    };
  }, [key, epoch, refreshes]);
  const { value, error } = state.key === key ? state : { value: null, error: null };
  return { value, error, refresh: () => setRefreshes((count) => count + 1) };
}

/** Polls a route of the API. A null path asks for nothing. */
export function useAnswer<T>(path: string | null, everySeconds: number): Answer<T> {
  return useLoaded<T>({ key: path, load: (signal) => call(path!, { signal }), againSeconds: () => everySeconds });
}

export interface Action {
  isBusy: boolean;
  error: string | null;
  run(method: string, path: string, body?: unknown): Promise<void>;
}

/** A change that the user asks for, with what the daemon said if it refused. */
export function useAction(onDone?: () => void): Action {
  const [state, setState] = useState({ isBusy: false, error: null as string | null });
  const run: Action["run"] = async (method, path, body) => {
    setState({ isBusy: true, error: null });
    const error = await call(path, { method, body }).then(() => null, messageOf);
    setState({ isBusy: false, error });
    if (error === null) onDone?.();
  };
  return { ...state, run };
}
