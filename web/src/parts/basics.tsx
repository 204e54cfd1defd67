import type { ComponentChildren, VNode } from "preact";
import type { JobState, RunState } from "../../../src/model/job.js";
import type { Overview } from "../../../src/model/overview.js";
import { clamp } from "../../../src/model/statistics.js";
import { printable } from "../../../src/model/text.js";
import { colourOf } from "../charts/series.js";
import { jobLink, linkTo, linkWith } from "../data/address.js";
import { formatShare } from "../format.js";

export function percentOf(fraction: number): string {
  return `${(100 * clamp(fraction, 0, 1)).toFixed(2)}%`;
}

export function painted(colour: string): Record<string, string> {
  return { "--paint": `var(${colour})` };
}

export function Swatch({ colour, look = "band" }: { colour: string; look?: string }): VNode {
  return <i class={`swatch ${look}`} style={painted(colour)} />;
}

interface PanelProps {
  title: ComponentChildren;
  detail?: ComponentChildren;
  aside?: ComponentChildren;
  children: ComponentChildren;
}

export function Panel({ title, detail, aside, children }: PanelProps): VNode {
  return (
    <section class="panel">
      <header>
        <h2>{title}</h2>
        <span class="muted clip">{detail}</span>
        {aside && <span class="aside">{aside}</span>}
      </header>
      {children}
    </section>
  );
}

interface CardProps {
  title: string;
  figure: ComponentChildren;
  unit?: ComponentChildren;
  children?: ComponentChildren;
}

export function Card({ title, figure, unit, children }: CardProps): VNode {
  return (
    <section class="panel card">
      <h2>{title}</h2>
      <p>
        <strong>{figure}</strong> {unit}
      </p>
      <div class="muted">{children}</div>
    </section>
  );
}

export function Empty({ title, children }: { title: string; children?: ComponentChildren }): VNode {
  return (
    <div class="empty">
      <strong>{title}</strong>
      {children && <p>{children}</p>}
    </div>
  );
}

export function Problem({ message }: { message: string | null }): VNode | null {
  return message === null ? null : (
    <p class="problem" role="alert">
      {printable(message)}
    </p>
  );
}

interface ShareBarProps {
  colour: string;
  measured: number;
  wanted?: number;
  allocated?: number;
}

/** Solid for what it got, pale for what it wanted, and a tick for what it was allocated. */
export function ShareBar({ colour, measured, wanted, allocated }: ShareBarProps): VNode {
  const words = [
    ...(wanted === undefined ? [] : [`wants ${formatShare(Math.min(1, wanted))}`]),
    ...(allocated === undefined ? [] : [`allocated ${formatShare(allocated)}`]),
    `${wanted === undefined ? "" : "gets "}${formatShare(measured)}`,
  ].join(", ");
  return (
    <span class="bar" style={painted(colour)} role="img" aria-label={words} title={words}>
      {wanted !== undefined && <i class="wanted" style={{ width: percentOf(wanted) }} />}
      <i class="measured" style={{ width: percentOf(measured) }} />
      {allocated !== undefined && <i class="allocated" style={{ left: percentOf(allocated) }} />}
    </span>
  );
}

/** A bar with its figure before it, for a table. */
export function ShareCell(props: ShareBarProps): VNode {
  return (
    <span class="share">
      <b>{formatShare(props.measured)}</b>
      <ShareBar {...props} />
    </span>
  );
}

export function ShareKey(): VNode {
  return (
    <span class="key" style={painted("--accent")}>
      <span>
        <i class="swatch band" /> gets
      </span>
      <span>
        <i class="swatch tick" /> allocated
      </span>
      <span>
        <i class="swatch pale" /> wants
      </span>
    </span>
  );
}

export interface BadgeFacts {
  state: JobState | RunState;
  exitCode: number | null;
  idleSince?: string | null;
}

export function StateBadge({ job: { state, exitCode, idleSince } }: { job: BadgeFacts }): VNode {
  const detail = idleSince ? "idle" : state === "failed" ? exitCode : null;
  return <span class={`badge ${idleSince ? "idle" : state}`}>{detail === null ? state : `${state} (${detail})`}</span>;
}

export function UserLink({ name, users }: { name: string; users: Overview["users"] }): VNode {
  const user = users.find((one) => one.name === name);
  return (
    <a class="job-link" href={linkTo("/jobs", { user: name, show: "all" })}>
      <Swatch colour={user ? colourOf(user) : "--rest"} />
      <span class="clip">{printable(name)}</span>
    </a>
  );
}

/** Leads to the view that has the rows which a panel has no room for. */
export function More({ count, path }: { count: number; path: string }): VNode | null {
  return count > 0 ? <a href={linkTo(path)}>{count.toLocaleString("en-US")} more</a> : null;
}

export function JobLink({ job: { id, name }, colour }: { job: { id: string; name: string }; colour?: string }): VNode {
  return (
    <a class="job-link" href={jobLink(id)}>
      <Swatch colour={colour ?? "--rest"} look={colour ? "band" : "hollow"} />
      <span class="clip">{printable(name)}</span>
      <span class="id">{id}</span>
    </a>
  );
}

export interface Choice {
  label: string;
  /** What it changes in the address. */
  query: Record<string, string | undefined>;
  isChosen: boolean;
}

/** Alternatives as links, so that each has an address. */
export function Choices({ label, choices }: { label: string; choices: Choice[] }): VNode {
  return (
    <nav class="choices" aria-label={label}>
      {choices.map(({ label, query, isChosen }) => (
        <a key={label} href={linkWith(query)} aria-current={isChosen}>
          {label}
        </a>
      ))}
    </nav>
  );
}

export function Toolbar({ title, children }: { title: ComponentChildren; children?: ComponentChildren }): VNode {
  return (
    <div class="toolbar">
      <h1>{title}</h1>
      {children}
    </div>
  );
}
