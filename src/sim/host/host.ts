import type { Host, HostSample, JobControl, JobCounters } from "../../control/host.js";
import { Random } from "../../model/random.js";
import { CPU, gpuResource, type PerResource } from "../../model/resources.js";
import { Flow, shareOut } from "./flow.js";
import type { SimulatedWorkload } from "./workload.js";

export const DEFAULT_NOISE: number = 0.05;
export const DEFAULT_DELAY_SECONDS: number = 0.05;
/** As on a real host, controls lapse when they are not renewed. */
const FAIL_OPEN_SECONDS = 2;
/** Varying costs are drawn afresh this often. */
const LONGEST_STRETCH_SECONDS = 0.25;
const NO_CONTROLS: ReadonlyMap<string, JobControl> = new Map();

export interface SimulatedHostOptions {
  cores: number;
  gpus: number;
  seed?: number;
  /** The standard deviation of the error in a quarter of a second's measurement, as a fraction. */
  noise?: number;
  /** How old the counters are when `measure` returns them. */
  delaySeconds?: number;
}

/** What a workload has really done since it was added, free of noise and delay. */
export interface WorkloadTotals {
  units: number;
  /** Without spinning. */
  cpuSeconds: number;
  gpuSeconds: number;
  spinSeconds: number;
}

interface Resident {
  flow: Flow;
  totals: WorkloadTotals;
  /** The counters as of now, with units still fractional, and as they were when last published. */
  counted: JobCounters;
  published: JobCounters | null;
}

/** A CPU-GPU machine on a virtual clock, which only `advance` moves. The same seed gives the same run. */
export class SimulatedHost implements Host {
  readonly capacity: PerResource;
  nowSeconds: number = 0;
  private readonly noise: number;
  private readonly delaySeconds: number;
  private readonly random: Random;
  private readonly residents: Map<string, Resident> = new Map();
  private readonly levels: PerResource = {};
  private readonly outsideSeconds: PerResource = {};
  private outside: PerResource = {};
  private controls: ReadonlyMap<string, JobControl> = NO_CONTROLS;
  private enforcedAtSeconds: number = 0;
  private publishedAtSeconds: number = 0;
  private publishedOutside: PerResource = {};

  constructor(options: SimulatedHostOptions) {
    this.capacity = { [CPU]: options.cores };
    for (let index = 0; index < options.gpus; index++) this.capacity[gpuResource(index)] = 1;
    for (const resource in this.capacity) this.levels[resource] = Infinity;
    this.noise = options.noise ?? DEFAULT_NOISE;
    this.delaySeconds = options.delaySeconds ?? DEFAULT_DELAY_SECONDS;
    this.random = new Random(options.seed ?? 1);
  }

  /** Starts a workload, or moves a running one to a new phase. */
  set(id: string, workload: SimulatedWorkload): void {
    const resident = this.residents.get(id);
    if (resident) {
      resident.flow.workload = workload;
      return;
    }
    this.residents.set(id, {
      flow: new Flow(workload),
      totals: { units: 0, cpuSeconds: 0, gpuSeconds: 0, spinSeconds: 0 },
      counted: { usedSeconds: {}, waitedSeconds: {}, spinSeconds: 0, units: 0, unitKind: null, sleptSeconds: 0 },
      published: null,
    });
  }

  remove(id: string): void {
    this.residents.delete(id);
  }

  /** Cores and devices taken from now on by programs that are not jobs. Less than the capacity. */
  setOutside(amounts: PerResource): void {
    this.outside = amounts;
  }

  totalsOf(id: string): Readonly<WorkloadTotals> | undefined {
    return this.residents.get(id)?.totals;
  }

  advance(seconds: number): void {
    const endSeconds = this.nowSeconds + seconds;
    if (seconds > this.delaySeconds) {
      this.runUntil(endSeconds - this.delaySeconds, true);
      this.publish();
      this.runUntil(endSeconds, false);
    } else {
      if (this.publishedAtSeconds + this.delaySeconds <= this.nowSeconds) this.publish();
      this.runUntil(endSeconds, true);
    }
  }

