import type { VNode } from "preact";
import type { Job, JobRun } from "../../../src/model/job.js";
import { sumOf } from "../../../src/model/statistics.js";
import type { JobStep } from "../../../src/model/steps.js";
import { printable } from "../../../src/model/text.js";
import { formatDuration, formatSize } from "../../../src/model/units.js";
import { nowMs } from "../data/live.js";
import { formatSpan, formatTime } from "../format.js";
import { type BadgeFacts, Panel, StateBadge } from "./basics.js";
import { Table } from "./table.js";

function pausesOf({ pauses }: JobRun): string {
  const pausedMs = sumOf(pauses, ({ from, until }) => (until ? Date.parse(until) : nowMs()) - Date.parse(from));
  return pauses.length === 0 ? "" : `${pauses.length}, for ${formatSpan(0, pausedMs)}`;
}

export function RunsPanel({ job: { runs }, showsMachine }: { job: Job; showsMachine: boolean }): VNode {
  const rows = runs.map((run, at) => ({ ...run, number: at + 1 }));
  return (
    <Panel title="Runs" detail="a retry or a requeue starts a new one">
      <Table
        name="runs"
        rows={rows}
        keyOf={({ number }) => number}
        columns={[
          { title: "Run", cell: ({ number }) => number },
          showsMachine && { title: "Machine", cell: ({ nodeList }) => nodeList.join(", ") },
          { title: "State", cell: (run) => <StateBadge job={run} /> },
          { title: "Cause", isMinor: true, cell: ({ cause }) => cause },
          { title: "Started", kind: "figure", isMinor: true, cell: ({ startedAt }) => formatTime(startedAt) },
          { title: "Ended", kind: "figure", isMinor: true, cell: ({ endedAt }) => endedAt && formatTime(endedAt) },
          { title: "Run time", kind: "figure", cell: ({ runSeconds }) => formatDuration(runSeconds) },
          runs.some(pausesOf) && { title: "Pauses", kind: "figure", cell: pausesOf },
          { title: "CPU time", kind: "figure", isMinor: true, cell: ({ usage }) => formatDuration(usage.cpuSeconds) },
          { title: "Peak memory", kind: "figure", isMinor: true, cell: ({ usage }) => formatSize(usage.memoryBytes) },
        ]}
      />
    </Panel>
  );
}

/** A step that never reported its end was ended with its run. */
function outcomeOf({ endedAt, exitCode }: JobStep, run: JobRun): BadgeFacts {
  if (endedAt === null) return { state: run.endedAt === null ? run.state : "cancelled", exitCode: null };
  return { state: exitCode === 0 ? "completed" : "failed", exitCode };
}

/** Shown only for a job that has run `srun`. */
export function StepsPanel({ job: { runs } }: { job: Job }): VNode | null {
  const rows = runs.flatMap((run, at) => run.steps.map((step) => ({ ...step, run, runNumber: at + 1 })));
  if (rows.length === 0) return null;
  const elapsedOf = ({ startedAt, endedAt, run }: (typeof rows)[number]): string =>
    formatSpan(Date.parse(startedAt), new Date(endedAt ?? run.endedAt ?? nowMs()).getTime());
  return (
    <Panel title="Steps" detail="each is one call of srun">
      <Table
        name="steps"
        rows={rows}
        keyOf={({ runNumber, number }) => `${runNumber} ${number}`}
        columns={[
          runs.length > 1 && { title: "Run", cell: ({ runNumber }) => runNumber },
          { title: "Step", cell: ({ number }) => number },
          { title: "Name", cell: ({ name }) => printable(name) },
          { title: "State", cell: (step) => <StateBadge job={outcomeOf(step, step.run)} /> },
          { title: "Tasks", kind: "figure", cell: ({ tasks }) => tasks },
          { title: "Started", kind: "figure", isMinor: true, cell: ({ startedAt }) => formatTime(startedAt) },
          { title: "Elapsed", kind: "figure", cell: elapsedOf },
          {
            title: "CPU time",
            kind: "figure",
            isMinor: true,
            cell: (step) => step.endedAt && formatDuration(step.cpuSeconds),
          },
          {
            title: "Largest task",
            kind: "figure",
            isMinor: true,
            cell: (step) => step.endedAt && formatSize(step.memoryBytes),
          },
        ]}
      />
    </Panel>
  );
}
