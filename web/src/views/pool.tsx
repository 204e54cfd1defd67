import type { VNode } from "preact";
import { type Job, nodeListOf } from "../../../src/model/job.js";
import type { NodeStatus } from "../../../src/model/lab.js";
import { describeLargest } from "../../../src/model/outside.js";
import { resourceLabel } from "../../../src/model/overview.js";
import { CPU } from "../../../src/model/resources.js";
import { sumOf } from "../../../src/model/statistics.js";
import { plural, printable } from "../../../src/model/text.js";
import { formatSize } from "../../../src/model/units.js";
import { linkTo, monitorLink } from "../data/address.js";
import { useStartedJobs } from "../data/answers.js";
import { formatShare } from "../format.js";
import { Card, JobLink, More, Panel, Problem, ShareBar, StateBadge, Toolbar } from "../parts/basics.js";
import { IdlePanel } from "../parts/idle-panel.js";
import { Table } from "../parts/table.js";
import { WaitingPanel } from "../parts/waiting.js";
import type { ViewProps } from "./view.js";

const MAX_JOBS_PER_MACHINE = 12;

export function PoolView({ overview, nodes: all }: ViewProps): VNode {
  const here = overview.node;
  const { value: started, error } = useStartedJobs(true);
  const jobsOn = (name: string): Job[] => (started ?? []).filter((job) => nodeListOf(job).includes(name));
  const alive = all.filter(({ state }) => state !== "down");
  const cores = sumOf(alive, (node) => node.cores);
  const gpus = alive.flatMap((node) => node.gpus);
  const busyCores = sumOf(alive, (node) => node.cores * node.cpuUtilization);
  return (
    <>
      <div class="cards">
        <Card
          title="Machines"
          figure={all.filter(({ state }) => state === "up").length}
          unit={`up, of ${all.length}`}
        />
        <Card title="Jobs" figure={sumOf(alive, ({ running }) => running)} unit={`running, ${here.queued} waiting`} />
        <Card title="CPU" figure={formatShare(busyCores / (cores || 1))} unit={`busy, of ${plural(cores, "core")}`} />
        <Card
          title="GPUs"
          figure={gpus.length === 0 ? "None" : formatShare(sumOf(gpus, (gpu) => gpu.utilization ?? 0) / gpus.length)}
          unit={gpus.length > 0 && `busy, of ${plural(gpus.length, "GPU")}`}
        />
      </div>
      <Toolbar title="Machines" />
      <Problem message={error} />
      <div class="grid machines">
        {all.map((node) => (
          <Machine key={node.name} node={node} isHere={node.name === here.name} jobs={jobsOn(node.name)} />
        ))}
      </div>
      <IdlePanel jobs={started ?? []} showsMachine />
      <WaitingPanel overview={overview} />
    </>
  );
}

function Machine({ node, isHere, jobs }: { node: NodeStatus; isHere: boolean; jobs: Job[] }): VNode {
  const { name, state, reason, running, maxRunning, group, lead, advice } = node;
  const link = isHere ? linkTo("/") : monitorLink(node);
  const outside = describeLargest(node.outside, "cores");
  const loads: Array<[label: string, share: number | null]> = [
    [`CPU, ${plural(node.cores, "core")}`, node.cpuUtilization],
    ...node.gpus.map(({ resource, utilization }): [string, number | null] => [resourceLabel(resource), utilization]),
    [`Jobs' memory, ${formatSize(node.memoryBytes)}`, node.usedMemoryBytes / node.memoryBytes],
  ];
  return (
    <Panel
      title={link ? <a href={link}>{printable(name)}</a> : printable(name)}
      detail={[isHere && "this machine", group !== null && `${lead ? "leads" : "in"} group ${group}`]
        .filter(Boolean)
        .join(", ")}
      aside={<span class={`badge ${state}`}>{state}</span>}
    >
      <p class="muted">
        {state === "down" ? "It does not answer." : `${running} of ${plural(maxRunning, "slot")} in use.`}{" "}
        {printable([reason, advice].filter(Boolean).join(" "))}
      </p>
      {state !== "down" && (
        <ul class="holders">
          {loads.map(([label, share]) => (
            <li key={label}>
              <span>{label}</span>
              <ShareBar colour="--accent" measured={share ?? 0} />
              <b>{formatShare(share)}</b>
            </li>
          ))}
        </ul>
      )}
      {state !== "down" && outside && <p class="muted footnote">Outside Fairwarp: {printable(outside)}</p>}
      {jobs.length > 0 && (
        <Table
          name="placed"
          rows={jobs.slice(0, MAX_JOBS_PER_MACHINE)}
          keyOf={({ id }) => id}
          columns={[
            { title: "Job", cell: (job) => <JobLink job={job} /> },
            { title: "User", isMinor: true, cell: ({ user }) => printable(user) },
            { title: "State", cell: (job) => <StateBadge job={job} /> },
            { title: "CPU", kind: "figure", cell: ({ share }) => formatShare(share && (share.measured[CPU] ?? 0)) },
          ]}
        />
      )}
      <More count={jobs.length - MAX_JOBS_PER_MACHINE} path="/jobs" />
    </Panel>
  );
}
