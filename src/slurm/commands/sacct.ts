import { InputError } from "../../model/errors.js";
import type { Job } from "../../model/job.js";
import type { Api } from "../backend.js";
import { SlurmError } from "../failure.js";
import { chooseColumns, formatReport, REPORT_OPTIONS } from "../format/report.js";
import { readUnits } from "../format/values.js";
import { type Arguments, COMMON_OPTIONS, parseArguments, splitList, valued } from "../getopt.js";
import {
  arrayNumberOf,
  batchStepOf,
  cpusOf,
  currentRunOf,
  isBatch,
  type ListedJob,
  listed,
  namedStepOf,
  readState,
} from "../job-view.js";
import { describeUser, listJobs, ownName, userNames } from "../lookup.js";
import { printLines } from "../output.js";
import { readInteger, readMoment, readTimeLimit } from "../values.js";
import { jobsOfAll, matcherFor, namesStep, readReferences } from "./filters.js";
import { type AccountingLine, accountColumns, accountedStateOf, endOf, startOf } from "./sacct-columns.js";

const OPTIONS = {
  ...COMMON_OPTIONS,
  ...REPORT_OPTIONS,
  help: { short: "h" },
  accounts: valued("A"),
  allclusters: { short: "L" },
  allocations: { short: "X" },
  allusers: { short: "a" },
  array: {},
  brief: { short: "b" },
  clusters: valued("M", "cluster"),
  completion: { short: "c" },
  constraints: valued("C"),
  delimiter: valued(),
  duplicates: { short: "D" },
  endtime: valued("E"),
  federation: {},
  format: valued("o", "fields"),
  group: valued("g", "gid"),
  helpformat: { short: "e" },
  jobs: valued("j"),
  local: {},
  long: { short: "l" },
  name: valued(),
  ncpus: valued("I"),
  nnodes: valued("i"),
  noconvert: {},
  nodelist: valued("N"),
  partition: valued("r"),
  qos: valued("q"),
  starttime: valued("S"),
  state: valued("s"),
  "timelimit-max": valued("K"),
  "timelimit-min": valued("k"),
  truncate: { short: "T" },
  units: valued(),
  "use-local-uid": {},
  user: valued("u", "uid"),
  wckeys: valued("W"),
  "whole-hetjob": { value: "optional" },
} as const;
type Options = Arguments<keyof typeof OPTIONS>;

const PLAIN = "jobid,jobname,partition,account,alloccpus,state,exitcode";
const BRIEF = "jobid,state,exitcode";
const LONG = `jobid,jobidraw,jobname,partition,maxvmsize,maxvmsizenode,maxvmsizetask,avevmsize,maxrss,maxrssnode,
  maxrsstask,averss,maxpages,maxpagesnode,maxpagestask,avepages,mincpu,mincpunode,mincputask,avecpu,ntasks,alloccpus,
  elapsed,state,exitcode,avecpufreq,reqcpufreqmin,reqcpufreqmax,reqcpufreqgov,reqmem,consumedenergy,maxdiskread,
  maxdiskreadnode,maxdiskreadtask,avediskread,maxdiskwrite,maxdiskwritenode,maxdiskwritetask,avediskwrite,reqtres,
  alloctres,tresusageinave,tresusageinmax,tresusageinmaxnode,tresusageinmaxtask,tresusageinmin,tresusageinminnode,
  tresusageinmintask,tresusageintot,tresusageoutmax,tresusageoutmaxnode,tresusageoutmaxtask,tresusageoutave,
  tresusageouttot`;

interface Window {
  fromMs: number;
  untilMs: number;
}

export async function main(api: Api, words: string[]): Promise<number> {
  const options = parseArguments("sacct", words, OPTIONS);
  if (options.operands.length > 0)
    throw new SlurmError(`sacct: error: Unknown arguments: ${options.operands.join(" ")}`);
  const known = accountColumns(unitsOf(options));
  if (options.has("helpformat")) {
    const titles = known.map(({ title }) => `${title.padEnd(19)} `);
    printLines(titles.flatMap((_, at) => (at % 4 === 0 ? titles.slice(at, at + 4).join("") : [])));
    return 0;
  }
  const preset = options.has("long") ? LONG : options.has("brief") ? BRIEF : null;
  const fields = [...splitList(preset ?? ""), ...(options.list("format") ?? [])];
  const chosen = fields.length > 0 ? fields : splitList(process.env.SACCT_FORMAT || PLAIN);
  const columns = chooseColumns(chosen, known, (name) => `sacct: error: Invalid field requested: "${name}"`);
  printLines(formatReport(columns, await selectedAccounts(api, options), options, options.get("delimiter")));
  return 0;
}

function unitsOf(options: Options): ReturnType<typeof readUnits> {
  const typed = options.get("units");
  if (typed === undefined) return options.has("noconvert") ? "none" : undefined;
  const units = readUnits(typed);
  if (!units) throw new InputError("Invalid unit type. Possible options are 'KMGTP'");
  return units;
}

/** As sacct(1) has it: by default since midnight, for named jobs since ever, and for a state this very moment. */
function windowOf(options: Options): Window {
  const nowMs = Date.now();
  const [from, until] = [options.get("starttime"), options.get("endtime")].map((text) =>
    text === undefined ? undefined : readMoment(text, nowMs),
  );
  const usualFromMs = options.has("jobs") ? 0 : options.has("state") ? nowMs : readMoment("00:00", nowMs);
  const untilMs = until ?? (options.has("state") ? from : undefined) ?? Infinity;
  // "now" has passed by the time that the daemon answers.
  return { fromMs: Math.max(0, from ?? usualFromMs), untilMs: untilMs === nowMs ? Infinity : untilMs };
}

