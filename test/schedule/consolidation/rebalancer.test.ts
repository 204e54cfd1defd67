import fc from "fast-check";
import { expect, test } from "vitest";
import { sum, sumOf } from "../../../src/model/statistics.js";
import { Learner } from "../../../src/schedule/consolidation/learner.js";
import { type LiveJob, type LiveMachine, Rebalancer } from "../../../src/schedule/consolidation/rebalancer.js";

const rebalancer = new Rebalancer();

function job(id: string, cores: number, more: Partial<LiveJob> = {}): LiveJob {
  return { id, wantedCores: [cores, cores, cores], memoryBytes: 1, restartable: true, ...more };
}

function machine(name: string, ...jobs: LiveJob[]): LiveMachine {
  return { name, cores: 8, memoryBytes: 10, jobs };
}

test("moves a restartable job off a stressed machine, to one that is already running", () => {
  const machines = [
    machine("a", job("1", 6, { restartable: false }), job("2", 4)),
    machine("b"),
    machine("c", job("3", 2)),
  ];
  expect(rebalancer.plan(machines)).toEqual({
    stressed: ["a"],
    moves: [{ jobId: "2", from: "a", to: "c" }],
    powerDown: [{ machine: "b", moves: [] }],
  });
});

test("names a stressed machine even when nothing can leave it", () => {
  const jobs = [job("1", 6, { restartable: false }), job("2", 4, { mayRunOn: (name) => name === "a" })];
  expect(rebalancer.plan([machine("a", ...jobs), machine("b")])).toMatchObject({ stressed: ["a"], moves: [] });
});

test("says which moves would let a machine be powered down, apart from those that relieve", () => {
  expect(rebalancer.plan([machine("a", job("1", 4)), machine("b", job("2", 1))])).toEqual({
    stressed: [],
    moves: [],
    powerDown: [{ machine: "b", moves: [{ jobId: "2", from: "b", to: "a" }] }],
  });
});

test("learns from each running machine, and goes on from its table", () => {
  const first = new Rebalancer(new Learner());
  first.learn([machine("a", job("1", 4)), machine("b", job("2", 1)), machine("c")]);
  expect(sum(new Learner(JSON.parse(JSON.stringify(first.learner.table()))).table().visits)).toBe(2);
});

test("by default it is the heuristic, which moves nothing off a machine until that is saturated", () => {
  const swinging = job("1", 5, { wantedCores: [5, 1, 5, 1, 5, 1] });
  expect(rebalancer.learner).toBeNull();
  expect(rebalancer.plan([machine("a", swinging, job("2", 2.9)), machine("b")]).stressed).toEqual([]);
});

const anyJob = fc.record({
  wantedCores: fc.array(
    fc.integer({ min: 0, max: 40 }).map((quarters) => quarters / 4),
    { maxLength: 30 },
  ),
  memoryBytes: fc.integer({ min: 0, max: 4 }),
  restartable: fc.boolean(),
  banned: fc.constantFrom("m0", "m1", "none"),
});

test("a plan moves only what may move, once, and overfills no machine", () => {
  fc.assert(
    fc.property(fc.array(fc.array(anyJob, { maxLength: 4 }), { maxLength: 5 }), (drawn) => {
      const machines = drawn.map((jobs, at) =>
        machine(
          `m${at}`,
          ...jobs.map((one, index) => ({
            ...one,
            id: `${at}.${index}`,
            mayRunOn: (name: string) => name !== one.banned,
          })),
        ),
      );
      const plan = rebalancer.plan(machines);
      const moves = [...plan.moves, ...plan.powerDown.flatMap((advice) => advice.moves)];
      const jobsOn = new Map(machines.map(({ name, jobs }) => [name, [...jobs]]));
      expect(new Set(moves.map((move) => move.jobId)).size).toBe(moves.length);
      for (const { jobId, from, to } of moves) {
        const moved = jobsOn.get(from)!.find(({ id }) => id === jobId)!;
        expect(moved.restartable && moved.mayRunOn!(to) && from !== to).toBe(true);
        jobsOn.set(
          from,
          jobsOn.get(from)!.filter((other) => other !== moved),
        );
        jobsOn.get(to)!.push(moved);
      }
      for (const { to } of moves) {
        expect(sumOf(jobsOn.get(to)!, ({ wantedCores }) => wantedCores[0] ?? 0)).toBeLessThanOrEqual(8);
        expect(sumOf(jobsOn.get(to)!, ({ memoryBytes }) => memoryBytes)).toBeLessThanOrEqual(10);
      }
      for (const advice of plan.powerDown) expect(jobsOn.get(advice.machine)).toEqual([]);
    }),
    { numRuns: 100 },
  );
});
