import type { VNode } from "preact";
import { useEffect } from "preact/hooks";
import type { NodeStatus } from "../../src/model/lab.js";
import type { Overview } from "../../src/model/overview.js";
import { printable } from "../../src/model/text.js";
import { type Address, address, linkTo } from "./data/address.js";
import { useAnswer } from "./data/answers.js";
import { token } from "./data/api.js";
import { changeLive, type Live, live } from "./data/live.js";
import { useStore } from "./data/store.js";
import { theme, toggleTheme } from "./data/theme.js";
import { formatTime } from "./format.js";
import icon from "./icon.svg";
import { Empty, Panel } from "./parts/basics.js";
import { askToSignIn, SignInDialog, SignInForm } from "./parts/sign-in.js";
import { AllocatorView } from "./views/allocator.js";
import { HistoryView } from "./views/history.js";
import { JobView } from "./views/job.js";
import { JobsView } from "./views/jobs.js";
import { OverviewView } from "./views/overview.js";
import { PoolView } from "./views/pool.js";
import { QueueView } from "./views/queue.js";

const POOL_POLL_SECONDS = 10;
const TABS: Record<string, string> = {
  "/": "Overview",
  "/jobs": "Jobs",
  "/queue": "Queue",
  "/allocator": "Allocator",
  "/history": "History",
  "/pool": "Pool",
};
const LINK_WORDS: Record<Live["link"], string> = {
  connecting: "Connecting",
  live: "Live",
  lost: "Disconnected",
  locked: "Locked",
};

function viewAt({ path, query }: Address, overview: Overview, nodes: NodeStatus[]): VNode {
  const props = { overview, query };
  if (path.startsWith("/jobs/"))
    return <JobView key={path} id={path.slice("/jobs/".length)} nodes={nodes} {...props} />;
  switch (path) {
    case "/":
      return <OverviewView {...props} />;
    case "/jobs":
      return <JobsView {...props} />;
    case "/queue":
      return <QueueView {...props} />;
    case "/allocator":
      return <AllocatorView {...props} />;
    case "/history":
      return <HistoryView {...props} />;
    case "/pool":
      return <PoolView nodes={nodes} here={overview.node} />;
    default:
      return <Empty title="There is no such view">Choose one from the bar above.</Empty>;
  }
}

export function App(): VNode {
  const state = useStore(live);
  const place = useStore(address);
  const { overview, link } = state;
  const nodes = useAnswer<NodeStatus[]>(overview && "/nodes", POOL_POLL_SECONDS).value ?? [];
  const tab = `/${place.path.split("/")[1] ?? ""}`;
  const machine = overview?.status.node;
  useEffect(() => {
    document.title = [TABS[tab], machine, "Fairwarp"].filter(Boolean).join(" · ");
  }, [tab, machine]);
  useEffect(() => scrollTo(0, 0), [place.path]);

  return (
    <>
      <header class="top">
        <a class="brand" href={linkTo("/")}>
          <img src={icon} alt="" width="22" height="22" />
          <b>Fairwarp</b>
          <span class="muted clip">{machine}</span>
        </a>
        <nav aria-label="Views">
          {Object.entries(TABS)
            .filter(([path]) => path !== "/pool" || nodes.length > 1)
            .map(([path, title]) => (
              <a key={path} href={linkTo(path)} aria-current={path === tab && "page"}>
                {title}
              </a>
            ))}
        </nav>
        <Controls state={state} />
      </header>
      <Notices state={state} />
      <main class={link === "lost" && overview ? "stale" : undefined}>
        {overview ? viewAt(place, overview, nodes) : <Waiting state={state} />}
      </main>
      <SignInDialog />
    </>
  );
}

function Controls({ state: { link, caller } }: { state: Live }): VNode {
  const other = useStore(theme) === "dark" ? "light" : "dark";
  return (
    <div class="controls">
      <span class={`link ${link}`} role="status">
        {LINK_WORDS[link]}
      </span>
      <button
        type="button"
        class="icon"
        onClick={toggleTheme}
        aria-label={`Use the ${other} theme`}
        title={`Use the ${other} theme`}
      >
        <i class="half-moon" />
      </button>
      {caller.user === null ? (
        <button type="button" onClick={askToSignIn}>
          Sign in
        </button>
      ) : (
        <button type="button" onClick={() => token.set(null)}>
          Sign out <span class="muted wide">{printable(caller.user)}</span>
        </button>
      )}
    </div>
  );
}

function Notices({ state: { overview, link, refusal, wasSignedOut } }: { state: Live }): VNode {
  return (
    <div class="notices">
      {link === "lost" && overview && (
        <p class="notice bad" role="alert">
          <b>Disconnected.</b> This is how things stood at {formatTime(overview.sample.at)}. {refusal} Trying again…
        </p>
      )}
      {wasSignedOut && (
        <p class="notice" role="alert">
          <b>Signed out.</b> The token is unknown, expired or revoked.{" "}
          <button type="button" class="plain" onClick={() => changeLive({ wasSignedOut: false })}>
            Dismiss
          </button>
        </p>
      )}
      {overview?.status.simulated && (
        <p class="notice">
          <b>Simulated.</b> This machine, its GPUs and its jobs are a model. No real program is running.
        </p>
      )}
      {overview && overview.node.state !== "up" && (
        <p class="notice">
          <b>This machine is {overview.node.state}.</b> It starts no new jobs. {printable(overview.node.reason ?? "")}
        </p>
      )}
    </div>
  );
}

function Waiting({ state: { link, refusal } }: { state: Live }): VNode {
  if (link === "locked") {
    return (
      <div class="narrow">
        <Panel title="This monitor needs a token">
          <SignInForm />
        </Panel>
      </div>
    );
  }
  return link === "lost" ? (
    <Empty title="The daemon cannot be reached">
      {refusal ?? "Is it running, and does any proxy in between pass WebSockets on?"} This page keeps trying.
    </Empty>
  ) : (
    <Empty title="Connecting…" />
  );
}
