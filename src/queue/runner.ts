import { EventEmitter } from "node:events";
import type { Logger } from "pino";
import { chargeFor } from "../accounts/charges.js";
import type { Ledger } from "../accounts/ledger.js";
import type { Executor } from "../executor/executor.js";
import type { Home } from "../host/home.js";
import type { Effect, JobEvent } from "../jobs/events.js";
import { isLogin, isPlaced, type JobRecord, type PlacedRecord } from "../jobs/record.js";
import { transition } from "../jobs/transition.js";
import { messageOf } from "../model/errors.js";
import type { JobStore } from "../store/jobs.js";
import { now } from "./clock.js";
import type { JobTable, TableChange } from "./job-table.js";
import { hookRequest, type LaunchSettings, prepareLaunch } from "./launch.js";
import type { Obstacles } from "./obstacles.js";
import { withSlurmsFarewell } from "./slurm-launch.js";
import type { SpentFolders } from "./spent-folders.js";
import type { Terms } from "./terms.js";

export interface RunnerParts {
  config: LaunchSettings & { prolog?: string };
  home: Home;
  log: Logger;
  executor: Executor;
  jobs: JobTable;
  store: JobStore;
  ledger: Ledger;
  terms: Terms;
  obstacles: Obstacles;
  spentFolders: SpentFolders;
}

interface Step {
  before: JobRecord;
  after: JobRecord;
  effects: Effect[];
}

/** Puts events through `transition`, stores the result and carries out its effects. Nothing else commands the executor. */
export class Runner extends EventEmitter<{ changed: [readonly TableChange[]] }> {
  /** The job whose start met the machine's fault last. The fault may be met by that job alone. */
  lastPutOff: string | null = null;

  constructor(private readonly parts: RunnerParts) {
    super();
  }

  /** Applies one event to several jobs in one transaction. Those that have ended, or are another machine's, are left. */
  apply(ids: Iterable<string>, event: JobEvent): void {
    this.applyEach([...ids].map((id) => [id, event]));
  }

  applyEach(events: ReadonlyArray<readonly [id: string, event: JobEvent]>): void {
    const steps = this.stepsFor(events);
    for (const step of steps) this.charge(step);
    // A run's folder has its pid too, so that needs no transaction of its own.
    if (events.every(([, { kind }]) => kind === "executed")) this.parts.jobs.saveLater(steps);
    else this.parts.jobs.save(steps);
    this.follow(steps);
  }

  /** Unlike other events, a start does not happen unless it can be stored. */
  start(node: string, starts: ReadonlyArray<{ job: string; gpuUuids: string[] }>): void {
    const { jobs, obstacles } = this.parts;
    // Work that is already running cannot wait for a prolog.
    const hasProlog = (id: string): boolean =>
      this.parts.config.prolog !== undefined && jobs.active.get(id)?.submission.kind === "job";
    const nodeHasGpus = this.parts.executor.facts.gpus.length > 0;
    const steps = this.stepsFor(
      starts.map(({ job, gpuUuids }) => [
        job,
        { kind: "start", node, gpuUuids, nodeHasGpus, hasProlog: hasProlog(job) },
      ]),
    );
    if (steps.length === 0) return;
    obstacles.onTry();
    if (jobs.saveOrRefuse(steps)) this.follow(steps);
    else obstacles.onFault({ kind: "machine-fault", fault: "database" });
  }

  /** For what the host reports all the time. It is stored later, unless it calls for more than a charge. */
  note(id: string, event: JobEvent): void {
    const [step] = this.stepsFor([[id, event]]);
    if (!step) return;
    this.charge(step);
    if (step.effects.every(({ kind }) => kind === "charge")) this.parts.jobs.tally(step.after as PlacedRecord);
    else this.parts.jobs.save([step]);
    this.carryOut(step);
  }

  /** Sends a job back to the queue because the machine could not start it. */
  putOff(id: string, failure: string): void {
    this.lastPutOff = id;
    this.parts.obstacles.onFault({ kind: "machine-fault", fault: "start", failure });
    this.apply([id], { kind: "never-began" });
  }

  private stepsFor(events: ReadonlyArray<readonly [string, JobEvent]>): Step[] {
    const { jobs } = this.parts;
    const moment = now();
    return events.flatMap(([id, event]) => {
      const before = jobs.active.get(id);
      if (!before || !jobs.isHere(before)) return [];
      const { job: after, effects } = transition(before, event, moment);
      return after === before ? [] : { before, after, effects };
    });
  }

  private charge({ before, effects }: Step): void {
    const { ledger, executor } = this.parts;
    for (const effect of effects) {
      if (effect.kind !== "charge") continue;
      const amounts = chargeFor(before as PlacedRecord, effect, executor.facts.cores);
      ledger.charge(before.submission.user, amounts, { id: before.id, project: before.settings.project });
    }
  }

  private follow(steps: readonly Step[]): void {
    for (const step of steps) this.carryOut(step);
    this.emit("changed", steps);
  }

  private carryOut({ after: job, effects }: Step): void {
    const { executor, terms, spentFolders, home } = this.parts;
    if (isPlaced(job)) terms.refresh(job);
    else terms.close(job);
    for (const effect of effects) {
      if (effect.kind === "launch") this.launch(job as PlacedRecord);
      else if (effect.kind === "note") this.tell(job.id, effect.text);
      else if (effect.kind === "freeze") executor.setPaused(job.id, effect.frozen);
      else if (effect.kind === "signal") executor.signal(job.id, effect.signal, effect.scope);
      else if (effect.kind === "terminate")
        executor.terminate(job.id, effect.signal, effect.graceSeconds, withSlurmsFarewell(effect.note, job));
      else if (effect.kind === "discard-folder") spentFolders.add(home.runDirectory(job.id, effect.attempt));
    }
  }

  private tell(jobId: string, text: string): void {
    this.parts.log.info({ jobId }, text);
    this.parts.executor.note(jobId, text);
  }

  private launch(job: PlacedRecord): void {
    const { config, home, executor, store, terms } = this.parts;
    if (isLogin(job)) {
      const { uid, gid } = job.submission;
      executor.govern({ uid, gid }, terms.open(job), job.phase.run.usage);
      return;
    }
    try {
      const launch = prepareLaunch(job, store.launchOf(job.submission)!, home, config, executor.facts);
      executor.start(launch, hookRequest(job, home, config), terms.open(job));
    } catch (error) {
      // So far only the daemon's own files have been touched.
      this.putOff(job.id, messageOf(error));
    }
  }
}
