import type { JobControl } from "../../control/host.js";
import { CPU, type PerResource, type ResourceId } from "../../model/resources.js";
import type { SimulatedWorkload } from "./workload.js";

const LOAD_TOLERANCE = 1e-4;
const MOST_ROUNDS = 60;
const MOST_SEARCH_STEPS = 40;
/**
 * Even at the highest weight, a job that has GPU work ready waits this fraction of the time for another job's turn to
 * end.
 */
const TURN_WAIT = 0.1;

/** One workload's steady flow of work through a core stage and a GPU stage. */
export class Flow {
  /** Units a second. */
  rate: number = 0;
  /** Cores and devices, as `JobCounters` counts them. */
  cpuUsed: number = 0;
  gpuUsed: number = 0;
  cpuWaited: number = 0;
  gpuWaited: number = 0;
  spin: number = 0;
  slept: number = 0;

  gpu: ResourceId = "";
  cpuWeight: number = 1;
  gpuWeight: number = 1;
  private threads: number = 1;
  private cpuCost: number = 0;
  private gpuCost: number = 0;
  private mostCores: number = 1;
  private mostGpu: number = 1;
  private sleepSeconds: number = 0;
  private intervalSeconds: number = 0;
  private cpuStageSeconds: number = 0;
  private gpuStageSeconds: number = 0;
  private workSeconds: number = 0;

  constructor(public workload: SimulatedWorkload) {}

  /** Sets the conditions for the next stretch of time. With no weight, a thread or a context counts as one. */
  prepare(control: JobControl | undefined, cores: number, costFactor: number): void {
    const { workload } = this;
    this.gpu = workload.gpu ?? "gpu0";
    this.threads = workload.threads ?? 1;
    this.cpuCost = workload.cpuSeconds * costFactor;
    this.gpuCost = workload.gpuSeconds * costFactor;
    this.cpuWeight = control?.weights[CPU] ?? this.threads;
    this.gpuWeight = control?.weights[this.gpu] ?? workload.processes ?? 1;
    this.mostCores = Math.min(this.threads, cores, control?.ceilings[CPU] ?? Infinity);
    this.mostGpu = Math.min(1, control?.ceilings[this.gpu] ?? Infinity);
    const paceable = workload.unitKind !== "progress" && workload.unitKind !== null;
    this.sleepSeconds = (paceable && control?.sleepSeconds) || 0;
    this.intervalSeconds = (paceable && control?.intervalSeconds) || 0;
  }

  /** A level is the amount of a resource that one unit of weight can have: infinite while the resource has room. */
  runAt(cpuLevel: number, gpuLevel: number): void {
    const cpuSpeed = Math.min(this.mostCores, this.cpuWeight * cpuLevel);
    this.cpuStageSeconds = this.cpuCost / cpuSpeed;
    this.gpuStageSeconds = this.gpuCost / Math.min(this.mostGpu, this.gpuWeight * gpuLevel);
    this.workSeconds = this.workload.alternates
      ? this.cpuStageSeconds + this.gpuStageSeconds
      : Math.max(this.cpuStageSeconds, this.gpuStageSeconds);
    const ownSeconds = 1 / (this.workload.maxRate ?? Infinity);
    this.rate = 1 / Math.max(this.workSeconds + this.sleepSeconds, this.intervalSeconds, ownSeconds);
    this.spin = this.workload.spins ? this.spinningFraction() * Math.min(1, cpuSpeed) : 0;
    this.cpuUsed = this.rate * this.cpuCost + this.spin;
    this.gpuUsed = this.rate * this.gpuCost;
  }

  /** Works out the waiting, once the levels are final. The loads are fractions of each resource. */
  settle(cpuLoad: number, gpuLoad: number, cores: number): void {
    const runnable = this.rate * this.cpuStageSeconds;
    const launched = this.rate * this.gpuStageSeconds;
    const spinning = this.workload.spins ? this.spinningFraction() : 0;
    const cpuTurns = TURN_WAIT * Math.min(runnable, 1 - runnable) * (cpuLoad - this.cpuUsed / cores);
    const gpuTurns = TURN_WAIT * Math.min(launched, 1 - launched) * (gpuLoad - this.gpuUsed);
    this.cpuWaited = Math.max(0, runnable * this.threads + spinning - this.cpuUsed + cpuTurns);
    this.gpuWaited = Math.max(0, launched - this.gpuUsed + gpuTurns);
    const heldSeconds = this.intervalSeconds * this.rate > 0.999 ? this.intervalSeconds - this.workSeconds : 0;
    this.slept = this.rate * Math.max(this.sleepSeconds, heldSeconds);
  }

  private spinningFraction(): number {
    return this.rate * (this.workSeconds - this.cpuStageSeconds);
  }
}

/**
 * Finds every flow's rate when each resource is divided by weight and what one flow leaves goes to the others.
 * `levels` carries the answer from one call to the next, as a starting point.
 */
export function shareOut(flows: readonly Flow[], available: Readonly<PerResource>, levels: PerResource): void {
  for (let round = 0, moved = true; moved && round < MOST_ROUNDS; round++) {
    moved = false;
    for (const resource in available) {
      if (fitLevel(flows, resource, available[resource]!, levels)) moved = true;
    }
  }
  const cpuLoad = loadAt(flows, CPU, levels[CPU]!, levels) / available[CPU]!;
  const gpuLoads: PerResource = {};
  for (const { gpu, gpuUsed } of flows) gpuLoads[gpu] = (gpuLoads[gpu] ?? 0) + gpuUsed;
  for (const flow of flows) flow.settle(cpuLoad, gpuLoads[flow.gpu]!, available[CPU]!);
}

function loadAt(flows: readonly Flow[], resource: ResourceId, level: number, levels: PerResource): number {
  let load = 0;
  const cpuLevel = levels[CPU]!;
  for (const flow of flows) {
    if (resource === CPU) {
      flow.runAt(level, levels[flow.gpu] ?? Infinity);
      load += flow.cpuUsed;
    } else if (flow.gpu === resource) {
      flow.runAt(cpuLevel, level);
      load += flow.gpuUsed;
    }
  }
  return load;
}

/** Moves one resource's level to where it is just full, given the others, and says whether it had to. */
function fitLevel(flows: readonly Flow[], resource: ResourceId, amount: number, levels: PerResource): boolean {
  const excessAt = (level: number): number => loadAt(flows, resource, level, levels) / amount - 1;
  const before = levels[resource]!;
  const excessBefore = excessAt(before);
  if (excessBefore < LOAD_TOLERANCE && (before === Infinity || excessBefore > -LOAD_TOLERANCE)) return false;
  if (excessAt(Infinity) < LOAD_TOLERANCE) {
    levels[resource] = Infinity;
    return true;
  }

  // The load is concave in the level, so secants from below close in on the answer without passing it.
  let totalWeight = 0;
  for (const flow of flows) totalWeight += resource === CPU ? flow.cpuWeight : flow.gpuWeight;
  let [previous, previousExcess] = [0, -1];
  let level = excessBefore < 0 ? before : amount / totalWeight;
  for (let step = 0; step < MOST_SEARCH_STEPS; step++) {
    const excess = excessAt(level);
    if (excess > -LOAD_TOLERANCE / 10 || excess <= previousExcess) break;
    const next = level - (excess * (level - previous)) / (excess - previousExcess);
    [previous, previousExcess, level] = [level, excess, next];
  }
  levels[resource] = level;
  return true;
}
