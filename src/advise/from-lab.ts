// Advice for a command from its runs in the lab. They all took place on one kind of machine, so there is no scaling to
// learn: the job's needs are read off its measured use, and each cloud type is reached by augmentation.
import type { Job } from "../model/job.js";
import { mean, median, NORMAL_QUANTILE_90, standardDeviation } from "../model/statistics.js";
import { plural } from "../model/text.js";
import { formatSize, GIB } from "../model/units.js";
import { type Advice, limitWarnings } from "./advice.js";
import type { LabRecord } from "./lab-record.js";
import { aimsAtSpeed, type DeadlineAndBudget, type Option, optionOf, ranked, type Timing } from "./options.js";
import { transferred, USUAL_EFFECTS } from "./predict/augmentation.js";
import type { PriceList } from "./prices.js";
import type { InstanceType } from "./runs.js";

const RECENT_RUNS = 8;
const THIN_RUNS = 3;
/** The spread of log time assumed of a single run, and the least that several can show. */
const USUAL_DEVIATION = 0.25;
const LEAST_DEVIATION = 0.03;
/** Room for the operating system and for a peak that sampling missed. */
const MEMORY_MARGIN = 1.2;

function timingAround(seconds: number, deviation: number): Timing {
  const factor = Math.exp(NORMAL_QUANTILE_90 * deviation);
  return { seconds, secondsLow: seconds / factor, secondsHigh: seconds * factor };
}

/** The runs of a command in this folder or, if none there completed, in any. */
export function runsOf(command: readonly string[], cwd: string, jobs: readonly Job[]): Job[] {
  const words = JSON.stringify(command);
  const anywhere = jobs.filter((job) => JSON.stringify(job.command) === words);
  const inFolder = anywhere.filter((job) => job.cwd === cwd);
  return inFolder.some(({ state }) => state === "completed") ? inFolder : anywhere;
}

/** `jobs` are the runs of one command, oldest first. Null unless one of them completed. */
export function labRecordOf(jobs: readonly Job[]): LabRecord | null {
  const recent = jobs.filter(({ state }) => state === "completed").slice(-RECENT_RUNS);
  if (recent.length === 0) return null;
  const logs = recent.map(({ runSeconds }) => Math.log(Math.max(runSeconds, 1e-3)));
  const residual = (USUAL_DEVIATION ** 2 + (logs.length - 1) * standardDeviation(logs) ** 2) / logs.length;
  const deviation = Math.max(LEAST_DEVIATION, Math.sqrt(residual * (1 + 1 / logs.length)));
  const selections = jobs.filter(({ state }) => state === "completed" || state === "failed").slice(-2 * RECENT_RUNS);
  const gpuSeconds = mean(recent.map(({ usage }) => usage.gpuSeconds));
  return {
    ...timingAround(Math.exp(median(logs)), deviation),
    runCount: recent.length,
    failureRisk: selections.filter(({ state }) => state === "failed").length / selections.length,
    cpuSeconds: mean(recent.map(({ usage }) => usage.cpuSeconds)),
    memoryBytes: Math.max(...recent.map(({ usage }) => usage.memoryBytes)),
    gpus: Math.max(...recent.map(({ gpus }) => gpus ?? Number(gpuSeconds > 0))),
    deviation,
  };
}

/** One instance of each type that has the memory and GPUs. More cores than the job kept busy are not assumed to help. */
function optionsFromLab(record: LabRecord, types: readonly InstanceType[], limits: DeadlineAndBudget): Option[] {
  const { seconds, cpuSeconds, memoryBytes, gpus, deviation, failureRisk } = record;
  const suitable = types.filter((type) => type.gpuCount >= gpus && type.memoryGib * GIB >= MEMORY_MARGIN * memoryBytes);
  const options = suitable.map((type) => {
    // The lab's own specifications are unknown, so it stands in as the same type at another provider.
    const { variance } = transferred(
      type,
      { type: { ...type, provider: "the lab" }, slowness: 0 },
      false,
      USUAL_EFFECTS,
    );
    const logDeviation = Math.sqrt(deviation ** 2 + (gpus > 0 ? 4 : 1) * variance);
    const timing = timingAround(Math.max(seconds, cpuSeconds / type.vcpus), logDeviation);
    return optionOf({ type, count: 1, basis: "augmented" }, timing, failureRisk, limits);
  });
  // Among equally fast options, the cheaper.
  const scores = options.map((option) =>
    aimsAtSpeed(limits) ? option.seconds + 1e-6 * option.costUsd : option.costUsd,
  );
  return ranked(options, scores, limits, true).map((at) => options[at]!);
}

export function adviceFromLab(record: LabRecord, prices: PriceList | null, limits: DeadlineAndBudget): Advice {
  const options = optionsFromLab(record, [...(prices?.types.values() ?? [])], limits);
  const [first] = options;
  const reason = "It has never run in the cloud, so one run there shows how the cloud compares with the lab.";
  const warnings = [
    record.runCount < THIN_RUNS &&
      `The data is thin: only ${plural(record.runCount, "completed run")} of this command.`,
    prices !== null &&
      !first &&
      `Nothing in ${prices.sourceName} has room for its ${formatSize(record.memoryBytes)} of memory and ${plural(record.gpus, "GPU")}.`,
  ].filter((warning) => warning !== false);
  return {
    options,
    best: first?.withinLimits ? first : null,
    nextTrial: first ? { ...first, reason } : null,
    models: null,
    storedModel: null,
    here: null,
    warnings: [...warnings, ...limitWarnings(options)],
  };
}
