import type { VNode } from "preact";
import { useEffect } from "preact/hooks";
import type { NodeStatus } from "../../src/model/lab.js";
import { printable } from "../../src/model/text.js";
import { address, linkTo } from "./data/address.js";
import { useLoaded } from "./data/answers.js";
import { call, token, wasSignedOut } from "./data/api.js";
import { caller, type Link, link, overview, refusal } from "./data/live.js";
import { theme, toggleTheme } from "./data/theme.js";
import { formatTime } from "./format.js";
import icon from "./icon.svg";
import { Empty, Panel } from "./parts/basics.js";
import { JobSearch } from "./parts/job-search.js";
import { askToSignIn, SignInDialog, SignInForm } from "./parts/sign-in.js";
import { AllocatorView } from "./views/allocator.js";
import { HistoryView } from "./views/history.js";
import { JobView } from "./views/job.js";
import { JobsView } from "./views/jobs.js";
import { OverviewView } from "./views/overview.js";
import { PoolView } from "./views/pool.js";
import { QueueView } from "./views/queue.js";
import { UsersView } from "./views/users.js";
import type { ViewProps } from "./views/view.js";

/** Each poll makes the daemon ask every machine of its pool, so it is frequent only where the machines are shown. */
const NODES_POLL_SECONDS = { shown: 2, otherwise: 10 };
const TABS: Array<{ path: string; title: string; View(props: ViewProps): VNode }> = [
  { path: "/", title: "Overview", View: OverviewView },
  { path: "/jobs", title: "Jobs", View: JobsView },
  { path: "/queue", title: "Queue", View: QueueView },
  { path: "/users", title: "Users", View: UsersView },
  { path: "/allocator", title: "Allocator", View: AllocatorView },
  { path: "/history", title: "History", View: HistoryView },
  { path: "/pool", title: "Pool", View: PoolView },
];
const LINK_WORDS: Record<Link, string> = {
  connecting: "Connecting",
  live: "Live",
  lost: "Disconnected",
  locked: "Locked",
};

function viewAt(path: string, props: ViewProps): VNode {
  if (path.startsWith("/jobs/")) return <JobView key={path} id={path.slice("/jobs/".length)} {...props} />;
  const View = TABS.find((tab) => tab.path === path)?.View;
  return View ? <View {...props} /> : <Empty title="There is no such view">Choose one from the bar above.</Empty>;
}

export function App(): VNode {
  const { path, query } = address.value;
  const shown = overview.value;
  const { latest } = useLoaded<NodeStatus[]>({
    key: shown && `nodes ${path === "/pool"}`,
    load: (signal) => call("/nodes", { signal }),
    againSeconds: () => NODES_POLL_SECONDS[path === "/pool" ? "shown" : "otherwise"],
  });
  const nodes = shown ? (latest ?? [shown.node]) : [];
  const current = TABS.find((tab) => tab.path === `/${path.split("/")[1] ?? ""}`);
  const machine = shown?.status.node;
  useEffect(() => {
    document.title = [current?.title, machine, "Fairwarp"].filter(Boolean).join(" · ");
  }, [current, machine]);
  useEffect(() => scrollTo(0, 0), [path]);

  return (
    <>
      <header class="top">
        <a class="brand" href={linkTo("/")}>
          <img src={icon} alt="" width="22" height="22" />
          <b class={machine && "wide"}>Fairwarp</b>
          <span class="muted clip">{machine}</span>
        </a>
        <nav aria-label="Views">
          {TABS.filter((tab) => tab.path !== "/pool" || nodes.length > 1).map((tab) => (
            <a key={tab.path} href={linkTo(tab.path)} aria-current={tab === current && "page"}>
              {tab.title}
            </a>
          ))}
        </nav>
        <JobSearch />
        <Controls />
      </header>
      <Notices />
      <main class={link.value === "lost" && shown ? "stale" : undefined}>
        {shown ? viewAt(path, { overview: shown, nodes, query }) : <NothingToShow />}
      </main>
      <SignInDialog />
    </>
  );
}

function Controls(): VNode {
  const other = theme.value === "dark" ? "light" : "dark";
  return (
    <div class="controls">
      <span class={`link ${link.value}`} role="status">
        {LINK_WORDS[link.value]}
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
      {token.value === null ? (
        <button type="button" onClick={askToSignIn}>
          Sign in
        </button>
      ) : (
        <button type="button" onClick={() => (token.value = null)}>
          Sign out <span class="muted wide">{printable(caller.value.user ?? "")}</span>
        </button>
      )}
    </div>
  );
}

function Notices(): VNode {
  const shown = overview.value;
  return (
    <div class="notices">
      {link.value === "lost" && shown && (
        <p class="notice bad" role="alert">
          <b>Disconnected.</b> This is how things stood at {formatTime(shown.sample.at)}. {refusal.value} Trying again…
        </p>
      )}
      {wasSignedOut.value && (
        <p class="notice" role="alert">
          <b>Signed out.</b> The token is unknown, expired or revoked.{" "}
          <button type="button" class="plain" onClick={() => (wasSignedOut.value = false)}>
            Dismiss
          </button>
        </p>
      )}
      {shown?.status.simulated && (
        <p class="notice">
          <b>Simulated.</b> This machine, its GPUs and its jobs are a model. No real program is running.
        </p>
      )}
      {shown && shown.node.state !== "up" && (
        <p class="notice">
          <b>This machine is {shown.node.state}.</b> It starts no new jobs. {printable(shown.node.reason ?? "")}
        </p>
      )}
    </div>
  );
}

function NothingToShow(): VNode {
  if (link.value === "locked") {
    return (
      <div class="narrow">
        <Panel title="This monitor needs a token">
          <SignInForm />
        </Panel>
      </div>
    );
  }
  return link.value === "lost" ? (
    <Empty title="The daemon cannot be reached">
      {refusal.value ?? "Is it running, and does any proxy in between pass WebSockets on?"} This page keeps trying.
    </Empty>
  ) : (
    <Empty title="Connecting…" />
  );
}
