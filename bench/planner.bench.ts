import { Random } from "../src/model/random.js";
import { MIB } from "../src/model/units.js";
import { planQueue } from "../src/schedule/planner.js";
import type { QueueJob, QueueSnapshot } from "../src/schedule/snapshot.js";
import { gpu, gpus, job, machine, NOW, placed, snapshot } from "../test/schedule/builders.js";
import type { Benchmark } from "./support/benchmark.js";
import { userMillisecondsEach } from "./support/timing.js";

const SLOTS = 8;
const LEAST_TIMED_MS = 300;

/** A host on which one job has just ended. */
function hostWith(waiting: QueueJob[]): QueueSnapshot {
  const running = Array.from({ length: SLOTS - 1 }, (_, at) => placed(`running${at}`, { timeLimitSeconds: 600 + at }));
  return snapshot({ machines: [machine({ slots: SLOTS, gpus: [gpu("a"), gpu("b")] })], placed: running, waiting });
}

function arrayOf(count: number): QueueJob[] {
  return Array.from({ length: count }, (_, at) => job(String(at), { needs: { gpuOptional: true } }));
}

function unlikeJobs(count: number): QueueJob[] {
  const random = new Random(1);
  return Array.from({ length: count }, (_, at) =>
    job(String(at), {
      user: `user${random.below(20)}`,
      submittedAtSeconds: NOW - count + at,
      timeLimitSeconds: 60 + random.below(7200),
      needs: { memoryBytes: (1 + random.below(8000)) * MIB, ...(random.chance(0.5) && gpus(1, 1 + random.below(20))) },
    }),
  );
}

/** The CPU time of a pass that gives every waiting job its reason, once the code is warm. */
function passMs(world: QueueSnapshot): number {
  const pass = (): void => {
    const { waits, starts } = planQueue(world, NOW);
    if (waits.size + starts.length !== world.waiting.length) throw new Error("A job was neither started nor explained");
  };
  return Math.min(userMillisecondsEach(LEAST_TIMED_MS, pass), userMillisecondsEach(LEAST_TIMED_MS, pass));
}

export const benchmark: Benchmark = {
  about: "the CPU time of one pass of the queue planner",
  run(record): void {
    for (const [kind, jobsOf] of [
      ["tasks of an array", arrayOf],
      ["unlike jobs of 20 users", unlikeJobs],
    ] as const) {
      const [, fewMs, manyMs] = [200, 10_000, 100_000].map((count) => {
        const value = passMs(hostWith(jobsOf(count)));
        record({ name: `${count} ${kind}`, value, unit: "ms" });
        return value;
      });
      record({ name: `ten times the ${kind}`, value: manyMs! / fewMs!, unit: "times as long", atMost: 25 });
    }
  },
};
