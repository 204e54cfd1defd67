import type { VNode } from "preact";
import type { Job } from "../../../src/model/job.js";
import { heldBytesOf } from "../../../src/model/overview.js";
import { plural, printable } from "../../../src/model/text.js";
import { formatSize } from "../../../src/model/units.js";
import { nowMs } from "../data/live.js";
import { formatSpan } from "../format.js";
import { JobLink, Panel } from "./basics.js";
import { Table } from "./table.js";

function holdingsOf(job: Job): string {
  const { kind, gpus, exclusive, gpuUuids } = job;
  const heldGpuBytes = heldBytesOf(job, "gpuMemoryBytes");
  const holdings = [
    kind !== "login" && "a running slot",
    `${formatSize(heldBytesOf(job, "memoryBytes"))} of memory`,
    heldGpuBytes > 0 && `${formatSize(heldGpuBytes)} of GPU memory`,
    gpus && `${exclusive ? "" : "a place on "}${plural(gpuUuids.length, "GPU")}`,
  ];
  return holdings.filter(Boolean).join(", ");
}

/** Shown only while one of the jobs is idle. */
export function IdlePanel({ jobs, showsMachine }: { jobs: Job[]; showsMachine: boolean }): VNode | null {
  const idle = jobs.filter(({ idleSince }) => idleSince !== null);
  if (idle.length === 0) return null;
  return (
    <Panel title="Idle jobs" detail="they do no work, and keep what they hold from others">
      <Table
        name="idle"
        rows={idle.sort((a, b) => a.idleSince!.localeCompare(b.idleSince!))}
        keyOf={({ id }) => id}
        columns={[
          { title: "Job", cell: (job) => <JobLink job={job} /> },
          { title: "User", isMinor: true, cell: ({ user }) => printable(user) },
          showsMachine && { title: "Machine", isMinor: true, cell: ({ node }) => node },
          { title: "Idle for", kind: "figure", cell: ({ idleSince }) => formatSpan(Date.parse(idleSince!), nowMs()) },
          { title: "Holds", cell: holdingsOf },
        ]}
      />
    </Panel>
  );
}
