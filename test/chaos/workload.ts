import type { Job, JobRequest } from "../../src/model/job.js";
import type { Random } from "../../src/model/random.js";
import { groupBy } from "../../src/model/statistics.js";
import type { JobStep } from "../../src/model/steps.js";
import { type Conversation, KNOWINGLY_CUT_SHORT, planConversation, scriptOf } from "./conversation.js";

export const LEDGER: string = "ledger";
/** Longer than any run, and shorter than most jumps of the clock. */
const TIME_LIMIT_SECONDS = 7200;
const KILLED_BY_USR1 = 138;
const TASKS = 2;

export interface PlannedJob {
  request: Partial<JobRequest> & { name: string; command: string[] };
  exitCode: number;
  runs: number;
  conversation?: Conversation;
  /** The exit status of each step that it runs, in order. Each has `TASKS` tasks. */
  steps?: number[];
  /** "unanswered" when the daemon died with the request, which may or may not have been stored. */
  answer: "acknowledged" | "refused" | "unanswered";
}

const nap = (random: Random): string => `sleep ${random.between(0.02, 0.6).toFixed(2)}`;
const spin = (random: Random): string => `i=0; while [ $i -lt ${random.below(20_000)} ]; do i=$((i + 1)); done`;

function scribble(random: Random): string {
  const channel = '"$(dirname "$FAIRWARP_PROGRESS")/channel"';
  const overwrite = (offset: number, bytes: number[]): string =>
    `printf '${bytes.map((byte) => `\\${byte.toString(8)}`).join("")}' | dd of=${channel} bs=64 seek=${offset} conv=notrunc`;
  // Random bytes are nearly all huge numbers, so some lines take small and extreme ones.
  const byte = random.pick([() => random.below(256), () => random.pick([0, 0, 0, 1]), () => random.pick([127, 255])]);
  const marks = [
    () => overwrite(random.below(10), Array.from({ length: 512 }, byte)),
    () => overwrite(random.below(10), Array.from({ length: 512 }, byte)),
    () => `truncate -s ${random.pick([0, 7, 400, 2 ** 40])} ${channel}`,
    () => `rm ${channel}; mkfifo ${channel}`,
    () => `printf '%s\\n' 1e308 -1 nan 99999999999999999999 '\\377' > "$FAIRWARP_PROGRESS"`,
  ];
  // One that was replaced by a pipe would block the next write.
  const mark = (): string => `[ -f ${channel} ] && { ${random.pick(marks)()}; }`;
  return [mark(), nap(random), mark(), nap(random)].join("; ");
}

const BODIES: ReadonlyArray<(random: Random) => string> = [
  () => ":",
  () => ":",
  nap,
  nap,
  (random) => `${spin(random)}; ${nap(random)}`,
  (random) => `(${spin(random)}) & (${spin(random)}) & wait`,
  (random) => `seq ${random.below(2000)}; ${nap(random)}`,
  // Leaves a process behind, outside its own group and session.
  (random) => `(setsid sleep 900 &); ${nap(random)}`,
  scribble,
];

/** Each task writes to the ledger, and so does the script when `srun` has returned the right status. */
function stepsScript(name: string, steps: number[], random: Random): string {
  const line = (status: number, at: number): string =>
    `srun -J step${at} -n ${TASKS} sh -c 'echo "${name} task" >> ${LEDGER}; ${nap(random)}; exit ${status}'
    [ $? = ${status} ] && echo "${name} step" >> ${LEDGER}`;
  return steps.map(line).join("\n");
}

