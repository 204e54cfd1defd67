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
    "fds",
    "jainIndex",
    "score",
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
