import type { PerResource, ResourceId } from "../model/resources.js";
import { clamp, sumOf } from "../model/statistics.js";
import type { HeadroomOf, ReferenceRule, VgasaJob, VgasaSnapshot } from "./vgasa.js";

/** A resource this busy has no slack, give or take the noise in its measurement. */
const FULL_LOAD = 0.97;
/**
 * A job that wants less than this multiple of what it uses is limited by itself, so more resources would not speed it
 * up.
 */
const EAGER_GROWTH = 1.04;
/**
 * FSA frees enough for a job to reach TARGET_MARGIN times its target, and slows no job below PROTECTED_MARGIN times its
 * own.
 */
const TARGET_MARGIN = 1.01;
const PROTECTED_MARGIN = 1.05;
/**
 * Whole frames are counted, so a rate dips below a target that is being met. FSA acts only once a job has fallen this
 * far behind.
 */
const MISSED_SECONDS = 0.05;
const MISSED_ATTAINMENT = 0.98;
const LOWEST_CAP = 0.01;
/** ESA keeps its reference this far above the slowest job, so that it finds any slack. */
const PROBE = 1.02;
const LARGEST_STEP = 2;

/** SA: each job gets just its promised rate. */
export class SlaAware implements ReferenceRule {
  references({ jobs }: VgasaSnapshot): Map<string, number> {
    return new Map(jobs.flatMap(({ id, targetRate }) => (targetRate ? [[id, targetRate]] : [])));
  }
}

/** FSA: all run free until one misses its target. Then those that take the most of the full resource give way. */
export class FairSlaAware implements ReferenceRule {
  /** The most that a job may take of each resource, beyond what its own target needs. */
  private readonly caps: PerResource = {};
  private readonly missedSeconds: PerResource = {};

  constructor(private readonly gain: number) {}

  references(snapshot: VgasaSnapshot, headroomOf: HeadroomOf): Map<string, number> {
    for (const resource in snapshot.capacity) this.caps[resource] = this.nextCap(snapshot, resource, headroomOf);
    const references = new Map<string, number>();
    for (const { id, rate, targetRate, used } of snapshot.jobs) {
      let allowed = Infinity;
      for (const resource in used) allowed = Math.min(allowed, ((rate ?? 0) * this.caps[resource]!) / used[resource]!);
      if (allowed < Infinity) references.set(id, Math.max(allowed, (targetRate ?? 0) * PROTECTED_MARGIN));
    }
    return references;
  }

  private nextCap(snapshot: VgasaSnapshot, resource: ResourceId, headroomOf: HeadroomOf): number {
    const users = snapshot.jobs.filter((job) => job.rate && job.wanted[resource]);
    const promised = users.filter((job) => job.targetRate && isEager(job));
    const attainment = Math.min(
      ...promised.map((job) => (job.rate! * headroomOf(job)) / (job.targetRate! * TARGET_MARGIN)),
    );
    const load = loadOf(snapshot, resource);
    const ratio = load < FULL_LOAD ? Math.max(attainment, FULL_LOAD / load) : attainment;
    const cap = this.caps[resource] ?? Infinity;
    const capacity = snapshot.capacity[resource]!;
    const missed = (this.missedSeconds[resource] ?? 0) + (MISSED_ATTAINMENT - ratio) * snapshot.elapsedSeconds;
    this.missedSeconds[resource] = clamp(missed, 0, MISSED_SECONDS);
    if (cap === Infinity && missed < MISSED_SECONDS) return cap;
    if (ratio >= 1) return cap > capacity ? Infinity : cap * Math.min(ratio, LARGEST_STEP) ** this.gain;

    const donors = users.filter((job) => job.rate! > (job.targetRate ?? 0) * PROTECTED_MARGIN);
    if (donors.length === 0) return cap;
    const largestUse = Math.max(...donors.map((job) => job.used[resource] ?? 0));
    const binding = cap > largestUse * PROTECTED_MARGIN ? largestUse : cap;
    return Math.max(LOWEST_CAP * capacity, binding * Math.max(ratio, 1 / LARGEST_STEP) ** this.gain);
  }
}

/**
 * Every variant puts promises first. Slowing only the jobs that a rule steers cannot keep a promise against a job that
 * runs free, so when a target is missed the others give way as they do under FSA.
 */
export class KeepingTargets implements ReferenceRule {
  private readonly yielding: FairSlaAware;

  constructor(
    private readonly rule: ReferenceRule,
    gain: number,
  ) {
    this.yielding = new FairSlaAware(gain);
  }

  references(snapshot: VgasaSnapshot, headroomOf: HeadroomOf): Map<string, number> {
    const references = this.yielding.references(snapshot, headroomOf);
    for (const [id, reference] of this.rule.references(snapshot, headroomOf)) {
      references.set(id, Math.min(reference, references.get(id) ?? Infinity));
    }
    return references;
  }
}

/**
 * ESA: one frame rate for all, raised while there is slack and lowered when some job cannot keep up, but never below a
 * job's target. A training step or a kernel launch is no frame, so a job that has only those and no target runs free.
 */
export class EnhancedSlaAware implements ReferenceRule {
  private reference: number | null = null;

  constructor(private readonly gain: number) {}

  references(snapshot: VgasaSnapshot, headroomOf: HeadroomOf): Map<string, number> {
    const paced = snapshot.jobs.filter((job) => job.rate && (job.unitKind === "frames" || job.targetRate));
    const eager = paced.filter(isEager);
    if (eager.length === 0) {
      this.reference = null;
      return new Map();
    }
    const slowest = Math.min(...eager.map((job) => job.rate!));
    const loads = eager.flatMap((job) => Object.keys(job.wanted).map((resource) => loadOf(snapshot, resource)));
    // Programs outside can soak up all slack, which then shows only in that every job still sleeps.
    const slack = Math.max(FULL_LOAD / Math.max(...loads), Math.sqrt(Math.min(...eager.map(headroomOf))));
    const goal = slowest * Math.min(slack, LARGEST_STEP) * PROBE;
    const reference = this.reference === null ? goal : this.reference * (goal / this.reference) ** this.gain;
    this.reference = reference;
    return new Map(paced.map(({ id, targetRate }) => [id, Math.max(reference, (targetRate ?? 0) * TARGET_MARGIN)]));
  }
}

function isEager({ wanted, used }: VgasaJob): boolean {
  return Object.entries(wanted).some(([resource, amount]) => amount > EAGER_GROWTH * (used[resource] ?? 0));
}

function loadOf({ jobs, capacity }: VgasaSnapshot, resource: ResourceId): number {
  return sumOf(jobs, (job) => job.used[resource] ?? 0) / capacity[resource]!;
}
