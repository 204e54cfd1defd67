// Runs the tasks that a step has on this machine. On the job's first machine, that includes its link to the others.
import type { StepOutcome } from "../../model/steps.js";
import type { Asked } from "../submission/options.js";
import { SPAN_VARIABLES } from "../variables.js";
import { askedOfOne, layoutVariables, ranksOn, type StepLayout } from "./layout.js";
import { StepPlan } from "./plan.js";
import { StepStreams } from "./streams.js";
import { type TaskLaunch, Tasks } from "./tasks.js";

const KEYBOARD_SIGNALS: NodeJS.Signals[] = ["SIGINT", "SIGQUIT"];

/** All that each machine needs in order to work out its own tasks. */
export interface StepOrder {
  words: string[];
  asked: Asked;
  step: number;
  /** Missing in a job on one machine. */
  layout?: StepLayout;
  gpuPositions?: readonly number[];
}

export interface ShareHooks {
  /** Whether a TERM has reached the tasks already. */
  jobIsEnding(): Promise<boolean>;
  beforeStart(tasks: number): void;
}

/** Without `hooks`, this is one of the job's other machines. */
export async function runShare(order: StepOrder, hooks?: ShareHooks): Promise<StepOutcome> {
  const { words, step, layout, gpuPositions } = order;
  const node = process.env.SLURMD_NODENAME ?? "localhost";
  const asked = layout ? askedOfOne(order.asked, node, layout) : order.asked;
  const plan = new StepPlan(asked, process.env);
  const ranks = layout ? ranksOn(node, layout) : { first: 0, count: plan.tasks, total: plan.tasks };
  const hasLink = hooks !== undefined && ranks.count < ranks.total;

  const nodeId = layout?.nodes.indexOf(node);
  const role = hooks ? (hasLink ? "first" : "only") : "other";
  const streams = new StepStreams(ranks, role, asked, (pattern, rank) => plan.fileName(pattern, step, rank, nodeId));
  const commands = plan.commands(words, ranks.total).slice(ranks.first, ranks.first + ranks.count);
  const launches = commands.map(
    (command, at): TaskLaunch => ({
      rank: ranks.first + at,
      command,
      environment: {
        ...plan.environment(step, at, gpuPositions),
        ...(layout && layoutVariables(layout, at, process.env, asked.preserveEnvironment ?? false)),
      },
      stdio: streams.ofTasks[at]!,
    }),
  );
  if (hasLink) {
    const variables = { [SPAN_VARIABLES.role]: "link", [SPAN_VARIABLES.order]: JSON.stringify(order) };
    const [command, environment] = [[process.execPath, process.argv[1]!, "srun"], { ...process.env, ...variables }];
    launches.push({ rank: null, command, environment, stdio: streams.ofLink });
  }
  hooks?.beforeStart(ranks.count);
  const tasks = forwardingSignals(hooks, asked, () => {
    return new Tasks(launches, asked, { node, step: `${process.env.SLURM_JOB_ID}.${step}` });
  });
  streams.releaseTasksEnds();
  return tasks.ended(streams.drained);
}

/** The handlers come first, so that no signal can end us between starting the tasks and watching over them. */
function forwardingSignals(hooks: ShareHooks | undefined, { pty }: Asked, start: () => Tasks): Tasks {
  for (const signal of ["SIGUSR1", "SIGUSR2", "SIGALRM"] as const)
    process.on(signal, () => tasks.signal(signal, false));
  for (const signal of ["SIGHUP", ...KEYBOARD_SIGNALS] as const) {
    // A task on our terminal gets the keyboard's signals from there.
    process.on(signal, () => (pty && KEYBOARD_SIGNALS.includes(signal)) || tasks.signal(signal, true));
  }
  // When the whole job is told to go, the tasks have had their TERM, and a second could interrupt a checkpoint.
  process.on("SIGTERM", async () => (await hooks?.jobIsEnding()) || tasks.terminate());
  const tasks = start();
  return tasks;
}
