// What a run gets if it is a batch script, came through Slurm's commands or has tasks.
import { chmodSync, existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Home } from "../host/home.js";
import { SLURM_ENTRY } from "../host/install.js";
import { isPlaced, type JobRecord, type Launch, type PlacedRecord } from "../jobs/record.js";
import { bytesOf, textOf } from "../model/bytes.js";
import type { GpuDevice } from "../model/gpu.js";
import { formatMoment } from "../slurm/format/values.js";
import { writeCommands } from "../slurm/install.js";
import {
  type Allocation,
  gangVariables,
  INPUT_VARIABLE,
  jobVariables,
  MISSED_STEPS_VARIABLE,
  OPEN_FILES_VARIABLE,
  SPAN_VARIABLES,
} from "../slurm/variables.js";

const USUAL_PATH = "PATH=/usr/local/bin:/usr/bin:/bin";

const LOGIN_BASH = /^#!.*\bbash[ \t]+(-[a-z]*l[a-z]*|--login)\b/;
const AFTER_PROFILE_NAME = "after-profile.sh";
/** Bash reads this through BASH_ENV, and it then hands over to the user's own file, if they had named one. */
const AFTER_PROFILE = `case :$PATH: in *:"\${BASH_SOURCE%/*}":*) ;; *) PATH=$PATH:\${BASH_SOURCE%/*} ;; esac
BASH_ENV=\${FAIRWARP_BASH_ENV-}
unset FAIRWARP_BASH_ENV
if [ -n "$BASH_ENV" ]; then . "$BASH_ENV"; else unset BASH_ENV; fi
`;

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
  writeFileSync(join(folder, AFTER_PROFILE_NAME), AFTER_PROFILE);
  chmodSync(join(folder, AFTER_PROFILE_NAME), 0o644);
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

/** Debian's profile sets PATH afresh, so a script that starts with `#!/bin/bash -l` would lose the commands. */
function withCommandsAfterProfile(environment: string[], script: string | null, folder: string): string[] {
  if (!LOGIN_BASH.test(script ?? "")) return environment;
  return [
    ...environment.map((entry) => entry.replace(/^BASH_ENV=/, "FAIRWARP_BASH_ENV=")),
    `BASH_ENV=${bytesOf(join(folder, AFTER_PROFILE_NAME)).toString("latin1")}`,
  ];
}

interface Surroundings extends Pick<Allocation, "cores" | "scratchFolder"> {
  gpus: readonly GpuDevice[];
  /** Fills in a pattern for one of the job's files. */
  pathOf(pattern: string): string;
  makeMissedStepsFile(): string;
}

function launcherOf(job: PlacedRecord, { environment }: Launch, { pathOf }: Surroundings): string[] {
  const { slurm, ntasks, nodes } = job.settings;
  const srun = [process.execPath, SLURM_ENTRY, "srun", "--"];
  if (job.part) return srun;
  if (!job.submission.batchScript) return (ntasks !== null || nodes > 1) && slurm?.origin !== "salloc" ? srun : [];
  const input = environment.find((entry) => entry.startsWith(`${INPUT_VARIABLE}=`))?.slice(INPUT_VARIABLE.length + 1);
  if (input === undefined) return [];
  // The file is opened as the job's owner. Unlike sh, bash hands exported functions on.
  return ["/bin/bash", "--posix", "-c", 'exec "$@" < "$0"', pathOf(textOf(Buffer.from(input, "latin1")))];
}

function spanVariablesOf(
  { pool, part, settings, phase }: PlacedRecord,
  ofOne: SlurmLaunch["variables"],
): SlurmLaunch["variables"] {
  if (!part) return pool?.gang ? gangVariables(settings, pool.gang, ofOne) : { [SPAN_VARIABLES.key]: null };
  const agents = JSON.stringify({ [phase.run.node]: [part.address, part.port] });
  return { [SPAN_VARIABLES.role]: "agent", [SPAN_VARIABLES.agents]: agents, [SPAN_VARIABLES.key]: part.key };
}

export function usesSlurm({ submission, settings }: PlacedRecord): boolean {
  return submission.batchScript || Boolean(settings.slurm) || settings.ntasks !== null || settings.nodes > 1;
}

export function slurmLaunchOf(job: PlacedRecord, launch: Launch, home: Home, surroundings: Surroundings): SlurmLaunch {
  const { environment, limits } = launch;
  const { ntasks, nodes } = job.settings;
  const { batchScript } = job.submission;
  if (!usesSlurm(job)) return { launcher: [], environment, variables: {} };
  const { node, gpuUuids } = job.phase.run;
  const gpuIndexes = gpuUuids.flatMap((own) => surroundings.gpus.find(({ uuid }) => uuid === own)?.index ?? []);
  const folder = commandsFolderIn(home);
  const launcher = launcherOf(job, launch, surroundings).map(bytesOf);
  const settingsOfOne = { ...job.settings, ntasks: ntasks && Math.ceil(ntasks / nodes) };
  const ofOne = jobVariables({ ...job, settings: settingsOfOne }, { ...surroundings, node, gpuIndexes });
  return {
    launcher,
    environment: withCommandsAfterProfile(withCommandsOnPath(environment, folder), launch.script, folder),
    variables: {
      // The commands must reach this daemon whatever --export has kept, and wherever in a pool the job was submitted.
      FAIRWARP_HOME: home.path,
      [INPUT_VARIABLE]: null,
      [MISSED_STEPS_VARIABLE]: job.part ? null : surroundings.makeMissedStepsFile(),
      [OPEN_FILES_VARIABLE]: (!batchScript && launcher.length > 0 && limits?.nofile?.soft?.toString()) || null,
      ...ofOne,
      ...spanVariablesOf(job, ofOne),
    },
  };
}

/** Tools tell that a job timed out by Slurm's words at the end of a line of its output. */
export function withSlurmsFarewell(note: string | undefined, job: JobRecord): string | undefined {
  if (note === undefined || !isPlaced(job) || !job.settings.slurm || job.reason?.kind !== "time-limit") return note;
  const moment = formatMoment(new Date().toISOString(), "");
  return `${note} *** JOB ${job.number} ON ${job.phase.run.node} CANCELLED AT ${moment} DUE TO TIME LIMIT ***`;
}
