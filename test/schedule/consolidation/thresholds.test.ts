import { expect, test } from "vitest";
import { HostView } from "../../../src/schedule/consolidation/machine.js";
import { ThresholdAlgorithm, type ThresholdName } from "../../../src/schedule/consolidation/thresholds.js";

const KIND = { capacity: 100, coreCapacity: 100, memory: 100, watts: [100, 200] };
const FALLING_BY_TWO = [50, 48, 46, 44, 42, 40, 38, 36, 34, 32, 30, 28];

function guestOf(newestFirst: number[], memory = 1) {
  const history = new Float64Array(30);
  history.set(newestFirst);
  return { demand: newestFirst[0]!, coreNeed: 0, memory, history, movable: true };
}

test.each<[ThresholdName, number, number[], number]>([
  ["thr", 0.8, [50], 80 - 50],
  // The quartiles of twelve are the third and the tenth, 32 and 46.
  ["iqr", 1.5, FALLING_BY_TWO, 100 - 1.5 * 14 - 50],
  ["mad", 2.5, FALLING_BY_TWO, 100 - 2.5 * 6 - 50],
  ["lr", 1.25, FALLING_BY_TWO, 80 - 52],
  ["iqr", 1.5, FALLING_BY_TWO.slice(0, 11), 70 - 50],
  ["lr", 1.25, FALLING_BY_TWO.slice(0, 9), 70 - 50],
])("%s at %s leaves the headroom that its formula gives", (name, parameter, history, headroom) => {
  const algorithm = new ThresholdAlgorithm(name, parameter, false);
  const machine = new HostView(0, KIND, algorithm.historyLength);
  machine.add(guestOf(history));
  expect(algorithm.headroom(machine)).toBeCloseTo(headroom);
});

test("the movable guest with least memory leaves first", () => {
  const machine = new HostView(0, KIND, 0);
  const guests = [guestOf([30], 9), { ...guestOf([30], 1), movable: false }, guestOf([30], 4)];
  machine.report(guests, 0);
  expect(new ThresholdAlgorithm("thr", 0.8, false).victim(machine)).toBe(guests[2]);
});

test("waking a machine is free only under CloudSim's conventions", () => {
  const cost = (asCloudSim: boolean) =>
    new ThresholdAlgorithm("thr", 0.8, asCloudSim).cost(new HostView(0, KIND, 0), guestOf([10]));
  expect([cost(true), cost(false)]).toEqual([expect.closeTo(10), expect.closeTo(110)]);
});
