import type { Random } from "../../../src/model/random.js";
import { GIB } from "../../../src/model/units.js";

export const pick = (random: Random, choices) => choices[random.below(choices.length)];

function dependencyOn(random: Random, earlier: string[]) {
  const kinds = ["after", "afterany", "afterok", "afternotok", "aftercorr"];
  const clause = () => `${pick(random, kinds)}:${pick(random, earlier)}`;
  return pick(random, [clause(), clause(), `${clause()},${clause()}`, `${clause()}?${clause()}`, "singleton"]);
}

/** A request with a random few of all the settings that the queue looks at. */
export function randomRequest(random: Random, earlier: string[]) {
  const sometimes = (odds: number, settings) => (random.below(odds) === 0 ? settings : {});
  return {
    command: ["work"],
    cwd: "/",
    name: pick(random, ["a", "b", "c"]),
    graceSeconds: pick(random, [0, 2]),
    preempt: pick(random, ["suspend", "suspend", "requeue", "cancel", "never"]),
    ...sometimes(3, { priority: random.below(3) }),
    ...sometimes(2, { memoryBytes: (1 + random.below(8)) * GIB }),
    ...sometimes(4, { gpus: 1 + random.below(2), ...sometimes(2, { gpuMemoryBytes: (2 + random.below(8)) * GIB }) }),
    ...sometimes(15, { exclusive: true }),
    ...sometimes(3, { timeLimitSeconds: 1 + random.below(20) }),
    ...sometimes(4, { retries: 2 }),
    ...sometimes(8, { array: pick(random, ["1-3", "1-9%2", "0-11"]) }),
    ...sometimes(12, { beginAt: new Date(Date.now() + random.below(10_000)).toISOString() }),
    ...sometimes(5, { project: "shared" }),
    ...sometimes(20, { hold: true }),
    ...(earlier.length > 0 && sometimes(3, { dependency: dependencyOn(random, earlier) })),
  };
}

export function randomAction(random: Random, by: string) {
  const changes = pick(random, [
    { priority: random.below(3) },
    { weight: 2 },
    { memoryBytes: GIB },
    { timeLimitSeconds: 5 },
  ]);
  return pick(random, [
    { kind: "cancel", by, force: random.below(2) === 0 },
    { kind: "pause", by },
    { kind: "resume" },
    { kind: "resume" },
    { kind: "requeue", by },
    { kind: "change", changes },
    { kind: "interrupt", signal: pick(random, ["SIGINT", "SIGUSR2"]) },
  ]);
}
