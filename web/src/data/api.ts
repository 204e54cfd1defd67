import { type Signal, signal } from "@preact/signals";
import { remembered } from "./remembered.js";

export const API_ROOT: string = "api/v1";
/** A request that waits longer is withdrawn, so that it cannot take effect when nobody expects it any more. */
const PATIENCE_SECONDS = 10;

export const token: Signal<string | null> = remembered("token");
/** The daemon, and not the user, ended the last sign-in. */
export const wasSignedOut: Signal<boolean> = signal(false);

export function loseToken(): void {
  token.value = null;
  wasSignedOut.value = true;
}

/** The daemon answered, and said no. */
export class Refusal extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

interface RequestOptions {
  method?: string;
  body?: unknown;
  signal?: AbortSignal;
  /** In place of the stored token. */
  bearer?: string | null;
}

/** Only the wait for the answer's start is limited, so that a long download can finish. */
export async function open(path: string, options: RequestOptions = {}): Promise<Response> {
  const { method, body, signal, bearer = token.value } = options;
  const overdue = new AbortController();
  const timer = setTimeout(() => overdue.abort(), PATIENCE_SECONDS * 1000);
  const response = await fetch(API_ROOT + path, {
    method,
    signal: AbortSignal.any([overdue.signal, signal ?? overdue.signal]),
    headers: bearer === null ? {} : { authorization: `Bearer ${bearer}` },
    body: body === undefined ? undefined : JSON.stringify(body),
  })
    .catch(() => {
      throw new Error(
        overdue.signal.aborted ? `The daemon did not answer in ${PATIENCE_SECONDS}s.` : "The daemon cannot be reached.",
      );
    })
    .finally(() => clearTimeout(timer));
  if (response.ok) return response;
  if (response.status === 401 && bearer !== null && bearer === token.value) loseToken();
  // A proxy's error page is not JSON.
  const { error } = await response.json().catch(() => ({ error: `The answer was HTTP ${response.status}.` }));
  throw new Refusal(response.status, error);
}

export async function call<T>(path: string, options?: RequestOptions): Promise<T> {
  return (await open(path, options)).json();
}
