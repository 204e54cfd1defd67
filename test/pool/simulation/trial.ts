// One seed's trial of a simulated pool: work, faults, a quiet spell, and then a judgement by what really ran.
import { createHash } from "node:crypto";
import type { JobAction } from "../../../src/jobs/events.js";
import { FairwarpError } from "../../../src/model/errors.js";
import type { JobRequest } from "../../../src/model/job.js";
import { GIB } from "../../../src/model/units.js";
import { Faults } from "./faults.js";
import { Judge } from "./judge.js";
import { OPERATOR, SimulatedPool, work } from "./simulated-pool.js";

const STEPS = 22;
const STEP_SECONDS = 1;
const FAULTS_PER_STEP = 0.55;
const MOST_QUIET_SECONDS = 400;

export interface TrialResult {
  problems: string[];
  /** By kind. */
  faults: Map<string, number>;
  jobs: number;
  spanningJobs: number;
  /** The same whenever the seed is. */
  fingerprint: string;
}

function randomRequest({ random, members }: SimulatedPool, earlier: readonly string[]): JobRequest {
  const sometimes = (probability: number, settings: () => Partial<JobRequest>): Partial<JobRequest> =>
    random.chance(probability) ? settings() : {};
  const settings: Partial<JobRequest> = {
    preempt: random.pick(["requeue", "requeue", "suspend", "suspend", "never"]),
    memoryBytes: random.pick([1, 4, 8, 12]) * GIB,
    graceSeconds: 1,
    ...sometimes(0.12, () => ({ priority: 1 })),
    ...sometimes(0.15, () => ({ array: random.pick(["1-2", "1-3%1"]) })),
    ...sometimes(earlier.length > 0 ? 0.2 : 0, () => ({ dependency: `afterok:${random.pick(earlier)}` })),
    ...(random.chance(0.3)
      ? { nodes: random.pick([2, 2, 3]) }
      : sometimes(0.15, () => ({ requestedNode: random.pick([...members.keys()]) }))),
  };
  return work(Math.round(random.logBetween(3, 150)) / 10, settings, random.chance(0.1) ? 1 : 0);
}

/** Does not wait for the answer, which a crash may keep from ever coming. */
function useAtRandom(pool: SimulatedPool, judge: Judge): void {
  const { random } = pool;
  const member = random.pick([...pool.members.values()]);
  const { lab, jobs } = member.serving ?? {};
  if (!lab || !jobs) return;
  const earlier = [...new Set([...judge.accepted.values()].map(({ submission }) => submission.id))];
  const use = async (): Promise<void> => {
    if (earlier.length === 0 || random.chance(0.88)) {
      const requests = Array.from({ length: random.chance(0.1) ? 2 : 1 }, () => randomRequest(pool, earlier));
      for (const job of await lab.submit(requests, OPERATOR)) judge.accepted.set(job.id, job);
      return;
    }
    const id = await lab.resolve(random.pick(earlier.slice(-4)), OPERATOR);
    const cancel: JobAction = { kind: "cancel", by: OPERATOR.user, force: false };
    judge.cancelled.add(id);
    await lab.act(jobs.named(id), OPERATOR, cancel);
  };
  use().catch((error: unknown) => error instanceof FairwarpError || judge.problems.push((error as Error).stack!));
}

export async function runTrial(seed: number, inspect?: (pool: SimulatedPool) => void): Promise<TrialResult> {
  const size = 3 + (seed % 3);
  const pool = await SimulatedPool.open(seed, size, {
    groupSize: seed % 2 === 0 ? 16 : 3,
    lostAfter: "3s",
    maxRunning: 3,
  });
  try {
    const faults = new Faults(pool);
    const judge = new Judge(pool, faults);
    inspect?.(pool);
    for (let step = 0; step < STEPS; step++) {
      if (pool.random.chance(0.5)) useAtRandom(pool, judge);
      // Most races are lost or won in the few milliseconds after a submit.
      await pool.time.pass(pool.random.logBetween(0.001, 0.3));
      if (pool.random.chance(FAULTS_PER_STEP)) faults.strike();
      await pool.time.pass(pool.random.between(0.5, 1.5) * STEP_SECONDS);
      faults.takeBackup();
    }
    // A submit that a fault has held up can still arrive in a quiet pool, so the quiet must last.
    for (let seconds = 0, quietSeconds = 0; seconds < MOST_QUIET_SECONDS && quietSeconds < 4; seconds++) {
      await pool.time.pass(1);
      quietSeconds = judge.isQuiet ? quietSeconds + 1 : 0;
    }
    await judge.judge();
    const story = pool.runs.map(({ id, machine, startedAtMs, endedAtMs }) => [id, machine, startedAtMs, endedAtMs]);
    return {
      problems: judge.problems,
      faults: faults.counts,
      jobs: judge.accepted.size,
      spanningJobs: [...judge.accepted.values()].filter(({ settings }) => settings.nodes > 1).length,
      fingerprint: createHash("sha256")
        .update(JSON.stringify([story, pool.store.revision]))
        .digest("hex"),
    };
  } finally {
    pool.close();
  }
}
