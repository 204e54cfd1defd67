import { isDeepStrictEqual } from "node:util";
import { isInForce, type Reservations } from "../accounts/reservations.js";
import type { Users } from "../accounts/users.js";
import type { Executor, RunTerms } from "../executor/executor.js";
import type { JobRecord } from "../jobs/record.js";
import { accountOfProject } from "../model/project.js";

/** Keeps the control loop told of what each running job has been promised, and what it may not pass. */
export class Terms {
  private readonly told: Map<string, RunTerms> = new Map();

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
  }

  private termsOf({ id, settings, submission: { user } }: JobRecord): RunTerms {
    const { weight, targetRate, maxRate, maxCpus } = settings;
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
