// What a run gets if it is a batch script, came through Slurm's commands or has tasks.
import { chmodSync, existsSync } from "node:fs";
import { join } from "node:path";
import type { Home } from "../host/home.js";
import { SLURM_ENTRY } from "../host/install.js";
import type { Launch, PlacedRecord } from "../jobs/record.js";
import { writeCommands } from "../slurm/install.js";
import { type Allocation, jobVariables } from "../slurm/variables.js";

const USUAL_PATH = "PATH=/usr/local/bin:/usr/bin:/bin";

interface SlurmLaunch {
  /** The words that go before the job's command. */
  launcher: Buffer[];
  environment: string[];
  variables: Record<string, string | null>;
}

/** An earlier daemon's commands may name a Node or a package that has gone, so each daemon writes its own. */
const homesWithCommands: WeakSet<Home> = new WeakSet();

function commandsFolderIn(home: Home): string {
  const folder = join(home.path, "slurm");
  if (homesWithCommands.has(home) && existsSync(folder)) return folder;
  writeCommands(folder, SLURM_ENTRY);
  chmodSync(folder, 0o755);
  homesWithCommands.add(home);
  return folder;
}

/** The folder goes last, so that it hides no real Slurm. */
function withCommandsOnPath(environment: readonly string[], folder: string): string[] {
  const isPath = (entry: string): boolean => entry.startsWith("PATH=");
  const added = Buffer.from(folder).toString("latin1");
  const path = environment.find(isPath) ?? USUAL_PATH;
  return [
    ...environment.filter((entry) => !isPath(entry)),
    path.split(/[=:]/).includes(added) ? path : `${path}:${added}`,
  ];
}

export function slurmLaunchOf(
  job: PlacedRecord,
  { environment }: Launch,
  home: Home,
  allocation: Pick<Allocation, "cores" | "scratchFolder">,
): SlurmLaunch {
  const { slurm, ntasks } = job.settings;
  const { batchScript } = job.submission;
  if (!batchScript && !slurm && ntasks === null) return { launcher: [], environment, variables: {} };
  const { node, gpuUuids } = job.phase.run;
  const isOneStep = !batchScript && ntasks !== null && slurm?.origin !== "salloc";
  return {
    launcher: isOneStep ? [process.execPath, SLURM_ENTRY, "srun", "--"].map((word) => Buffer.from(word)) : [],
    environment: withCommandsOnPath(environment, commandsFolderIn(home)),
    // The commands must reach this daemon whatever --export has kept, and wherever in a pool the job was submitted.
    variables: { FAIRWARP_HOME: home.path, ...jobVariables(job, { ...allocation, node, gpus: gpuUuids.length }) },
  };
}
