import { hostname } from "node:os";
import { RefusedError } from "../../model/errors.js";
import { idsCovering, isActive, type Job, type JobChanges, jobPath, type SlurmDetails } from "../../model/job.js";
import { MIB, parseSize } from "../../model/units.js";
import { projectNamed } from "../associations.js";
import type { Api } from "../backend.js";
import { SlurmError } from "../failure.js";
import { COMMON_OPTIONS, HelpWanted, parseArguments, splitList, valued } from "../getopt.js";
import { expandHostlist } from "../hostlist.js";
import { cpusOf, isBatch, mayRequeue } from "../job-view.js";
import { findJobs, jobsReferredTo, listJobs, ownName, parseReference } from "../lookup.js";
import { printDiagnostic, printLines } from "../output.js";
import { readGresCount, readInteger, readMoment, readTimeLimit } from "../values.js";
import { ENTITIES, formatShown } from "./scontrol-show.js";

const OPTIONS = {
  ...COMMON_OPTIONS,
  help: { short: "h" },
  all: { short: "a" },
  clusters: valued("M", "cluster"),
  details: { short: "d" },
  hide: {},
  local: {},
  oneliner: { short: "o" },
  quiet: { short: "Q" },
} as const;

const DISABLED = "Requested operation is presently disabled";
const FINISHED = "Job has already finished";
const PENDING = "Job is pending execution";
const NOT_PENDING = "Job is no longer pending execution";

interface Action {
  /** Why Slurm would refuse it for a job, if it would. */
  obstacle(job: Job): string | null;
  /** Whether it has anything to do to a job that it is allowed for. */
  concerns?(job: Job): boolean;
  perform(api: Api, id: string, job: Job): Promise<unknown>;
}

function post(route: string, body?: object): Action["perform"] {
  return (api, id) => api.call("POST", jobPath(id, route), body);
}

function unlessFinished(job: Job): string | null {
  return isActive(job) ? null : FINISHED;
}

function requeueObstacle(job: Job): string | null {
  if (!isBatch(job)) return "Only batch jobs are accepted or processed";
  if (!mayRequeue(job)) return DISABLED;
  return job.state === "queued" ? PENDING : unlessFinished(job);
}

const isQueued = (job: Job): boolean => job.state === "queued";
const HOLD: Action = { obstacle: unlessFinished, concerns: isQueued, perform: post("pause") };

const ACTIONS: Record<string, Action> = {
  hold: HOLD,
  uhold: HOLD,
  release: { obstacle: unlessFinished, concerns: isQueued, perform: post("resume") },
  requeue: { obstacle: requeueObstacle, perform: post("requeue", { warn: false }) },
  requeuehold: { obstacle: requeueObstacle, perform: post("requeue", { warn: false, hold: true }) },
  suspend: { obstacle: (job) => unlessFinished(job) ?? (isQueued(job) ? PENDING : null), perform: post("pause") },
  resume: {
    obstacle: (job) => unlessFinished(job) ?? (job.state === "paused" ? null : "Job is not suspended"),
    perform: post("resume"),
  },
};

/** `+=10` and `-=10`, or `=+10` and `=-10`, are relative to the present limit. */
function changedTimeLimit(text: string, { timeLimitSeconds }: Job): number | null {
  const [, sign, amount] = /^([+-]?)(.*)$/s.exec(text)!;
  if (sign === "" || text === "-1") return readTimeLimit(text);
  return timeLimitSeconds && timeLimitSeconds + (sign === "+" ? 1 : -1) * (readTimeLimit(amount!) ?? 0);
}

type FieldUpdate = (text: string, job: Job) => Omit<JobChanges, "slurm"> & { details?: Partial<SlurmDetails> };

const UPDATES: Record<string, FieldUpdate> = {
  name: (name) => ({ name }),
  jobname: (name) => ({ name }),
  priority: (text) => ({ priority: readInteger(text, -1e6, 1e6) }),
  timelimit: (text, job) => ({ timeLimitSeconds: changedTimeLimit(text, job) }),
  starttime: (text) => ({ beginAt: new Date(readMoment(text, Date.now(), { prefer: "future" })).toISOString() }),
  minmemorynode: (text) => ({ memoryBytes: parseSize(text, MIB) || null, details: { memoryPerCpuBytes: undefined } }),
  minmemorycpu: (text, job) => ({
    memoryBytes: parseSize(text, MIB) * cpusOf(job) || null,
    details: { memoryPerCpuBytes: parseSize(text, MIB) || undefined },
  }),
  gres: (text) => ({ gpus: readGresCount(text) }),
  trespernode: (text) => ({ gpus: readGresCount(text) }),
  requeue: (text) => ({ details: { requeue: text !== "0" } }),
  nice: (text) => ({ details: { nice: readInteger(text, -2147483645, 2147483645) } }),
  features: (text) => ({ details: { constraint: text || undefined } }),
  ...Object.fromEntries(
    ["partition", "account", "qos", "comment", "wckey"].map((key): [string, FieldUpdate] => [
      key,
      (text) => ({ details: { [key]: text || undefined } }),
    ]),
  ),
};
const ONLY_WHILE_QUEUED = ["starttime", "minmemorynode", "minmemorycpu", "gres", "trespernode"];

