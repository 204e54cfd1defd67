import { CPU, type PerResource } from "../model/resources.js";
import { estimateDemand } from "./demand.js";
import { promisedFraction, setFairFractions } from "./entitlement.js";
import type { Host, HostSample, JobControl } from "./host.js";
import { NOTHING, TrackedJob } from "./job.js";
import { Optimizer } from "./optimum.js";
import { OutsideLoad } from "./outside.js";
import type { Policy, PolicyJob, PolicyOrder } from "./policy.js";
import type { ControlReport, JobTerms } from "./report.js";
import { reportOf } from "./reporting.js";
import { correctGains, scarcityOf, settleGains, weightsOf } from "./steering.js";
import { SHORTEST_READING_SECONDS } from "./usage.js";

export const PERIOD_SECONDS: number = 0.25;

/** Measures, estimates, allocates and enforces. It has no clock: the host's samples carry the time. */
export class ControlLoop {
  private readonly tracked: Map<string, TrackedJob> = new Map();
  private readonly optimizer: Optimizer = new Optimizer();
  private readonly outside: OutsideLoad;
  private readAtSeconds: number | null = null;

  constructor(
    private readonly host: Host,
    private policy: Policy,
  ) {
    this.outside = new OutsideLoad(host.capacity);
  }

  /** What has been learnt about the jobs carries over to the new policy. */
  setPolicy(policy: Policy): void {
    this.policy = policy;
  }

  /** Call it every `PERIOD_SECONDS`, and at once when a job starts or ends. Leave paused jobs out. */
  step(terms: readonly JobTerms[]): ControlReport {
    const sample = this.host.measure();
    const jobs = this.track(terms);
    const elapsedSeconds = this.read(jobs, sample);
    correctGains(jobs, this.host.dividesGpusExactly ?? false, sample.cpuWeightsLag ?? false);

    const capacity = this.outside.capacityLeft(jobs);
    for (const job of jobs) job.wanted = estimateDemand(job, capacity);
    setFairFractions(jobs);
    for (const job of jobs) job.promised = promisedFraction(job, capacity);
    const optimum = this.optimizer.solve(jobs, capacity, this.policy.options);

    const { atSeconds } = sample;
    const plan = this.policy.decide({ atSeconds, elapsedSeconds, capacity, jobs: jobs.map(policyJobOf) });
    for (const job of jobs) job.share = plan.get(job.terms.id)?.share ?? null;
    settleGains(jobs);

    const scarcity = jobs.some((job) => job.share !== null) ? scarcityOf(jobs, capacity) : null;
    const controls = new Map<string, JobControl>();
    for (const job of jobs) controls.set(job.terms.id, controlOf(job, plan.get(job.terms.id), scarcity));
    this.host.enforce(controls);

    return reportOf({ atSeconds, policyName: this.policy.name, jobs, outside: this.outside, optimum });
  }

  private track(terms: readonly JobTerms[]): TrackedJob[] {
    const jobs = terms.map((jobTerms) => {
      let job = this.tracked.get(jobTerms.id);
      if (!job) {
        job = new TrackedJob(jobTerms, this.host.capacity);
        this.tracked.set(jobTerms.id, job);
      }
      job.terms = jobTerms;
      return job;
    });
    if (this.tracked.size > jobs.length) {
      const present = new Set(jobs);
      for (const [id, job] of this.tracked) if (!present.has(job)) this.tracked.delete(id);
    }
    return jobs;
  }

  /** Returns the time since the last sample that was read, or 0 if this one came too soon to be read. */
  private read(jobs: readonly TrackedJob[], sample: HostSample): number {
    this.readAtSeconds ??= sample.atSeconds;
    const elapsedSeconds = sample.atSeconds - this.readAtSeconds;
    const due = elapsedSeconds >= SHORTEST_READING_SECONDS;
    if (due) this.readAtSeconds = sample.atSeconds;
    this.outside.read(sample.outsideSeconds, due ? elapsedSeconds : 0);
    for (const job of jobs) job.usage.read(sample.jobs.get(job.terms.id), sample.atSeconds, due);
    return due ? elapsedSeconds : 0;
  }
}

function policyJobOf({ terms, usage, wanted, promised, optimal }: TrackedJob): PolicyJob {
  const used: PerResource = {};
  for (const use of usage.uses) used[use.resource] = use.used.value;
  const { id, group, groupWeight, weight, targetRate } = terms;
  const { rate, unitKind } = usage;
  return { id, group, groupWeight, weight, targetRate, rate, unitKind, used, wanted, promised, optimal };
}

/** The job's own limits are applied here, and not by the policy, so that they hold under every policy. */
function controlOf(job: TrackedJob, order: PolicyOrder | undefined, scarcity: PerResource | null): JobControl {
  const { terms, limiter } = job;
  const sleepSeconds = order?.sleepSeconds ?? 0;
  const ownIntervalSeconds = 1 / (terms.maxRate ?? Infinity);
  const intervalSeconds = Math.max(order?.intervalSeconds ?? 0, ownIntervalSeconds);
  job.paced = sleepSeconds > 0 || intervalSeconds > ownIntervalSeconds;
  limiter.update(job.usage, 1 / Math.max(sleepSeconds, intervalSeconds));

  let ceilings = terms.maxCpus === null ? NOTHING : { [CPU]: terms.maxCpus };
  if (limiter.resource !== null) {
    ceilings = { ...ceilings, [limiter.resource]: Math.min(limiter.ceiling, ceilings[limiter.resource] ?? Infinity) };
  }
  return { weights: scarcity ? weightsOf(job, scarcity) : NOTHING, ceilings, sleepSeconds, intervalSeconds };
}
