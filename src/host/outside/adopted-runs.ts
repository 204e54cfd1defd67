import type { HookRequest } from "../hooks.js";
import { processesOfRun } from "../process/run-files.js";
import type { ProcessWatch } from "./process-watch.js";

export interface AdoptedRun {
  runDirectory: string;
  supervisorPid: number | null;
  /** By the driver's figures, since its processes started without the job's hook. */
  gpuSeconds: number;
}

/** The runs whose processes are not their supervisor's descendants, and would otherwise still count as outside load. */
export class AdoptedRuns {
  readonly byId: Map<string, AdoptedRun> = new Map();

  /** Does nothing for a run that Fairwarp started itself. */
  add({ id, runDirectory, adopted }: HookRequest): void {
    if (adopted) this.byId.set(id, { runDirectory, supervisorPid: null, gpuSeconds: adopted.earlierGpuSeconds });
  }

  claimProcesses(watch: ProcessWatch): void {
    for (const run of this.byId.values()) {
      const { supervisorPid, adoptedPids } = processesOfRun(run.runDirectory);
      run.supervisorPid = supervisorPid;
      if (supervisorPid !== null) for (const pid of adoptedPids) watch.giveToJob(pid, supervisorPid);
    }
  }

  supervisedBy(supervisorPid: number): AdoptedRun | undefined {
    return [...this.byId.values()].find((run) => run.supervisorPid === supervisorPid);
  }
}