export function planJob(name: string, random: Random): PlannedJob {
  const exitCode = random.pick([0, 0, 1 + random.below(125), KILLED_BY_USR1]);
  const conversation = random.chance(0.15) ? planConversation(random) : undefined;
  const steps = !conversation && random.chance(0.12) ? [random.below(3), random.below(3)] : undefined;
  const retries = !conversation && random.chance(0.1) ? 1 : 0;
  const line = [
    "ulimit -S -f unlimited",
    `echo "${name} start" >> ${LEDGER}`,
    conversation ? scriptOf(conversation) : steps ? stepsScript(name, steps, random) : random.pick(BODIES)(random),
    `echo "${name} end" >> ${LEDGER}`,
    exitCode === KILLED_BY_USR1 ? "kill -USR1 $$" : `exit ${exitCode}`,
  ].join("\n");
  const settings = {
    weight: random.pick([1, 1, 5]),
    maxCpus: random.pick([null, null, 0.2]),
    maxRate: random.pick([null, 100]),
    timeLimitSeconds: random.pick([null, TIME_LIMIT_SECONDS]),
  };
  const ofKind: Partial<JobRequest> = {
    ...(conversation && { attached: true, pty: conversation.onTerminal }),
    ...(steps && {
      script: Buffer.from(`#!/bin/sh\n${line}\n`).toString("base64"),
      ntasks: TASKS,
      maxCpus: null,
      slurm: { origin: "sbatch", cpus: TASKS },
    }),
  };
  return {
    request: { name, command: steps ? [name] : ["sh", "-c", line], retries, ...settings, ...ofKind },
    conversation,
    steps,
    exitCode,
    runs: exitCode === 0 ? 1 : 1 + retries,
    answer: "unanswered",
  };
}

/** Leaves out the steps that stayed open, or were taken to have been killed. */
export function reportedStepsOf({ runs }: Job): JobStep[] {
  return runs.flatMap(({ steps }) => steps).filter(({ endedAt, signal }) => endedAt !== null && signal === null);
}

export interface Evidence {
  /** What the jobs themselves wrote. */
  ledger: string;
  /** What the last daemon says. */
  jobs: readonly Job[];
  /** The jobs whose supervisor was killed, which alone may be lost. */
  unsupervised: ReadonlySet<string>;
  /** By job name: what was wrong with the output or status that a client got. */
  clientFaults?: ReadonlyMap<string, string | null>;
  elapsedSeconds: number;
}

/** Every way in which the daemon's account differs from what was asked for and from what really ran. */
export function judge(planned: readonly PlannedJob[], evidence: Evidence): string[] {
  const lines = groupBy(evidence.ledger.split("\n"), (line) => line);
  const jobsByName = groupBy(evidence.jobs, ({ name }) => name);

  const faultOf = ({ request: { name }, answer, exitCode, runs, steps }: PlannedJob): string | null => {
    const count = (event: string): number => lines.get(`${name} ${event}`)?.length ?? 0;
    const [starts, ends] = [count("start"), count("end")];
    const [job, ...copies] = jobsByName.get(name) ?? [];
    if (!job) return answer === "acknowledged" ? "was forgotten" : starts > 0 ? "ran, but is not recorded" : null;
    if (answer === "refused" || copies.length > 0) return "is recorded once too often";
    if (starts > runs) return `started ${starts} times, not ${runs}`;
    if (job.runSeconds > evidence.elapsedSeconds) return `is said to have run for ${job.runSeconds} s`;
    if (job.startedAt && job.endedAt && job.endedAt < job.startedAt) return "is said to have ended before it started";
    if (job.state === "lost" && job.exitCode === null && evidence.unsupervised.has(job.id)) return null;
    if (job.state !== (exitCode === 0 ? "completed" : "failed") || job.exitCode !== exitCode) {
      return `is ${job.state} with ${job.exitCode}, not ${exitCode}: ${job.reason}`;
    }
    if (starts !== runs || ends !== runs) return `started ${starts} and ended ${ends} times, not ${runs}`;
    const clientFault = evidence.clientFaults?.get(name) ?? null;
    // A supervisor can be killed after it has recorded the exit, while it still has output for its client.
    if (!steps) return clientFault === KNOWINGLY_CUT_SHORT && evidence.unsupervised.has(job.id) ? null : clientFault;
    if (count("step") !== runs * steps.length || count("task") !== runs * steps.length * TASKS) {
      return `ran ${count("task")} tasks, and had the right status from ${count("step")} steps, in ${runs} runs`;
    }
    const recorded = reportedStepsOf(job).length;
    if (recorded !== runs * steps.length) return `has ${recorded} of its ${runs * steps.length} steps recorded`;
    const misrecorded = reportedStepsOf(job).find((step) => step.exitCode !== steps[Number(step.name.at(-1))]);
    return misrecorded ? `has ${misrecorded.name} recorded with ${misrecorded.exitCode}` : null;
  };
  return planned.flatMap((job) => {
    const fault = faultOf(job);
    return fault ? [`${job.request.name} ${fault}`] : [];
  });
}
