import { RefusedError } from "../../model/errors.js";
import { idsCovering, isActive, type Job, jobPath } from "../../model/job.js";
import type { Api } from "../backend.js";
import { SlurmError } from "../failure.js";
import { type Arguments, COMMON_OPTIONS, parseArguments, splitList, valued } from "../getopt.js";
import { liveStepsOf, readState, stateOf } from "../job-view.js";
import { type JobReference, jobsReferredTo, listJobs, ownName, userNames } from "../lookup.js";
import { printDiagnostic } from "../output.js";
import { readSignalName } from "../signals.js";
import { type Filters, matcherFor, readReferences } from "./filters.js";

const OPTIONS = {
  ...COMMON_OPTIONS,
  account: valued("A"),
  batch: { short: "b" },
  clusters: valued("M", "cluster"),
  ctld: {},
  full: { short: "f" },
  hurry: { short: "H" },
  me: {},
  name: valued("n", "jobname"),
  nodelist: valued("w"),
  partition: valued("p"),
  qos: valued("q"),
  quiet: { short: "Q" },
  reservation: valued("R"),
  signal: valued("s"),
  state: valued("t"),
  user: valued("u"),
  wckey: valued(),
} as const;
type Options = Arguments<keyof typeof OPTIONS>;

const NO_SUCH_JOB = "Invalid job id specified";

function readSignal(text: string): string {
  try {
    return readSignalName(text);
  } catch {
    throw new SlurmError(`Unknown job signal: ${text}`);
  }
}

export async function main(api: Api, words: string[]): Promise<number> {
  const options = parseArguments("scancel", words, OPTIONS);
  const signal = options.has("signal") ? readSignal(options.get("signal")!) : null;
  const references = readReferences(splitList(options.operands.join()), "scancel: error: Invalid job id");
  const states = options.list("state")?.map((text) => {
    const state = readState(text);
    if (!state) throw new SlurmError(`Invalid job state specified: ${text}`);
    return state;
  });
  const filters: Filters = {
    users: options.has("me") ? [ownName()] : userNames(options.list("user")),
    names: options.has("name") ? [options.get("name")!] : undefined,
    accounts: options.list("account"),
    partitions: options.list("partition"),
    qos: options.list("qos"),
    reservations: options.list("reservation"),
    wckeys: options.list("wckey"),
    nodeList: options.get("nodelist"),
  };
  if (references.length === 0 && !states && Object.values(filters).every((filter) => filter === undefined)) {
    throw new SlurmError("scancel: error: No job identification provided");
  }
  const matches = matcherFor(filters);
  const isChosen = (job: Job): boolean => isActive(job) && matches(job) && (states?.includes(stateOf(job)) ?? true);

  const sender = new Sender(api, options, signal);
  if (references.length === 0) {
    const jobs = await listJobs(api, { users: filters.users ?? (process.getuid!() === 0 ? undefined : [ownName()]) });
    await sender.sendTo(jobs.filter(isChosen), jobs);
  }
  for (const reference of references) {
    const jobs = (await jobsReferredTo(api, reference)).filter(isActive);
    if (reference.step !== null) await sender.sendToStep(jobs.filter(isChosen), reference);
    else if (jobs.length > 0) await sender.sendTo(jobs.filter(isChosen), reference.indexes ? [] : jobs);
    // Cancelling what has already gone is no error.
    else if (signal !== null) sender.complain(`job id ${reference.text}`, NO_SUCH_JOB);
  }
  return sender.failed ? 1 : 0;
}

class Sender {
  failed: boolean = false;

  constructor(
    private readonly api: Api,
    private readonly options: Options,
    private readonly signal: string | null,
  ) {}

  /** `among` holds every unfinished task of the arrays that may be cancelled as a whole. */
  async sendTo(jobs: Job[], among: Job[]): Promise<void> {
    const { options, signal } = this;
    const scope = options.has("full") ? "group" : options.has("batch") ? "leader" : "steps";
    if (signal === null || signal === "KILL") {
      for (const id of idsCovering(jobs, among)) await this.post(id, "cancel", { force: signal === "KILL" });
    } else {
      for (const { id } of jobs.filter(({ state }) => state !== "queued"))
        await this.post(id, "signal", { signal, scope });
    }
  }

  async sendToStep(jobs: Job[], { text, step }: JobReference): Promise<void> {
    const owners = jobs.filter((job) => liveStepsOf(job).some(({ id }) => id === step));
    if (owners.length === 0) this.complain(`job step id ${text}`, NO_SUCH_JOB);
    const target = step === "batch" ? { scope: "leader" } : { scope: "steps", step: Number(step) };
    for (const { id } of owners) await this.post(id, "signal", { signal: this.signal ?? "KILL", ...target });
  }

  complain(what: string, why: string): void {
    if (this.options.has("quiet") && why === NO_SUCH_JOB) return;
    printDiagnostic(`scancel: error: Kill job error on ${what}: ${why}`);
    this.failed = true;
  }

  private async post(id: string, action: string, body: object): Promise<void> {
    await this.api.call("POST", jobPath(id, action), body).catch((error: unknown) => {
      if (!(error instanceof RefusedError)) throw error;
      this.complain(`job id ${id.slice(id.lastIndexOf("-") + 1)}`, error.message);
    });
  }
}
