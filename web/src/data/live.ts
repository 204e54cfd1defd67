import { applyMessage, type Overview, STREAM_PROTOCOL, type StreamMessage } from "../../../src/model/overview.js";
import { API_ROOT, call, Refusal, token } from "./api.js";
import { Store } from "./store.js";

/** Messages come every second, so this much silence means that the link is dead, whatever the socket says. */
const SILENCE_MS = 8000;
const FIRST_RETRY_MS = 300;
const LONGEST_RETRY_MS = 5000;

export interface Caller {
  user: string | null;
  admin: boolean;
}

export interface Live {
  /** "locked" is a daemon that shows nothing without a token. */
  link: "connecting" | "live" | "lost" | "locked";
  caller: Caller;
  /** The last that was heard. */
  overview: Overview | null;
  /** Counts snapshots. Each follows a gap, which whoever keeps a past must fill. */
  epoch: number;
  /** Why the daemon last refused the page. */
  refusal: string | null;
  wasSignedOut: boolean;
}

const VIEWER: Caller = { user: null, admin: false };

export const live: Store<Live> = new Store<Live>({
  link: "connecting",
  caller: VIEWER,
  overview: null,
  epoch: 0,
  refusal: null,
  wasSignedOut: false,
});
export const lastMessage: Store<StreamMessage | null> = new Store<StreamMessage | null>(null);

export function changeLive(changes: Partial<Live>): void {
  live.set({ ...live.value, ...changes });
}

function receive(message: StreamMessage): void {
  const { overview, epoch } = live.value;
  changeLive({
    link: "live",
    refusal: null,
    overview: applyMessage(overview, message),
    epoch: epoch + Number(message.type === "snapshot"),
  });
  lastMessage.set(message);
}

/** Resolves when the stream ends, falls silent or is no longer wanted. */
function listen(unwanted: AbortSignal): Promise<void> {
  const url = new URL(`${API_ROOT}/stream`, location.href);
  url.protocol = url.protocol.replace("http", "ws");
  const socket = new WebSocket(url, [STREAM_PROTOCOL, ...(token.value ? [`bearer.${token.value}`] : [])]);
  return new Promise((resolve) => {
    const end = (): void => {
      clearTimeout(silence);
      socket.onmessage = null;
      socket.close();
      resolve();
    };
    let silence = setTimeout(end, SILENCE_MS);
    socket.onmessage = ({ data }): void => {
      clearTimeout(silence);
      silence = setTimeout(end, SILENCE_MS);
      receive(JSON.parse(data));
    };
    socket.onclose = end;
    unwanted.onabort = end;
  });
}

/** Connects again and again, until the token changes or one is needed. */
async function connect(unwanted: AbortSignal): Promise<void> {
  for (let retryMs = FIRST_RETRY_MS; !unwanted.aborted; retryMs = Math.min(LONGEST_RETRY_MS, 2 * retryMs)) {
    try {
      // A failed WebSocket gives no reason, so the API is asked first.
      const caller = await call<Caller>("/caller", { signal: AbortSignal.timeout(SILENCE_MS) });
      if (unwanted.aborted) return;
      changeLive({ caller });
      await listen(unwanted);
      if (live.value.link === "live") retryMs = FIRST_RETRY_MS;
    } catch (error) {
      if (unwanted.aborted) return;
      if (error instanceof Refusal && error.status === 401) return signOut();
      changeLive({ refusal: error instanceof Refusal ? error.message : null });
    }
    if (unwanted.aborted) return;
    changeLive({ link: "lost" });
    // Viewers that lost the daemon together should not all come back together.
    await new Promise((resolve) => setTimeout(resolve, retryMs * (0.5 + Math.random())));
  }
}

function signOut(): void {
  if (token.value === null) {
    changeLive({ link: "locked", caller: VIEWER, overview: null });
  } else {
    changeLive({ caller: VIEWER, wasSignedOut: true });
    token.set(null);
  }
}

export function stayConnected(): void {
  let current = new AbortController();
  token.subscribe(() => {
    current.abort();
    current = new AbortController();
    void connect(current.signal);
  });
  void connect(current.signal);
}
