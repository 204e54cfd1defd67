import { expect, test } from "vitest";
import { judge } from "./workload.js";

const ONCE = "a start\na end\n";
const failed = { id: "x-1", name: "a", state: "failed", exitCode: 3, runSeconds: 1 };
const lost = { ...failed, state: "lost", exitCode: null };

test.for([
  ["all is well", "acknowledged", ONCE, [failed], [], null],
  ["its supervisor was killed", "acknowledged", "a start\n", [lost], ["x-1"], null],
  ["it was never stored", "unanswered", "", [], [], null],
  ["it is forgotten", "acknowledged", "", [], [], "forgotten"],
  ["it ran twice", "acknowledged", ONCE + ONCE, [lost], ["x-1"], "started 2 times"],
  ["it never ran", "acknowledged", "", [failed], [], "started 0"],
  ["its status is wrong", "acknowledged", ONCE, [{ ...failed, exitCode: 4 }], [], "with 4"],
  ["it is lost for no reason", "acknowledged", ONCE, [lost], [], "is lost"],
  ["it ran although refused", "refused", ONCE, [failed], [], "too often"],
] as const)("the judge tells when %s", ([_case, answer, ledger, jobs, unsupervised, fault]) => {
  const planned = { request: { name: "a", command: [] }, exitCode: 3, runs: 1, answer };
  const faults = judge([planned], { ledger, jobs, unsupervised: new Set(unsupervised), elapsedSeconds: 10 });
  expect(faults).toEqual(fault ? [expect.stringContaining(fault)] : []);
});
