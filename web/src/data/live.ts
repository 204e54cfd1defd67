import { batch, type Signal, signal } from "@preact/signals";
import {
  applyMessage,
  type Overview,
  STREAM_PROTOCOL,
  type StreamMessage,
  TOKEN_LAPSED,
} from "../../../src/model/overview.js";
import { API_ROOT, call, loseToken, Refusal, token, wasSignedOut } from "./api.js";

/** Messages come every second, so this much silence means that the link is dead, whatever the socket says. */
const SILENCE_MS = 8000;
const FIRST_RETRY_MS = 300;
const LONGEST_RETRY_MS = 5000;

interface Caller {
  user: string | null;
  admin: boolean;
}

/** "locked" is a daemon that shows nothing without a token. */
export type Link = "connecting" | "live" | "lost" | "locked";

const VIEWER: Caller = { user: null, admin: false };

export const link: Signal<Link> = signal("connecting");
export const caller: Signal<Caller> = signal(VIEWER);
/** The last that was heard. */
export const overview: Signal<Overview | null> = signal(null);
export const lastMessage: Signal<StreamMessage | null> = signal(null);
/** Counts snapshots. Each follows a gap, which whoever keeps a past must fill. */
export const epoch: Signal<number> = signal(0);
/** Why the daemon last refused the page. */
export const refusal: Signal<string | null> = signal(null);

/** By the daemon's clock, since a viewer's own may be wrong. */
export function nowMs(): number {
  return Date.parse(lastMessage.value!.sample.at);
}

function receive(message: StreamMessage): void {
  link.value = "live";
  refusal.value = null;
  overview.value = applyMessage(overview.value, message);
  lastMessage.value = message;
  if (message.type === "snapshot") epoch.value++;
}

/** Resolves when the stream ends, falls silent or is no longer wanted. */
function listen(unwanted: AbortSignal): Promise<void> {
  const url = new URL(`${API_ROOT}/stream`, location.href);
  url.protocol = url.protocol.replace("http", "ws");
  const socket = new WebSocket(url, [STREAM_PROTOCOL, ...(token.value ? [`bearer.${token.value}`] : [])]);
  return new Promise((resolve) => {
    const end = (): void => {
      clearTimeout(silence);
      socket.onmessage = socket.onclose = null;
      socket.close();
      resolve();
    };
    let silence = setTimeout(end, SILENCE_MS);
    socket.onmessage = ({ data }): void => {
      clearTimeout(silence);
      silence = setTimeout(end, SILENCE_MS);
      batch(() => receive(JSON.parse(data)));
    };
    socket.onclose = ({ code }): void => (code === TOKEN_LAPSED ? loseToken() : end());
    unwanted.onabort = end;
  });
}

/** Connects again and again, until the token changes or one is needed. */
async function connect(unwanted: AbortSignal): Promise<void> {
  for (let retryMs = FIRST_RETRY_MS; !unwanted.aborted; retryMs = Math.min(LONGEST_RETRY_MS, 2 * retryMs)) {
    try {
      // A failed WebSocket gives no reason, so the API is asked first.
      const answer = await call<Caller>("/caller", { signal: unwanted });
      if (unwanted.aborted) return;
      caller.value = answer;
      await listen(unwanted);
      if (link.value === "live") retryMs = FIRST_RETRY_MS;
    } catch (error) {
      if (unwanted.aborted) return;
      if (error instanceof Refusal && error.status === 401) return forgetAll("locked");
      refusal.value = error instanceof Refusal ? error.message : null;
    }
    if (unwanted.aborted) return;
    link.value = "lost";
    // Viewers that lost the daemon together should not all come back together.
    await new Promise((resolve) => setTimeout(resolve, retryMs * (0.5 + Math.random())));
  }
}

/** Without an overview no view is shown, so the views' private answers go with it. */
function forgetAll(state: Link): void {
  link.value = state;
  caller.value = VIEWER;
  overview.value = null;
}

export function stayConnected(): void {
  let current = new AbortController();
  token.subscribe((bearer) => {
    current.abort();
    current = new AbortController();
    forgetAll("connecting");
    if (bearer !== null) wasSignedOut.value = false;
    void connect(current.signal);
  });
}
