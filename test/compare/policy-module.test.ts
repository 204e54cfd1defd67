import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { choosePolicies } from "../../src/compare/policy-choice.js";
import { loadPolicyModule } from "../../src/compare/policy-module.js";
import { DEFAULT_POLICY_OPTIONS } from "../../src/control/policies.js";
import { InputError } from "../../src/model/errors.js";
import { hog, Rig } from "../control/rig.js";
import { expectNear } from "../support/near.js";
import { scratchFolder } from "../support/scratch.js";

const folder = scratchFolder();
let written = 0;

function moduleOf(source: string): string {
  const path = join(folder, `policy-${written++}.mjs`);
  writeFileSync(path, source);
  return path;
}

const deciding = (body: string) =>
  moduleOf(`export default () => ({ name: "mine", decide({ jobs, capacity }) { ${body} } });`);
const ordering = (order: string) => `return new Map(jobs.map((job) => [job.id, ${order}]));`;

async function rigWith(path: string, limitMs = 60_000) {
  const faults: string[] = [];
  const create = await loadPolicyModule(path, (message) => faults.push(message), limitMs);
  return { faults, rig: new Rig(create(DEFAULT_POLICY_OPTIONS)).add("wide", hog()).add("narrow", hog(2)) };
}

describe("a policy module", () => {
  test("the example slows every job by one factor", async () => {
    const { rig, faults } = await rigWith("examples/policies/equal-slowdown.mjs");
    const got = rig.run(3).measure(10);
    expectNear(got.narrow!.cores / 2, got.wide!.cores / 4, 0.06);
    expect([rig.report.policy, faults]).toEqual(["equal-slowdown", []]);
  });

  test("can pace by the unit of work", async () => {
    const { rig } = await rigWith(deciding(ordering("{ intervalSeconds: 0.1 }")));
    expectNear(rig.run(1).measure(2).wide!.rate, 10);
  });

  test.each([
    ['throw new Error("no plan");', "no plan"],
    ["throw Object.create(null);", "no Error"],
    ["const again = () => again(); again();", "call stack"],
    ["return {};", "must return a Map"],
    ['return Promise.reject(new Error("late"));', "returned a promise"],
    [ordering("null"), "must be an object"],
    [ordering("{ sleep: 1 }"), 'has the key "sleep"'],
    [ordering("{ sleepSeconds: -1 }"), "0 or more"],
    [ordering("{ share: { cpu: 0 / 0 } }"), 'share.cpu in the order for job "wide" is "NaN"'],
    [ordering("{ share: { gpu7: 1 } }"), 'has the key "gpu7"'],
    ["for (const job of jobs) job.optimal.cpu = NaN; capacity.cpu = 0; jobs.length = 0;", "must return a Map"],
  ])("FEA decides in place of: %s", async (body, message) => {
    const { rig, faults } = await rigWith(deciding(body));
    expectNear(rig.run(2).measure(3).narrow!.cores, 2);
    expect(faults[0]).toContain(message);
  });

  test("one that never returns is interrupted, and then rested", async () => {
    const { rig, faults } = await rigWith(deciding("globalThis.hangs = (globalThis.hangs ?? 0) + 1; for (;;);"), 500);
    expectNear(rig.run(2).measure(3).narrow!.cores, 2);
    expect(faults[0]).toContain("took more than 500 ms");
    expect(globalThis).toHaveProperty("hangs", 2);
  });

  test("in a comparison a fault stops the run, so that FEA's figures are not credited to it", async () => {
    const [create] = await choosePolicies([deciding("return 1;")], DEFAULT_POLICY_OPTIONS);
    expect(() => new Rig(create!(DEFAULT_POLICY_OPTIONS)).add("a", hog()).run(1)).toThrow(InputError);
  });

  test.each([
    [[join(folder, "absent.mjs")], "no policy module at"],
    [[moduleOf('throw new Error("at load");')], "could not be loaded: at load"],
    [[moduleOf("export const name = 1;")], "must have a default export"],
    [[moduleOf('export default async () => { throw new Error("late"); };')], "not a promise"],
    [[moduleOf('export default () => ({ name: "fea", decide() {} });')], "a name of its own"],
    [["fea", "FEA"], "twice"],
    [["vgasa-fas"], "vgasa-fsa"],
  ])("choice %# is refused", async (choices, message) => {
    await expect(choosePolicies(choices, DEFAULT_POLICY_OPTIONS)).rejects.toThrow(message);
  });
});
