import { setTimeout as sleep } from "node:timers/promises";
import { isActive, type Job } from "../../model/job.js";
import type { Api } from "../backend.js";
import { SlurmError } from "../failure.js";
import { formatListing, type ListingField, parseLetterFormat, parseNamedFormat, sortRows } from "../format/listing.js";
import { dateLine } from "../format/values.js";
import { type Arguments, COMMON_OPTIONS, parseArguments, splitList, valued } from "../getopt.js";
import { arrayNumberOf, listed, liveStepsOf, readState, type SlurmState, STATE_CODES, stateOf } from "../job-view.js";
import { listJobs, ownName, userNames } from "../lookup.js";
import { printLines } from "../output.js";
import { CLUSTER_NAME, MIN_JOB_AGE_SECONDS } from "../site.js";
import { readInteger } from "../values.js";
import { jobsOfAll, matcherFor, namesStep, readReferences } from "./filters.js";
import { jobFields, stepFields } from "./squeue-fields.js";

const OPTIONS = {
  ...COMMON_OPTIONS,
  account: valued("A", "accounts"),
  all: { short: "a" },
  array: { short: "r" },
  "array-unique": {},
  clusters: valued("M", "cluster"),
  federation: {},
  format: valued("o"),
  Format: valued("O"),
  hide: {},
  iterate: valued("i"),
  jobs: { short: "j", value: "optional" },
  local: {},
  long: { short: "l" },
  me: {},
  name: valued("n"),
  noconvert: {},
  nodelist: valued("w", "nodes", "node"),
  noheader: { short: "h" },
  partition: valued("p", "partitions"),
  priority: { short: "P" },
  qos: valued("q"),
  reservation: valued("R"),
  sibling: {},
  sort: valued("S"),
  start: {},
  states: valued("t"),
  steps: { short: "s", value: "optional" },
  user: valued("u", "users"),
} as const;
type Options = Arguments<keyof typeof OPTIONS>;

const FORMATS = {
  plain: "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R",
  long: "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R",
  start: "%.18i %.9P %.8j %.8u %.2t %.19S %.6D %20Y %R",
  steps: "%.15i %.8j %.9P %.8u %.9M %N",
};
const UNFINISHED: SlurmState[] = ["PENDING", "RUNNING", "SUSPENDED", "COMPLETING"];
const BAD_FIELD = "squeue: error: Invalid job format specification";

export async function main(api: Api, words: string[]): Promise<number> {
  const options = parseArguments("squeue", words, OPTIONS);
  if (options.operands.length > (options.has("jobs") || options.has("steps") ? 1 : 0)) {
    throw new SlurmError(`squeue: error: Unrecognized option: ${options.operands.at(-1)}`);
  }
  const everySeconds = options.has("iterate") ? readInteger(options.get("iterate")!, 1, 1e6) : null;
  for (;;) {
    const withHeader = !options.has("noheader");
    printLines([
      ...(withHeader && (options.has("long") || everySeconds) ? [dateLine()] : []),
      ...(withHeader && options.has("clusters") ? [`CLUSTER: ${CLUSTER_NAME}`] : []),
      ...(await listing(api, options)),
    ]);
    if (everySeconds === null) return 0;
    printLines([""]);
    await sleep(everySeconds * 1000);
  }
}

/** An option's list, or else that of its variable. */
function listOf(options: Options, name: keyof typeof OPTIONS, variable: string): string[] | undefined {
  const text = process.env[`SQUEUE_${variable}`];
  return options.list(name) ?? (text ? splitList(text) : undefined);
}

function statesOf(options: Options): SlurmState[] {
  const all = Object.keys(STATE_CODES) as SlurmState[];
  const typed = listOf(options, "states", "STATES");
  if (!typed) return options.has("start") ? ["PENDING"] : UNFINISHED;
  return typed.flatMap((text) => {
    const state = text.toLowerCase() === "all" ? all : readState(text);
    if (state) return state;
    throw new SlurmError(
      `squeue: error: Invalid job state specified: ${text}\nsqueue: error: Valid job states include: ${all.join()}\n`,
    );
  });
}

async function listing(api: Api, options: Options): Promise<string[]> {
  const ids = [
    ...(options.list("jobs") ?? []),
    ...(options.list("steps") ?? []),
    ...splitList(options.operands.join()),
  ];
  const references = readReferences(ids, "squeue: error: Invalid job id:");
  const states = statesOf(options);
  const users = options.has("me") ? [ownName()] : userNames(listOf(options, "user", "USERS"));
  const names = listOf(options, "name", "NAMES");
  const matches = matcherFor({
    users,
    names,
    accounts: listOf(options, "account", "ACCOUNT"),
    partitions: listOf(options, "partition", "PARTITION"),
    qos: listOf(options, "qos", "QOS"),
    reservations: options.list("reservation"),
    nodeList: options.get("nodelist"),
  });

  const oldestMs = Date.now() - MIN_JOB_AGE_SECONDS * 1000;
  const endedSinceMs = states.every((state) => UNFINISHED.includes(state)) ? undefined : oldestMs;
  const found = await (references.length > 0
    ? jobsOfAll(api, references)
    : listJobs(api, { users, names, endedSinceMs }));
  const known = found.filter((job: Job) => isActive(job) || Date.parse(job.endedAt!) >= oldestMs);
  if (references.length === 1 && known.length === 0)
    throw new SlurmError("slurm_load_jobs error: Invalid job id specified");
  const jobs = known.filter((job) => states.includes(stateOf(job)) && matches(job));

  if (options.has("steps")) {
    const steps = listed(jobs, false).flatMap((entry) => liveStepsOf(entry.job).map((step) => ({ ...entry, step })));
    const named = steps.filter(({ job, step }) => namesStep(references, [job.number, arrayNumberOf(job)], step.id));
    return formatRows(named, stepFields(), options, FORMATS.steps, "P,i");
  }
  const joinsTasks = !options.has("array") && !options.has("array-unique") && !process.env.SQUEUE_ARRAY;
  const fields = jobFields(options.has("noconvert") ? "none" : undefined);
  const format = FORMATS[options.has("start") ? "start" : options.has("long") ? "long" : "plain"];
  return formatRows(listed(jobs, joinsTasks), fields, options, format, options.has("start") ? "S" : "P,t,-p");
}

function formatRows<Row>(
  rows: Row[],
  fields: ListingField<Row>[],
  options: Options,
  format: string,
  order: string,
): string[] {
  const { SQUEUE_FORMAT, SQUEUE_FORMAT2, SQUEUE_SORT } = process.env;
  const usesVariables = !options.has("format") && format === FORMATS.plain;
  const named = options.get("Format") ?? (usesVariables && !SQUEUE_FORMAT ? SQUEUE_FORMAT2 : undefined);
  const layout = named
    ? parseNamedFormat(named, fields, BAD_FIELD)
    : parseLetterFormat(options.get("format") ?? ((usesVariables && SQUEUE_FORMAT) || format), fields, BAD_FIELD);
  const sorted = sortRows(rows, options.get("sort") ?? SQUEUE_SORT ?? order, fields);
  return formatListing(layout, sorted, !options.has("noheader"));
}
