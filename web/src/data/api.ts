import { rememberedStore, type Store } from "./store.js";

export const API_ROOT: string = "api/v1";
export const token: Store<string | null> = rememberedStore("token");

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

export async function open(path: string, options: RequestOptions = {}): Promise<Response> {
  const { method, body, signal, bearer = token.value } = options;
  const response = await fetch(API_ROOT + path, {
    method,
    signal,
    headers: bearer === null ? {} : { authorization: `Bearer ${bearer}` },
    body: body === undefined ? undefined : JSON.stringify(body),
  }).catch(() => {
    throw new Error("The daemon cannot be reached.");
  });
  if (response.ok) return response;
  // A proxy's error page is not JSON.
  const { error } = await response.json().catch(() => ({ error: `The answer was HTTP ${response.status}.` }));
  throw new Refusal(response.status, error);
}

export async function call<T>(path: string, options?: RequestOptions): Promise<T> {
  return (await open(path, options)).json();
}