  measure(): HostSample {
    const jobs = new Map<string, JobCounters>();
    for (const [id, { published }] of this.residents) if (published) jobs.set(id, published);
    return { atSeconds: this.publishedAtSeconds, outsideSeconds: this.publishedOutside, jobs };
  }

  enforce(controls: ReadonlyMap<string, JobControl>): void {
    this.controls = controls;
    this.enforcedAtSeconds = this.nowSeconds;
  }

  private runUntil(endSeconds: number, conditionsChanged: boolean): void {
    for (let stale = conditionsChanged; this.nowSeconds < endSeconds; stale = true) {
      const stretchEndSeconds = Math.min(endSeconds, this.nowSeconds + LONGEST_STRETCH_SECONDS);
      if (stale) this.findRates();
      this.count(stretchEndSeconds - this.nowSeconds);
      this.nowSeconds = stretchEndSeconds;
    }
  }

  private findRates(): void {
    const controls = this.nowSeconds - this.enforcedAtSeconds < FAIL_OPEN_SECONDS ? this.controls : NO_CONTROLS;
    const flows: Flow[] = [];
    for (const [id, { flow }] of this.residents) {
      flow.prepare(controls.get(id), this.capacity[CPU]!, this.factorAround1(flow.workload.variation ?? 0));
      flows.push(flow);
    }
    const available: PerResource = {};
    for (const resource in this.capacity)
      available[resource] = this.capacity[resource]! - (this.outside[resource] ?? 0);
    shareOut(flows, available, this.levels);
  }

  private count(seconds: number): void {
    // Errors are independent from moment to moment, so a shorter stretch has a larger one in proportion.
    const noise = Math.min(0.5, this.noise * Math.sqrt(LONGEST_STRETCH_SECONDS / seconds));
    const add = (counter: PerResource, resource: string, amount: number): void => {
      if (amount > 0) counter[resource] = (counter[resource] ?? 0) + amount * seconds * this.factorAround1(noise);
    };
    for (const { flow, totals, counted } of this.residents.values()) {
      totals.units += flow.rate * seconds;
      totals.cpuSeconds += (flow.cpuUsed - flow.spin) * seconds;
      totals.gpuSeconds += flow.gpuUsed * seconds;
      totals.spinSeconds += flow.spin * seconds;
      add(counted.usedSeconds, CPU, flow.cpuUsed - flow.spin);
      add(counted.usedSeconds, flow.gpu, flow.gpuUsed);
      add(counted.waitedSeconds, CPU, flow.cpuWaited);
      add(counted.waitedSeconds, flow.gpu, flow.gpuWaited);
      counted.usedSeconds[CPU] = (counted.usedSeconds[CPU] ?? 0) + flow.spin * seconds;
      counted.spinSeconds = totals.spinSeconds;
      counted.sleptSeconds += flow.slept * seconds;
      counted.unitKind = flow.workload.unitKind === undefined ? "frames" : flow.workload.unitKind;
      counted.units = counted.unitKind === null ? 0 : totals.units;
    }
    for (const resource in this.outside) add(this.outsideSeconds, resource, this.outside[resource]!);
  }

  /** Log-normal with a mean of 1. */
  private factorAround1(deviation: number): number {
    return deviation === 0 ? 1 : Math.exp(this.random.normal(-(deviation ** 2) / 2, deviation));
  }

  private publish(): void {
    this.publishedAtSeconds = this.nowSeconds;
    this.publishedOutside = { ...this.outsideSeconds };
    for (const resident of this.residents.values()) {
      const { counted } = resident;
      resident.published = {
        ...counted,
        usedSeconds: { ...counted.usedSeconds },
        waitedSeconds: { ...counted.waitedSeconds },
        units: Math.floor(counted.units),
      };
    }
  }
}
