import { type JobRecord, type Launch, newJobs, type Submission } from "../jobs/record.js";
import { DEFAULT_SETTINGS, type JobSettings } from "../model/job.js";
import type { JobStore } from "../store/jobs.js";
import type { JobTable } from "./job-table.js";
import type { Runner } from "./runner.js";

export interface UnsubmittedParts {
  config: { node: string };
  store: JobStore;
  jobs: JobTable;
  runner: Runner;
}

/**
 * Makes a running job of work that is already going on, without asking the planner for room.
 * Even in a pool it is this machine's alone.
 */
export function enterAsRunning(
  { config, store, jobs, runner }: UnsubmittedParts,
  work: Pick<Submission, "kind" | "user" | "uid" | "gid" | "groups" | "siteLimits" | "command">,
  settings: Partial<JobSettings> & { name: string },
  launch: Partial<Launch> = {},
): JobRecord {
  const number = store.nextNumber;
  const submission: Submission = {
    ...work,
    id: `${store.idPrefix}-${number}`,
    number,
    cwd: "/",
    dependency: null,
    array: null,
    batchScript: false,
    attached: false,
    held: false,
    submittedAtMs: Date.now(),
  };
  jobs.add([
    {
      submission,
      launch: { command: [], environment: [], cwd: "/", umask: 0o022, script: null, ...launch },
      jobs: newJobs(submission, [null], { ...DEFAULT_SETTINGS, ...settings }),
    },
  ]);
  runner.start(config.node, [{ job: submission.id, gpuUuids: [] }]);
  return jobs.get(submission.id)!;
}
