import type { VNode } from "preact";
import type { NodeStatus } from "../../../src/model/lab.js";
import { resourceLabel } from "../../../src/model/overview.js";
import { sumOf } from "../../../src/model/statistics.js";
import { plural, printable } from "../../../src/model/text.js";
import { formatSize } from "../../../src/model/units.js";
import { linkTo, monitorLink } from "../data/address.js";
import { formatShare } from "../format.js";
import { Card, Panel, ShareBar, Toolbar } from "../parts/basics.js";

export function PoolView({ nodes, here }: { nodes: NodeStatus[]; here: NodeStatus }): VNode {
  const all = nodes.length > 0 ? nodes : [here];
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
      <div class="grid machines">
        {all.map((node) => (
          <Machine key={node.name} node={node} isHere={node.name === here.name} />
        ))}
      </div>
    </>
  );
}

function Machine({ node, isHere }: { node: NodeStatus; isHere: boolean }): VNode {
  const { name, state, reason, running, maxRunning, group, lead, advice } = node;
  const link = isHere ? linkTo("/") : monitorLink(node);
  const loads: Array<[label: string, share: number | null]> = [
    [`CPU, ${plural(node.cores, "core")}`, node.cpuUtilization],
    ...node.gpus.map(({ resource, utilization }): [string, number | null] => [resourceLabel(resource), utilization]),
    [`Memory, ${formatSize(node.memoryBytes)}`, node.usedMemoryBytes / node.memoryBytes],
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
    </Panel>
  );
}
