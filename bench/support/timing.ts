import { median } from "../../src/model/statistics.js";

/** The result, and the milliseconds on the clock that it took. */
export function timed<T>(work: () => T): [T, number] {
  const startMs = performance.now();
  const result = work();
  return [result, performance.now() - startMs];
}

export function millisecondsOf(work: () => unknown): number {
  return timed(work)[1];
}

export async function millisecondsUntil(work: () => Promise<unknown>): Promise<number> {
  const startMs = performance.now();
  await work();
  return performance.now() - startMs;
}

export function cpuMillisecondsOf(work: () => void): number {
  const before = process.cpuUsage();
  work();
  const { user, system } = process.cpuUsage(before);
  return (user + system) / 1000;
}

/** Repeats work that is too short to time once, until it has had `leastMs` of user time. Gives the mean of a round. */
export function userMillisecondsEach(leastMs: number, work: () => void): number {
  const before = process.cpuUsage();
  for (let rounds = 1; ; rounds++) {
    work();
    const spentMs = process.cpuUsage(before).user / 1000;
    if (spentMs >= leastMs) return spentMs / rounds;
  }
}

/** The medians of several measurements that take turns, so that the machine's moods fall on all alike. */
export async function inTurns(rounds: number, measures: Array<() => number | Promise<number>>): Promise<number[]> {
  const samples = measures.map((): number[] => []);
  for (let round = 0; round < rounds; round++)
    for (const [at, measure] of measures.entries()) samples[at]!.push(await measure());
  return samples.map(median);
}
