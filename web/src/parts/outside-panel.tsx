import type { VNode } from "preact";
import type { NodeStatus } from "../../../src/model/lab.js";
import { isNotable, programLabel } from "../../../src/model/outside.js";
import { printable } from "../../../src/model/text.js";
import { formatSize } from "../../../src/model/units.js";
import { More, Panel } from "./basics.js";
import { Table } from "./table.js";

const MAX_ROWS = 8;

/** Shown only while something outside takes enough to matter. */
export function OutsidePanel({ node }: { node: NodeStatus }): VNode | null {
  const programs = node.outside.filter(isNotable);
  if (programs.length === 0) return null;
  const hasGpus = node.gpus.length > 0;
  return (
    <Panel
      title="Who else is here?"
      detail="programs outside Fairwarp, which it does not slow"
      aside={<More count={programs.length - MAX_ROWS} path="/users" />}
    >
      <Table
        name="outside"
        rows={programs.slice(0, MAX_ROWS)}
        keyOf={(each) => `${each.user} ${programLabel(each)}`}
        columns={[
          { title: "Program", cell: (each) => printable(programLabel(each)) },
          { title: "User", cell: ({ user }) => printable(user) },
          { title: "Processes", kind: "figure", isMinor: true, cell: ({ processes }) => processes },
          { title: "Cores", kind: "figure", cell: ({ cores }) => cores.toFixed(2) },
          hasGpus && { title: "GPUs", kind: "figure", cell: ({ gpus }) => gpus.toFixed(2) },
          { title: "Memory", kind: "figure", cell: ({ memoryBytes }) => formatSize(memoryBytes) },
          hasGpus && { title: "GPU memory", kind: "figure", cell: ({ gpuMemoryBytes }) => formatSize(gpuMemoryBytes) },
        ]}
      />
    </Panel>
  );
}
