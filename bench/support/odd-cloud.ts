// Invented histories that the advisor's scaling law fits badly, to show what the law cannot be tuned to.
import { type InstanceType, jobKeyOf, type RecordedRun } from "../../src/advise/runs.js";
import { Random } from "../../src/model/random.js";

const FAMILIES = [
  { name: "c", gibPerCore: 2, usdPerCore: 0.05 },
  { name: "m", gibPerCore: 4, usdPerCore: 0.055 },
  { name: "r", gibPerCore: 8, usdPerCore: 0.066 },
];
const TYPES: InstanceType[] = FAMILIES.flatMap(({ name, gibPerCore, usdPerCore }) =>
  [4, 8].map((vcpus) => ({
    name: `${name}.${vcpus}`,
    provider: null,
    vcpus,
    memoryGib: vcpus * gibPerCore,
    usdPerHour: vcpus * usdPerCore,
    clockMhz: null,
    gpuCount: 0,
    gpuModel: null,
    gpuTflops: null,
  })),
);
const COUNTS: number[] = [2, 4, 6, 8, 12];
const SETUPS = TYPES.flatMap((type) => COUNTS.map((count) => ({ type, count })));

function runsOf(
  description: Record<string, string>,
  repeats: number,
  secondsOn: (setup: number) => number,
): RecordedRun[] {
  const job = new Map(Object.entries(description));
  return SETUPS.flatMap((setup, at) =>
    Array.from({ length: repeats }, () => ({
      job,
      jobKey: jobKeyOf(job),
      ...setup,
      seconds: secondsOn(at),
      completed: true,
    })),
  );
}

/** Five programs at four sizes. Each has luck of its own on every setup, as when partitions divide unevenly. */
export function quirkyRuns(seed: number): RecordedRun[] {
  const random = new Random(seed);
  return ["a", "b", "c", "d", "e"].flatMap((program) => {
    const [work, scaling] = [random.logBetween(500, 5000), random.between(0.6, 1)];
    const quirks = SETUPS.map(() => random.normal(0, 0.25));
    return [10, 15, 20, 30].flatMap((size) =>
      runsOf({ program, size: String(size) }, 1, (at) => {
        const { type, count } = SETUPS[at]!;
        return ((work * size) / (type.vcpus * count) ** scaling) * Math.exp(quirks[at]! + random.normal(0, 0.05));
      }),
    );
  });
}

/** One iterative program with two settings, a start-up time and a cache. Each run is made thrice, and some straggle. */
export function iterativeRuns(seed: number): RecordedRun[] {
  const random = new Random(seed);
  const gibPerGb = random.between(1.5, 4);
  return [10, 15, 20, 25, 30].flatMap((size) =>
    [1, 25, 50, 100].flatMap((iterations) =>
      runsOf({ size: String(size), iterations: String(iterations) }, 3, (at) => {
        const { type, count } = SETUPS[at]!;
        const uncached = Math.max(0, 1 - (count * type.memoryGib) / (gibPerGb * size));
        const work = size * (60 + iterations * (3 + 40 * uncached));
        const seconds = 30 + 0.05 * iterations * count + work / (count * type.vcpus);
        return seconds * Math.exp(random.normal(0, 0.02) + (random.chance(0.06) ? random.exponential(0.3) : 0));
      }),
    ),
  );
}
