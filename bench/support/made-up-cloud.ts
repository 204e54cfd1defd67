// An invented cloud and invented programs, for the advisor's examples, tests and benchmarks. Their times follow
// Amdahl's law with a cost for communication and for spilling to disk, which is not the form that the advisor fits.
import { Random } from "../../src/model/random.js";

interface MadeUpType {
  name: string;
  provider: string;
  vcpus: number;
  memoryGib: number;
  clockMhz: number;
  usdPerHour: number;
}

export interface Program {
  name: string;
  coreSecondsPerGb: number;
  serialFraction: number;
  /** The time added by each instance after the first, as a fraction. */
  chatter: number;
  memoryGibPerGb: number;
}

export interface MadeUpRun {
  program: Program;
  inputGb: number;
  type: MadeUpType;
  count: number;
}

function family(
  name: string,
  provider: string,
  gibPerCore: number,
  clockMhz: number,
  usdPerCore: number,
): MadeUpType[] {
  return [4, 16].map((vcpus) => ({
    name: `${name}.${vcpus}`,
    provider,
    vcpus,
    memoryGib: vcpus * gibPerCore,
    clockMhz,
    usdPerHour: Number((vcpus * usdPerCore).toFixed(3)),
  }));
}

export const USED_TYPES: MadeUpType[] = [
  ...family("compute", "made-up", 2, 3400, 0.04),
  ...family("general", "made-up", 4, 2800, 0.046),
  ...family("memory", "made-up", 8, 2500, 0.058),
];
export const RIVAL_TYPES: MadeUpType[] = family("rival", "also-made-up", 4, 3600, 0.038);
export const PROGRAMS: Program[] = [
  { name: "solver", coreSecondsPerGb: 900, serialFraction: 0.01, chatter: 0.06, memoryGibPerGb: 0.2 },
  { name: "aligner", coreSecondsPerGb: 1500, serialFraction: 0.005, chatter: 0.02, memoryGibPerGb: 3 },
  { name: "renderer", coreSecondsPerGb: 400, serialFraction: 0.08, chatter: 0.01, memoryGibPerGb: 0.3 },
];

export const PRICES_CSV: string = [
  "instance_type,provider,vcpus,memory_gib,clock_mhz,usd_per_hour",
  ...[...USED_TYPES, ...RIVAL_TYPES].map((type) => Object.values(type).join(",")),
  "",
].join("\n");

/** Null for a run that fails for want of memory. */
export function trueSeconds({ program, inputGb, type, count }: MadeUpRun): number | null {
  const shortage = (program.memoryGibPerGb * inputGb) / (count * type.memoryGib);
  if (shortage > 5) return null;
  const share = program.serialFraction + (1 - program.serialFraction) / (count * type.vcpus);
  const slowdown =
    (1 + program.chatter * (count - 1)) * (1 + 3 * Math.max(0, 1 - 1 / shortage)) * (3000 / type.clockMhz);
  return program.coreSecondsPerGb * inputGb * share * slowdown;
}

export function randomProgram(name: string, random: Random): Program {
  return {
    name,
    coreSecondsPerGb: random.logBetween(100, 3000),
    serialFraction: random.logBetween(0.002, 0.15),
    chatter: random.logBetween(0.005, 0.1),
    memoryGibPerGb: random.logBetween(0.1, 5),
  };
}

export function randomRuns(
  length: number,
  programs: Program[],
  random: Random,
  types = USED_TYPES,
  sizesGb = [10, 20, 40],
): MadeUpRun[] {
  return Array.from({ length }, () => ({
    program: random.pick(programs),
    inputGb: random.pick(sizesGb),
    type: random.pick(types),
    count: random.pick([1, 2, 4]),
  }));
}

export function historyCsv(runs: readonly MadeUpRun[], random: Random): string {
  const rows = runs.map((run) => {
    const seconds = trueSeconds(run);
    const elapsed = (seconds ?? 40) * Math.exp(random.normal(0, 0.06));
    return [run.program.name, run.inputGb, run.type.name, run.count, elapsed.toFixed(1), seconds !== null].join(",");
  });
  return ["program,input_gb,instance_type,instance_count,elapsed_s,completed", ...rows, ""].join("\n");
}

export function steadyCsv(length: number, seed: number): string {
  const random = new Random(seed);
  return historyCsv(randomRuns(length, PROGRAMS, random), random);
}

/** After 120 of 360 runs, new releases change two programs' needs for memory. After 240, a new provider comes into use. */
export function driftingCsv(seed: number): string {
  const random = new Random(seed);
  const [solver, aligner, renderer] = PROGRAMS as [Program, Program, Program];
  const released = [
    { ...solver, memoryGibPerGb: 3 },
    { ...aligner, memoryGibPerGb: 0.3, serialFraction: 0.04 },
    renderer,
  ];
  const runs = [
    ...randomRuns(120, PROGRAMS, random, USED_TYPES, [20]),
    ...randomRuns(120, released, random, USED_TYPES, [20]),
    ...randomRuns(120, released, random, [...USED_TYPES, ...RIVAL_TYPES], [20]),
  ];
  return historyCsv(runs, random);
}
