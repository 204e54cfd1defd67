import { expect, test } from "vitest";
import { Random } from "../../../src/model/random.js";
import { Learner, mergeTables } from "../../../src/schedule/consolidation/learner.js";

const UNTRAINED = new Learner().table();
const OUTLOOK = { load: 0.5, trend: 0, spread: 0.075 };

/** The mean and spread stay the same, so only experience can tell how far the load really jumps. */
function trainedOn(jump: number, periods = 5000, table = UNTRAINED) {
  const learner = new Learner(table);
  const random = new Random(1);
  for (let period = 0; period < periods; period++) {
    const rise = period % 2 === 0 ? random.between(0, jump) : -random.between(0, jump);
    learner.learn(OUTLOOK, { ...OUTLOOK, load: OUTLOOK.load + rise, trend: rise });
    learner.learn({ ...OUTLOOK, load: OUTLOOK.load + rise, trend: rise }, OUTLOOK);
  }
  return learner;
}

test("untrained, it leaves more room on a machine whose load varies more, or is about to rise", () => {
  const limit = (trend: number, spread: number) => new Learner(UNTRAINED).fillLimit({ load: 0, trend, spread });
  expect(limit(0, 0.01)).toBeGreaterThan(0.9);
  expect(limit(0, 0.13)).toBeLessThan(limit(0, 0.03) - 0.1);
  expect(limit(-0.1, 0.07)).toBeLessThan(limit(0.1, 0.07) - 0.1);
});

test("a higher cost of saturation leaves more room", () => {
  expect(new Learner(50).fillLimit(OUTLOOK)).toBeLessThan(new Learner(UNTRAINED).fillLimit(OUTLOOK) - 0.05);
});

test("it learns how far the load jumps, and learns again when that changes", () => {
  const calm = trainedOn(0.01, 30_000);
  expect(calm.fillLimit(OUTLOOK)).toBeGreaterThan(new Learner(UNTRAINED).fillLimit(OUTLOOK) + 0.05);
  const shaken = trainedOn(0.3, 10_000, calm.table());
  expect(shaken.fillLimit(OUTLOOK)).toBeLessThan(calm.fillLimit(OUTLOOK) - 0.05);
  expect(shaken.shedLimit(OUTLOOK)).toBeGreaterThan(shaken.fillLimit(OUTLOOK));
});

test("a merged table gives each learner's experience its weight, and tables that agree are unchanged", () => {
  const experienced = trainedOn(0.3).table();
  expect(mergeTables([experienced, experienced])).toEqual(experienced);
  const merged = new Learner(mergeTables([UNTRAINED, experienced]));
  expect(merged.fillLimit(OUTLOOK)).toBeCloseTo(new Learner(experienced).fillLimit(OUTLOOK), 9);
});

test("a saturated machine sheds, even where the peak is likely to pass", () => {
  expect(new Learner(UNTRAINED).shedLimit({ load: 1.02, trend: 0.3, spread: 0.1 })).toBe(1);
});
