import type { ComponentChildren, VNode } from "preact";
import type { UserSettings } from "../../../src/model/lab.js";
import { isNotable, type OutsideProgram, programLabel } from "../../../src/model/outside.js";
import type { Overview } from "../../../src/model/overview.js";
import type { Project } from "../../../src/model/project.js";
import { CPU } from "../../../src/model/resources.js";
import type { Portion } from "../../../src/model/sample.js";
import { groupBy, sum, sumOf } from "../../../src/model/statistics.js";
import { plural, printable } from "../../../src/model/text.js";
import { formatDuration, formatSize } from "../../../src/model/units.js";
import { jobLink, linkTo } from "../data/address.js";
import { useAnswer } from "../data/answers.js";
import { Empty, Panel, Problem, Toolbar, UserLink } from "../parts/basics.js";
import { Table } from "../parts/table.js";
import type { ViewProps } from "./view.js";

const PROJECTS_POLL_SECONDS = 3;

type Use = Pick<OutsideProgram, "cores" | "gpus" | "memoryBytes">;
type Work = Use & { key: string; label: ComponentChildren };

function describeRules(settings: Omit<UserSettings, "maxPriority" | "guarantees">): string {
  const { weight, maxRunning, maxCpus, maxGpus, maxMemoryBytes } = settings;
  const limits = [
    maxRunning !== null && plural(maxRunning, "running job"),
    maxCpus !== null && plural(maxCpus, "core"),
    maxGpus !== null && plural(maxGpus, "GPU"),
    maxMemoryBytes !== null && formatSize(maxMemoryBytes),
  ].filter(Boolean);
  return `weight ${weight}${limits.length > 0 ? `, at most ${limits.join(", ")}` : ""}`;
}

function usedBy(portion: Portion | undefined, machineCores: number): Use {
  const { [CPU]: cpu = 0, ...gpus } = portion?.measured ?? {};
  return { cores: cpu * machineCores, gpus: sum(Object.values(gpus)), memoryBytes: portion?.memoryBytes ?? 0 };
}

/** A user's jobs together, their login, and each of their larger programs outside both. */
function workOf(name: string, { users, jobs, sample, node }: Overview): Work[] {
  const { running = 0, queued = 0 } = users.find((user) => user.name === name) ?? {};
  const login = jobs.find(({ kind, user, state }) => kind === "login" && user === name && state === "running");
  const loginUse = usedBy(
    sample.jobs.find(({ id }) => id === login?.id),
    node.cores,
  );
  const allUse = usedBy(
    sample.users.find((user) => user.name === name),
    node.cores,
  );
  const outside = groupBy(
    node.outside.filter(({ user }) => user === name),
    (each) => (isNotable(each) ? programLabel(each) : "smaller programs"),
  );
  const work = (key: string, label: ComponentChildren, amountOf: (amount: keyof Use) => number): Work => ({
    key,
    label,
    cores: amountOf("cores"),
    gpus: amountOf("gpus"),
    memoryBytes: amountOf("memoryBytes"),
  });
  const loginPrograms = node.inLogins.filter((each) => each.user === name && isNotable(each)).map(programLabel);
  const loginLink = login && (
    <a href={jobLink(login.id)}>{printable(["Login", loginPrograms.join(", ")].filter(Boolean).join(": "))}</a>
  );
  const jobsLink = (
    <a href={linkTo("/jobs", { user: name })}>
      Jobs: {running} running, {queued.toLocaleString("en-US")} waiting
    </a>
  );
  return [
    running + queued > 0 && work("jobs", jobsLink, (amount) => Math.max(0, allUse[amount] - loginUse[amount])),
    loginLink && work("login", loginLink, (amount) => loginUse[amount]),
    ...[...outside].map(([label, programs]) =>
      work(`outside ${label}`, `Outside: ${printable(label)}`, (amount) => sumOf(programs, (each) => each[amount])),
    ),
  ].filter((each) => typeof each === "object");
}

function UserPanel({ name, overview }: { name: string; overview: Overview }): VNode {
  const user = overview.users.find((one) => one.name === name);
  const rows = workOf(name, overview);
  return (
    <Panel title={<UserLink name={name} users={overview.users} />}>
      <p class="muted">
        {user ? `Recent use ${formatDuration(user.recentUseSeconds)}, ${describeRules(user)}` : "Has run no job"}
      </p>
      {rows.length > 0 && (
        <Table
          name="work"
          rows={rows}
          keyOf={({ key }) => key}
          columns={[
            { title: "Work", cell: ({ label }) => label },
            { title: "Cores", kind: "figure", cell: ({ cores }) => cores.toFixed(2) },
            overview.node.gpus.length > 0 && { title: "GPUs", kind: "figure", cell: ({ gpus }) => gpus.toFixed(2) },
            { title: "Memory", kind: "figure", cell: ({ memoryBytes }) => formatSize(memoryBytes) },
          ]}
        />
      )}
    </Panel>
  );
}

function Projects(): VNode {
  const { value: projects, error } = useAnswer<Project[]>("/projects", PROJECTS_POLL_SECONDS);
  return (
    <div class="panel flush">
      <Problem message={error} />
      {projects?.length === 0 ? (
        <Empty title="No projects">
          An administrator makes one with <code>fairwarp projects set NAME</code>.
        </Empty>
      ) : (
        <Table
          name="projects"
          rows={projects ?? []}
          keyOf={({ name }) => name}
          columns={[
            { title: "Project", cell: ({ name }) => printable(name) },
            { title: "Members", isMinor: true, cell: ({ members }) => printable(members.join(", ") || "anyone") },
            { title: "Rules", cell: describeRules },
            { title: "Running", kind: "figure", cell: ({ running }) => running },
            { title: "Waiting", kind: "figure", cell: ({ queued }) => queued },
            {
              title: "Recent use",
              kind: "figure",
              isMinor: true,
              cell: (each) => formatDuration(each.recentUseSeconds),
            },
          ]}
        />
      )}
    </div>
  );
}

export function UsersView({ overview, nodes }: ViewProps): VNode {
  const { users, node } = overview;
  const names = [
    ...new Set([...users.map(({ name }) => name), ...node.outside.filter(isNotable).map(({ user }) => user)]),
  ];
  return (
    <>
      <Toolbar title="Users" />
      {names.length === 0 && <Empty title="Nobody has used this machine yet" />}
      <div class="grid machines">
        {names.map((name) => (
          <UserPanel key={name} name={name} overview={overview} />
        ))}
      </div>
      <p class="muted footnote">
        A login is all that a governed user runs outside jobs, and it shares the machine like a job. Outside work is
        only watched. Recent use is in time of the whole machine.
        {nodes.length > 1 &&
          ` Jobs are counted over the pool. Cores, GPUs and memory are ${printable(node.name)}'s alone.`}
      </p>
      <Toolbar title="Projects" />
      <Projects />
    </>
  );
}