/** Whether it was in a state at some time in the window. */
function wasIn(state: string, account: AccountingLine, { fromMs, untilMs }: Window): boolean {
  const timeOf = (time: string | null): number => (time === null ? Infinity : Date.parse(time));
  const [startMs, endMs] = [timeOf(startOf(account)), timeOf(endOf(account))];
  if (state === "PENDING") return Math.min(startMs, endMs) >= fromMs;
  if (state === "RUNNING") return startMs !== Infinity && startMs <= untilMs && endMs >= fromMs;
  return state === accountedStateOf(account) && (endMs <= untilMs || endMs === Infinity);
}

function runsOf(entry: ListedJob, withEarlierRuns: boolean): AccountingLine[] {
  const current = currentRunOf(entry.job);
  const earlier = withEarlierRuns ? entry.job.runs.filter((run) => run !== current) : [];
  return [...earlier, current].map((run) => ({ ...entry, run, step: null }));
}

/** Counts only the part of a run that lies in the window, as reports of a month's use need. */
function truncated(account: AccountingLine, { fromMs, untilMs }: Window): AccountingLine {
  const { run } = account;
  if (!run) return account;
  const [startMs, endMs] = [Date.parse(run.startedAt), run.endedAt === null ? Date.now() : Date.parse(run.endedAt)];
  const [firstMs, lastMs] = [Math.max(startMs, fromMs), Math.min(endMs, untilMs)];
  const part = {
    startedAt: new Date(firstMs).toISOString(),
    endedAt: lastMs < endMs ? new Date(lastMs).toISOString() : run.endedAt,
    runSeconds: Math.min(run.runSeconds, Math.max(0, lastMs - firstMs) / 1000),
  };
  return { ...account, run: { ...run, ...part } };
}

/** `range` is one count, or the least and the most, as in `2-8`. */
function isWithin(count: number, range: string | undefined): boolean {
  const [least = 0, most = least || Infinity] = range?.split("-").map((text) => readInteger(text, 1, 1e6)) ?? [];
  return count >= least && count <= most;
}

/** As sacct(1) has it, the least limit alone selects that very limit, and the most alone is ignored. */
function hasWantedTimeLimit({ timeLimitSeconds }: Job, options: Options): boolean {
  const least = options.get("timelimit-min");
  if (least === undefined) return true;
  const secondsOf = (text: string): number => readTimeLimit(text) ?? Infinity;
  const limitSeconds = timeLimitSeconds ?? Infinity;
  return limitSeconds >= secondsOf(least) && limitSeconds <= secondsOf(options.get("timelimit-max") ?? least);
}

/** The filters that only sacct has. */
function passesOwnFilters(job: Job, options: Options): boolean {
  const isInGroup = (group: string): boolean => group === describeUser(job.user, /^\d+$/.test(group) ? "gid" : "group");
  const features: string[] = job.slurm?.constraint?.match(/[\w.-]+/g) ?? [];
  return (
    isWithin(cpusOf(job), options.get("ncpus")) &&
    isWithin(job.nodes, options.get("nnodes")) &&
    hasWantedTimeLimit(job, options) &&
    (options.list("group")?.some(isInGroup) ?? true) &&
    (options.list("constraints")?.every((feature) => features.includes(feature)) ?? true)
  );
}

function withSteps(account: AccountingLine): AccountingLine[] {
  const { job, run } = account;
  if (!run) return [account];
  const steps = run.steps.map(namedStepOf);
  return [
    account,
    ...[...(isBatch(job) ? [batchStepOf(job, run)] : []), ...steps].map((step) => ({ ...account, step })),
  ];
}

async function selectedAccounts(api: Api, options: Options): Promise<AccountingLine[]> {
  const references = readReferences(options.list("jobs") ?? [], "sacct: fatal: Bad job/step specified:");
  const states = options.list("state")?.map((text) => {
    const state = readState(text);
    if (!state) throw new SlurmError(`sacct: fatal: unrecognized job state value '${text}'`);
    return state;
  });
  const everyone = options.has("allusers") || options.has("jobs") || process.getuid!() === 0;
  const users = userNames(options.list("user")) ?? (everyone ? undefined : [ownName()]);
  const names = options.list("name");
  const matches = matcherFor({
    users,
    names,
    accounts: options.list("accounts"),
    partitions: options.list("partition"),
    qos: options.list("qos"),
    wckeys: options.list("wckeys"),
    nodeList: options.get("nodelist"),
  });

  const window = windowOf(options);
  const selection = { users, names, endedSinceMs: window.fromMs };
  const jobs = await (options.has("jobs") ? jobsOfAll(api, references) : listJobs(api, selection));
  const inWindow = (account: AccountingLine): boolean =>
    Date.parse(account.job.submittedAt) <= window.untilMs &&
    !(Date.parse(endOf(account) ?? "") < window.fromMs) &&
    (states?.some((state) => wasIn(state, account, window)) ?? true);
  const accounts = listed(
    jobs.filter((job) => matches(job) && passesOwnFilters(job, options)),
    !options.has("array"),
  )
    .flatMap((entry) => runsOf(entry, options.has("duplicates")))
    .filter(inWindow);
  const shown = options.has("truncate") ? accounts.map((account) => truncated(account, window)) : accounts;
  if (options.has("allocations")) return shown;
  return shown
    .flatMap(withSteps)
    .filter(({ job, step }) => namesStep(references, [job.number, arrayNumberOf(job)], step?.id ?? null));
}
