import { Random } from "../../model/random.js";
import { clamp } from "../../model/statistics.js";
import { DAY_SECONDS } from "../../model/units.js";
import { PERIOD_SECONDS, type Sampler, type VmLoad } from "./load.js";

export const PATTERNS = ["daily", "shift"] as const;
/** Under "shift" the VMs are calm for half the run, and erratic from then on at the same mean. */
export type Pattern = (typeof PATTERNS)[number];

const SAMPLES_A_DAY = DAY_SECONDS / PERIOD_SECONDS;
/** Consecutive VMs belong to one tenant, so they start close together and get busy together. */
const VMS_A_TENANT = 250;
const DAILY_SWING = 0.3;
const SURGE = { chance: 1 / SAMPLES_A_DAY, periods: 24, height: 1 };
/** How much of a VM's deviation from its mean carries over to the next sample. */
const PERSISTENCE = 0.6;
/** The largest fresh deviation in one sample, relative to the VM's mean. */
const JITTER = { usual: 0.6, calm: 0.15, erratic: 1.2 };

interface Tenant {
  phase: number;
  /** Periods since its last surge began. */
  surgeAge: number;
}

/** Each VM wanders about its own mean, and follows its tenant's daily wave and rare surges. */
class LoadGenerator {
  private readonly random: Random;
  private readonly means: Float64Array;
  private readonly deviations: Float64Array;
  private readonly tenants: Tenant[];
  private sample = 0;

  constructor(
    private readonly vmCount: number,
    private readonly pattern: Pattern,
    seed: number,
    private readonly sampleCount: number,
  ) {
    const random = new Random(seed);
    this.random = random;
    this.means = Float64Array.from({ length: vmCount }, () => random.logBetween(0.05, 0.6));
    this.deviations = new Float64Array(vmCount);
    this.tenants = Array.from({ length: Math.ceil(vmCount / VMS_A_TENANT) }, () => ({
      phase: random.next(),
      surgeAge: SURGE.periods,
    }));
  }

  nextSample(into: Float64Array): void {
    const { random, means, deviations } = this;
    const jitter = this.jitter();
    for (const [at, tenant] of this.tenants.entries()) {
      const busyness = this.advance(tenant);
      const end = Math.min(this.vmCount, (at + 1) * VMS_A_TENANT);
      for (let vm = at * VMS_A_TENANT; vm < end; vm++) {
        const deviation = PERSISTENCE * deviations[vm]! + jitter * (2 * random.next() - 1);
        deviations[vm] = deviation;
        into[vm] = clamp(means[vm]! * busyness * (1 + deviation), 0.01, 1);
      }
    }
    this.sample++;
  }

  private jitter(): number {
    if (this.pattern === "daily") return JITTER.usual;
    return this.sample < this.sampleCount / 2 ? JITTER.calm : JITTER.erratic;
  }

  /** Moves the tenant on by a period, and returns the factor on its VMs' means. */
  private advance(tenant: Tenant): number {
    tenant.surgeAge = tenant.surgeAge >= SURGE.periods && this.random.chance(SURGE.chance) ? 0 : tenant.surgeAge + 1;
    const surge = Math.sin(Math.PI * Math.min(1, tenant.surgeAge / SURGE.periods));
    const wave = Math.sin(2 * Math.PI * (this.sample / SAMPLES_A_DAY + tenant.phase));
    return 1 + DAILY_SWING * wave + SURGE.height * surge;
  }
}

export function generate(vmCount: number, pattern: Pattern, seed: number, sampleCount: number = SAMPLES_A_DAY): VmLoad {
  const play = (): Sampler => {
    const generator = new LoadGenerator(vmCount, pattern, seed, sampleCount);
    return (into) => generator.nextSample(into);
  };
  return { vmCount, sampleCount, play };
}
