import { Random } from "../model/random.js";
import type { Scenario } from "./scenario.js";
import { scenarioFrom } from "./scenario-file.js";

const MIX_SECONDS = 60;
const PAPER_SECONDS = 20;
const PAPER_CORES = 4;
export const PAPER_GAMES: number = 2;
/** Targets are drawn so that, together, they take at most this much of any resource. */
export const PROMISED_FRACTION: number = 0.7;

export interface Drawn {
  cpu: number;
  gpu: number;
  threads?: number;
  processes?: number;
  maxRate?: number;
  targetRate?: number;
}

const milliseconds = (random: Random, low: number, high: number): number =>
  Number((random.logBetween(low, high) / 1000).toPrecision(2));

export const WORKLOAD_KINDS: Record<string, (random: Random, cores: number) => Drawn> = {
  game: (random) => ({ cpu: milliseconds(random, 2, 14), gpu: milliseconds(random, 1.5, 14), targetRate: 30 }),
  trainer: (random) => ({
    cpu: milliseconds(random, 30, 400),
    gpu: milliseconds(random, 20, 120),
    threads: random.pick([2, 4, 8]),
  }),
  sweep: (random) => {
    const processes = 2 + random.below(5);
    return { cpu: milliseconds(random, 1, 30), gpu: milliseconds(random, 5, 30), processes, threads: 2 * processes };
  },
  build: (random, cores) => ({ cpu: milliseconds(random, 50, 1000), gpu: 0, threads: cores * random.pick([1, 2, 4]) }),
  service: (random) => {
    const maxRate = 10 * (1 + random.below(5));
    return { cpu: milliseconds(random, 1, 8), gpu: milliseconds(random, 1, 5), maxRate, targetRate: maxRate };
  },
};

/** A mix of games, trainers, sweeps, builds and services on one GPU. It has 2 to 8 workloads unless told. */
export function randomMix(seed: number, workloadCount?: number, isWeighted: boolean = false): Scenario {
  const random = new Random(seed);
  const cores = random.pick([4, 8, 16, 32]);
  const drawnCount = 2 + random.below(7);
  const promised = { cpu: 0, gpu: 0 };
  const workloads = Array.from({ length: workloadCount ?? drawnCount }, (_, index) => {
    const [kind, draw] = random.pick(Object.entries(WORKLOAD_KINDS));
    const { targetRate = 0, ...drawn } = draw(random, cores);
    const cpu = promised.cpu + (targetRate * drawn.cpu) / cores;
    const gpu = promised.gpu + targetRate * drawn.gpu;
    const keepsTarget = targetRate > 0 && Math.max(cpu, gpu) <= PROMISED_FRACTION;
    if (keepsTarget) Object.assign(promised, { cpu, gpu });
    // The weight is always drawn, so that a seed gives the same workloads with and without weights.
    const drawnWeight = random.pick([1, 1, 1, 2]);
    const weight = isWeighted ? drawnWeight : 1;
    return { name: `${kind}-${index + 1}`, ...drawn, weight, targetRate: keepsTarget ? targetRate : undefined };
  });
  return scenarioFrom(`random mix ${seed}`, { host: { cores, gpus: 1 }, duration: MIX_SECONDS, workloads });
}

/** One process that mostly uses the GPU, as a CUDA sample does, or one that mostly uses the cores. */
function computeWorkload(random: Random): Drawn {
  return random.chance(0.5)
    ? { cpu: milliseconds(random, 1, 20), gpu: milliseconds(random, 10, 40), threads: 1 }
    : { cpu: milliseconds(random, 30, 200), gpu: milliseconds(random, 2, 20), threads: random.pick([2, 4]) };
}

/**
 * The experiment of FEA's paper as far as its summaries describe it: games beside compute-intensive workloads, at equal
 * weights. A seed draws the same games whatever the count, and each larger mix holds the smaller ones.
 */
export function paperMix(seed: number, computeCount: number): Scenario {
  const random = new Random(seed);
  const games = Array.from({ length: PAPER_GAMES }, (_, index) => {
    const game = WORKLOAD_KINDS.game!(random, PAPER_CORES);
    const gpu = Math.min(game.gpu, PROMISED_FRACTION / PAPER_GAMES / game.targetRate!);
    return { name: `game-${index + 1}`, ...game, gpu };
  });
  const compute = Array.from({ length: computeCount }, (_, at) => ({
    name: `compute-${at + 1}`,
    ...computeWorkload(random),
  }));
  const host = { cores: PAPER_CORES, gpus: 1 };
  return scenarioFrom(`paper mix ${seed}`, { host, duration: PAPER_SECONDS, workloads: [...games, ...compute] });
}
