import { isDeepStrictEqual } from "node:util";
import { isInForce, type Reservations } from "../accounts/reservations.js";
import type { Users } from "../accounts/users.js";
import type { Executor, RunTerms } from "../executor/executor.js";
import type { JobRecord } from "../jobs/record.js";
import { accountOfProject } from "../model/project.js";

/** A ceiling that keeps a job on several machines from running ahead of its tasks on the one that is named. */
export interface Pace {
  setBy: string;
  maxRate?: number;
  maxCpus?: number;
}

function lowerOf(own: number | null, paced: number | undefined): number | null {
  return paced === undefined ? own : Math.min(own ?? Infinity, paced);
}

/** Keeps the control loop told of what each running job has been promised, and what it may not pass. */
export class Terms {
  private readonly told: Map<string, RunTerms> = new Map();
  private readonly paces: Map<string, Pace> = new Map();

  constructor(private readonly parts: { executor: Executor; users: Users; reservations: Reservations }) {}

  /** The terms with which a run begins. */
  open(job: JobRecord): RunTerms {
    const terms = this.termsOf(job);
    this.told.set(job.id, terms);
    return terms;
  }

  /** Besides the job's own settings, its user's weight can change, and its reservation begin or end. */
  refresh(job: JobRecord): void {
    const told = this.told.get(job.id);
    if (told && !isDeepStrictEqual(told, this.termsOf(job))) this.parts.executor.setTerms(this.open(job));
  }

  close({ id }: JobRecord): void {
    this.told.delete(id);
    this.paces.delete(id);
  }

  setPace(job: JobRecord, pace: Pace | null): void {
    if (pace) this.paces.set(job.id, pace);
    else this.paces.delete(job.id);
    this.refresh(job);
  }

  /** The machine whose pace holds the job lower than its own limits do, if one does. */
  paceSetterOf({ id, settings }: JobRecord): string | null {
    const { setBy = null, maxRate = Infinity, maxCpus = Infinity } = this.paces.get(id) ?? {};
    return maxRate < (settings.maxRate ?? Infinity) || maxCpus < (settings.maxCpus ?? Infinity) ? setBy : null;
  }

  private termsOf({ id, settings, submission: { user } }: JobRecord): RunTerms {
    const { weight, targetRate } = settings;
    const pace = this.paces.get(id);
    const [maxRate, maxCpus] = [lowerOf(settings.maxRate, pace?.maxRate), lowerOf(settings.maxCpus, pace?.maxCpus)];
    const booked = settings.reservation === null ? undefined : this.parts.reservations.get(settings.reservation);
    // A reservation's GPUs are its jobs' alone already, so only its cores concern the control loop.
    const reservation = booked?.cores && isInForce(booked, Date.now()) ? { id: booked.id, cores: booked.cores } : null;
    const { weight: groupWeight, maxCpus: userCores } = this.parts.users.settingsOf(user);
    const project = settings.project === null ? null : this.projectTermsOf(accountOfProject(settings.project));
    return { id, group: user, groupWeight, weight, targetRate, maxRate, maxCpus, reservation, userCores, project };
  }

  private projectTermsOf(account: string): RunTerms["project"] {
    const { weight, maxCpus } = this.parts.users.settingsOf(account);
    return { account, weight, cores: maxCpus };
  }
}
