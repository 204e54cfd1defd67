import { expect, test } from "vitest";
import { GIB } from "../../src/model/units.js";
import { Escalator, summarizeGroup } from "../../src/pool/escalation.js";
import { Secret } from "../../src/pool/secret.js";
import { DEFAULT_QUEUE_SETTINGS } from "../../src/schedule/settings.js";
import { NO_NEEDS } from "../../src/schedule/snapshot.js";

const job = (more = {}, needs = {}) => ({
  id: "j",
  user: "u",
  priority: 0,
  submittedAtSeconds: 0,
  timeLimitSeconds: null,
  preempt: "requeue",
  graceSeconds: 0,
  preemptions: 0,
  lastPreemptedAtSeconds: null,
  reservation: null,
  needs: { ...NO_NEEDS, ...needs },
  ...more,
});

/** A group of one machine with two slots, and jobs of these priorities on it. */
function group(priorities, machine = {}) {
  const placed = priorities.map((priority, at) =>
    job({ id: `p${at}`, priority, state: "running", machine: "m", gpuUuids: [], startedAtSeconds: 0, ranSeconds: 0 }),
  );
  const machines = [
    { name: "m", draining: false, slots: 2, cores: 2, memoryBytes: GIB, gpus: [], cpuLoad: 0, ...machine },
  ];
  return summarizeGroup(
    { machines, placed, waiting: [], users: [], reservations: [], settings: DEFAULT_QUEUE_SETTINGS },
    0,
  );
}

test("jobs go to the nearest group with room, and no more of them than it has room for", () => {
  const full = group([0, 0]);
  const escalator = new Escalator(5, [
    group([]),
    full,
    full,
    full,
    full,
    full,
    group([0]),
    group([], { draining: true }),
  ]);
  expect([1, 2, 3, 4].map(() => escalator.groupFor(job(), "free", 0))).toEqual([6, 0, 0, null]);
});

test("a job is sent to preempt only where it outranks someone", () => {
  const groupFor = (priority) =>
    new Escalator(0, [group([9, 9]), group([5, 9])]).groupFor(job({ priority }), "clearable", 0);
  expect([5, 6].map(groupFor)).toEqual([null, 1]);
});

test("a job that is too large for its group goes where it could fit, however full that is", () => {
  const escalator = new Escalator(0, [group([]), group([]), group([0, 0], { memoryBytes: 8 * GIB })]);
  const large = job({}, { memoryBytes: 4 * GIB });
  expect(["free", "capacity"].map((search) => escalator.groupFor(large, search, 0))).toEqual([null, 2]);
});

test("a sealed value opens only with its key and at its path", () => {
  const secret = new Secret(Buffer.from("one"));
  const sealed = secret.seal("a", { text: "hello" });
  expect(secret.open("a", sealed)).toEqual({ text: "hello" });
  expect(() => secret.open("b", sealed)).toThrow();
  expect(() => new Secret(Buffer.from("two")).open("a", sealed)).toThrow();
});
