import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import * as fairwarp from "../src/index.js";

const { Allocator, InputError, score, solve } = fairwarp;
const a = { name: "a", demand: { cpu: 1, memory: 4 } };
const b = { name: "b", demand: { cpu: 3, memory: 1 } };
const PAIR = { resources: { cpu: 9, memory: 18 }, workloads: [a, b] };

test("exports only what is documented", () => {
  expect(Object.keys(fairwarp).sort()).toEqual([
    "Allocator",
    "FairwarpError",
    "InputError",
    "compare",
    "fds",
    "jainIndex",
    "score",
    "simulate",
    "solve",
  ]);
});

test("measures DRF against the best score", () => {
  const [best, drf] = [solve(PAIR), solve(PAIR, { policy: "drf" })];
  expect(drf.score).toBeCloseTo(2 / 3);
  expect(drf.gap).toBeCloseTo(1 - drf.score / best.score, 7);
  expect(score(PAIR, [3, 2])).toBeCloseTo(2 / 3);
});

test("reads lambda as an efficiency", () => {
  expect(solve({ ...PAIR, lambda: -2 })).toEqual(solve({ ...PAIR, efficiency: 3 }));
  expect(solve({ ...PAIR, beta: 0.5, lambda: 2 })).toEqual(solve({ ...PAIR, beta: 0.5, efficiency: 1 }));
  expect(solve({ ...PAIR, beta: 3, lambda: -0.666666 })).toEqual(solve({ ...PAIR, beta: 3 }));
});

test("treats names such as __proto__ as ordinary", () => {
  const workload = (name: string) => `{"name": "${name}", "group": "${name}", "demand": {"__proto__": 1}}`;
  const text = `{"resources": {"__proto__": 4}, "groups": {"__proto__": 3},
    "workloads": [${workload("__proto__")}, ${workload("constructor")}]}`;
  const { workloads, prices } = solve(JSON.parse(text));
  expect(workloads.map(({ rate }) => rate)).toEqual([expect.closeTo(3), expect.closeTo(1)]);
  expect(Object.keys(prices)).toEqual(["__proto__"]);
});

test.each([
  [{ name: "a" }, /workloads\[1\].name: "a" is a duplicate/],
  [{ name: "" }, /name must not be empty/],
  [{ wieght: 2 }, /wieght is an unknown key. Did you mean "weight"/],
  [{ weight: 0 }, /weight must be more than 0/],
  [{ weight: null }, /weight is empty/],
  [{ weight: "2" }, /weight must be a number/],
  [{ group: 7 }, /group must be text/],
  [{ minRate: 2, maxRate: 1 }, /minRate must be at most maxRate/],
  [{ maxRate: -1 }, /maxRate must be at least 0/],
  [{ minRate: 4 }, /133.33% of "cpu"/],
  [{ demand: [1] }, /demand must be keys with values/],
  [{ demand: { cpu: Number.NaN } }, /demand.cpu must be a number/],
  [{ demand: { cpu: 1e300 } }, /demand.cpu must be 0, or from/],
  [{ demand: { gpu: 1 } }, /"b" needs "gpu"/],
])("a warm allocator refuses a workload with %j, and carries on", (change, message) => {
  const allocator = new Allocator();
  const before = allocator.solve(PAIR);
  const attempt = () => allocator.solve({ ...PAIR, workloads: [a, { ...b, ...change } as never] });
  expect(attempt).toThrow(InputError);
  expect(attempt).toThrow(message);
  expect(allocator.solve(PAIR).score).toBeCloseTo(before.score, 9);
});

test.each([
  [{ resources: {} }, /resources must have from 1 to 2048/],
  [{ resources: { cpu: 0, memory: 1 } }, /resources.cpu must be more than 0/],
  [{ workloads: [null] }, /workloads\[0\] is empty/],
  [{ groups: { vision: -1 } }, /groups.vision must be more than 0/],
  [{ beta: 0 }, /beta must be more than 0/],
  [{ efficiency: -1 }, /efficiency must be at least 0/],
  [{ beta: 1, lambda: 0 }, /lambda cannot be used with a beta of 1/],
  [{ lambda: 0.2 }, /lambda must be at most -0.5/],
  [{ lambda: -1, efficiency: 1 }, /lambda cannot be given together/],
])("refuses a problem with %j", (change, message) => {
  expect(() => solve({ ...PAIR, ...change } as never)).toThrow(message);
});

test("refuses an unknown policy and the wrong number of rates", () => {
  expect(() => solve(PAIR, { policy: "best" as never })).toThrow(/policy cannot be "best"/);
  expect(() => score(PAIR, [1])).toThrow(/rates must have at least 2 items/);
});

test("compares a scenario given as an object, under a policy given as a function", async () => {
  const scenario = { host: { cores: 1 }, duration: 4, workloads: ["a", "b"].map((name) => ({ name, cpu: "10ms" })) };
  const slow = () => ({ name: "slow", decide: () => new Map([["a", { intervalSeconds: 0.1 }]]) });
  const { policies } = await fairwarp.compare(scenario, { policies: ["none", slow], repeat: 1 });
  expect(policies.map(({ policy, worstSlowdown }) => [policy, worstSlowdown])).toEqual([
    ["none", expect.closeTo(2, 2)],
    ["slow", expect.closeTo(10, 2)],
  ]);
});

test("simulates each kind, with policy modules for queues and packing", async () => {
  const { simulate } = fairwarp;
  const example = (name) => fileURLToPath(new URL(`../examples/policies/${name}.mjs`, import.meta.url));
  const queue = await simulate("queue", { jobs: 40, preemption: [example("shortest-first"), "none"], repeat: 2 });
  expect(queue).toMatchObject({
    completedJobs: 40,
    summary: [{ preemption: "shortest-first" }, { preemption: "none" }],
  });

  const [own, firstFit] = (
    await simulate("packing", { hosts: 8, policy: [() => ({ name: "flat", cost: () => 0 }), "first-fit"] })
  ).runs;
  expect(own).toEqual({ ...firstFit, policy: "flat" });
  expect((await simulate("packing", { hosts: 8, policy: [example("least-idle-gpu")] })).gpuAllocation).toBeGreaterThan(
    0.5,
  );
  expect((await simulate("sharing", { hosts: 2, duration: 4 })).fractionOfOptimum).toBeGreaterThan(0.9);
  expect(await simulate("consolidation", { hosts: 4, duration: 3600, policy: "none" })).toMatchObject({
    migrations: 0,
  });
});

test.each([
  ["queues", {}, /kind cannot be "queues"/],
  ["queue", { job: 5 }, /Did you mean "jobs"/],
  ["queue", { reservations: 2 }, /reservations must be at most 1/],
  ["queue", { preemption: [() => ({ name: "none", order: (jobs) => jobs })] }, /a name of its own/],
  ["packing", { hosts: 2, policy: [() => ({ name: "bad", cost: () => ({ cost: 0, gpus: [99] }) })] }, /each with room/],
  ["packing", { hosts: 2, policy: [() => ({ name: "bad", cost: () => JSON.parse("x") })] }, /"bad" failed in cost/],
])("refuses to simulate %s with %j", async (kind, options, message) => {
  await expect(fairwarp.simulate(kind, options)).rejects.toThrow(message);
});
