import type { ServerResponse } from "node:http";

/** Aborts when the answer is complete, or its client has gone. */
export function closingOf(response: ServerResponse): AbortSignal {
  if (response.closed) return AbortSignal.abort();
  const closed = new AbortController();
  response.on("close", () => closed.abort());
  return closed.signal;
}