function updateAction(pairs: Map<string, string>): Action {
  for (const [key, value] of pairs) {
    if (Object.hasOwn(UPDATES, key)) continue;
    throw new SlurmError(`Update of this parameter is not supported: ${key}=${value}\nRequest aborted`);
  }
  const needsQueued = ONLY_WHILE_QUEUED.some((key) => pairs.has(key));
  return {
    obstacle: (job) => unlessFinished(job) ?? (needsQueued && !isQueued(job) ? NOT_PENDING : null),
    perform(api, id, job): Promise<unknown> {
      const changes: JobChanges = {};
      for (const [key, value] of pairs) {
        const { details, ...own } = UPDATES[key]!(value, job);
        Object.assign(changes, own);
        if (details && job.slurm) changes.slurm = { ...(changes.slurm ?? job.slurm), ...details };
      }
      return api.call("PATCH", jobPath(id), changes);
    },
  };
}

/** Also says whether they are all that is unfinished of their arrays. */
async function targetsOf(api: Api, text: string): Promise<{ jobs: Job[]; whole: boolean }> {
  const { FAIRWARP_JOB_ID, SLURM_JOB_ID } = process.env;
  // An array's first task has the array's own number, but means only itself by it.
  if (text === SLURM_JOB_ID && FAIRWARP_JOB_ID) {
    const own = (await findJobs(api, FAIRWARP_JOB_ID)).filter((job) => String(job.number) === text);
    if (own.length > 0) return { jobs: own, whole: false };
  }
  const name = /^(?:job)?name=(.*)$/is.exec(text)?.[1];
  if (name !== undefined) return { jobs: await listJobs(api, { users: [ownName()], names: [name] }), whole: false };
  const reference = parseReference(text.replace(/^job(id)?=/i, ""));
  return { jobs: reference ? await jobsReferredTo(api, reference) : [], whole: reference?.indexes === null };
}

async function actOn(api: Api, texts: string[], { obstacle, concerns = () => true, perform }: Action): Promise<number> {
  let status = 0;
  for (const text of texts) {
    const { jobs, whole } = await targetsOf(api, text);
    const allowed = jobs.filter((job) => obstacle(job) === null);
    let failure = allowed.length > 0 ? null : jobs[0] ? obstacle(jobs[0]) : "Invalid job id specified";
    const chosen = allowed.filter(concerns);
    for (const id of idsCovering(chosen, whole ? jobs : [])) {
      await perform(api, id, chosen.find((job) => job.id === id) ?? chosen[0]!).catch((error: unknown) => {
        if (!(error instanceof RefusedError)) throw error;
        failure = error.message.replace(/\.$/, "");
      });
    }
    if (failure === null) continue;
    printDiagnostic(`${failure} for job ${text}`);
    status = 1;
  }
  return status;
}

async function update(api: Api, words: string[]): Promise<number> {
  // `update job 5 …` is as good as `update JobId=5 …`.
  const joined = /^job(id)?$/i.test(words[0] ?? "") ? [`jobid=${words[1]}`, ...words.slice(2)] : words;
  const pairs = new Map(
    joined.map((word) => {
      const [, key, sign, value] = /^(.*?)(?:([+-]?)=(.*))?$/s.exec(word)!;
      return [key!.toLowerCase(), `${sign ?? ""}${value ?? ""}`];
    }),
  );
  const take = (key: string): string | undefined => {
    const value = pairs.get(key);
    pairs.delete(key);
    return value;
  };
  const ids = take("jobid") ?? take("job");
  if (ids !== undefined && pairs.has("account") && (await projectNamed(api, pairs.get("account")!))) {
    throw new SlurmError(`${DISABLED} for job ${ids}`, "A job cannot move to another project. Submit it again.");
  }
  if (ids !== undefined) return actOn(api, splitList(ids), updateAction(pairs));

  const nodes = take("nodename") ?? take("node");
  const state = pairs.get("state")?.toLowerCase() ?? "";
  if (nodes === undefined || !["drain", "resume", "undrain", "idle"].includes(state)) {
    throw new SlurmError("No valid entity in update command", "Give JobId=ID, or NodeName=NAME State=DRAIN or RESUME.");
  }
  const change = { draining: state === "drain", reason: pairs.get("reason") || null };
  for (const name of expandHostlist(nodes)) await api.call("POST", `/nodes/${encodeURIComponent(name)}/drain`, change);
  return 0;
}

async function show(api: Api, [first = "", second]: string[], oneLine: boolean): Promise<number> {
  const [typed = "", attached] = first.split(/=(.*)/s);
  const entity = Object.keys(ENTITIES).find((known) => typed !== "" && known.startsWith(typed.toLowerCase()));
  if (!entity) throw new SlurmError(`invalid entity:${typed} for keyword:show `);
  printLines(formatShown(await ENTITIES[entity]!(api, attached ?? second), oneLine));
  return 0;
}

export async function main(api: Api, words: string[]): Promise<number> {
  const options = parseArguments("scontrol", words, OPTIONS);
  const [typed, ...rest] = options.operands;
  const keyword = typed?.toLowerCase() ?? "help";
  if (keyword === "help" || keyword === "version") throw new HelpWanted(keyword, OPTIONS);
  if (keyword === "show" || keyword === "sho") return show(api, rest, options.has("oneliner"));
  if (keyword === "update") return update(api, rest);
  if (keyword === "ping") {
    await api.get("/status");
    printLines([`Slurmctld(primary) at ${hostname()} is UP`]);
    return 0;
  }
  if (!Object.hasOwn(ACTIONS, keyword)) throw new SlurmError(`invalid keyword: ${typed}`);
  if (rest.length === 0) throw new SlurmError(`too few arguments for keyword:${keyword}`);
  // A job that requeues itself sends TERM our way too, and its checkpoint handler would take that for a failure.
  if (keyword.startsWith("requeue")) process.on("SIGTERM", () => {});
  return actOn(api, splitList(rest.join()), ACTIONS[keyword]!);
}
