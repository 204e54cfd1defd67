// `simulate queue`, for the command and the library.
import type { ColumnNames } from "../../input/columns.js";
import { suggestName } from "../../input/spelling.js";
import { InputError } from "../../model/errors.js";
import { Random } from "../../model/random.js";
import { plural, quoted } from "../../model/text.js";
import { DEFAULT_QUEUE_SETTINGS } from "../../schedule/settings.js";
import { parseRanking } from "../../schedule/victims/objectives.js";
import { type Observer, type Outputs, withColumns } from "../outputs.js";
import { checkedFactory, isPolicyModule } from "../policy-module.js";
import type { QueuePolicyFactory } from "./custom-policy.js";
import { generateWorkload } from "./generate.js";
import { type QueueJson, queueCsv, queueJson, queueReport, queueText } from "./presentation.js";
import { type ScenarioOptions, scenarioOf } from "./scenario.js";
import { QUEUE_METHODS, type QueueMethod, studyQueue } from "./study.js";
import { JOB_COLUMNS } from "./traces/job-table.js";
import { readTrace } from "./traces/read.js";
import type { JobLog } from "./workload.js";

export const GENERATED_QUEUE = { jobs: 1000, machines: 2, cores: 64, reservations: 0.2 } as const;
const USUAL = DEFAULT_QUEUE_SETTINGS.preemption;

/** The flags of `simulate queue`, with times in seconds and sizes in bytes. */
export interface QueueOptions extends Partial<ScenarioOptions> {
  trace?: string;
  column?: readonly string[];
  /** Built-in methods, paths of policy modules, or what such a module would export. */
  preemption?: ReadonlyArray<string | QueuePolicyFactory>;
  k?: readonly number[];
  objectives?: string;
  repeat?: number;
}

async function methodOf(choice: string | QueuePolicyFactory): Promise<QueueMethod | QueuePolicyFactory> {
  if (typeof choice === "function" || isPolicyModule(choice)) {
    return checkedFactory(choice, { methods: ["order", "victims"], builtInNames: QUEUE_METHODS });
  }
  const method = QUEUE_METHODS.find((name) => name === choice);
  if (method) return method;
  throw new InputError(`There is no method called ${quoted(choice)}. ${suggestName(choice, QUEUE_METHODS)}`);
}

export async function runQueue(
  options: QueueOptions,
  { onProgress, onWarning }: Observer,
): Promise<Outputs<QueueJson>> {
  const { seed = 1, repeat = 1, trace, preemption = [USUAL.method], k: ks = [USUAL.k], objectives } = options;
  const methods = await Promise.all(preemption.map(methodOf));
  const policies = { methods, ks, ranking: objectives === undefined ? USUAL.ranking : parseRanking(objectives) };
  if (options.k && !methods.includes("best-kff")) onWarning?.("--k has no effect except on best-kff.");
  const read = (names: ColumnNames): JobLog | null => (trace === undefined ? null : readTrace(trace, names));
  const logged = withColumns(options.column, JOB_COLUMNS, read);
  for (const warning of logged?.warnings ?? []) onWarning?.(warning);

  const { jobs = GENERATED_QUEUE.jobs, machines = GENERATED_QUEUE.machines, cores = GENERATED_QUEUE.cores } = options;
  const reservations = options.reservations ?? (logged ? 0 : GENERATED_QUEUE.reservations);
  const setUp = (done: number): { workload: JobLog; scenario: ReturnType<typeof scenarioOf> } => {
    const workload = logged ?? generateWorkload(jobs, machines, cores, new Random(seed + done));
    return { workload, scenario: scenarioOf(workload, { ...options, seed: seed + done, reservations }) };
  };
  const first = setUp(0);
  const { unfit } = first.scenario;
  if (unfit.length > 0) onWarning?.(`Left out ${plural(unfit.length, "job")}. For the first, ${unfit[0]}.`);
  if (repeat > 1 && logged && !reservations && !options.urgent) {
    onWarning?.("The seeds are all alike, since only --reservations and --urgent are drawn at random.");
  }
  const bySeed = Array.from({ length: repeat }, (_, done) =>
    studyQueue((done === 0 ? first : setUp(done)).scenario, policies, (part) => onProgress?.((done + part) / repeat)),
  );
  const study = { seed, ...first, runs: bySeed[0]!, bySeed };
  return {
    json: queueJson(study),
    text: () => queueText(study),
    csv: () => queueCsv(study),
    report: () => queueReport(study),
  };
}
