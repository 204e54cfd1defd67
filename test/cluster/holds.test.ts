import { expect, test } from "vitest";
import { poolHoldCheck } from "../../src/daemon/pool/snapshot.js";
import { virtualLab } from "../support/virtual-lab.js";

test("a job that is only presumed lost holds its dependants, and the other machines are asked after it", async () => {
  const lab = await virtualLab();
  const { jobs } = lab.services;
  const first = lab.submit("idle");
  const [dependant] = jobs.named(lab.submit("idle", { dependency: `afterany:${first}` }));
  const [record] = jobs.named(first);
  jobs.overwrite([{ ...record, state: "lost", endedAtMs: Date.now(), pool: { owner: "away", lapsed: true } }]);
  const asked = [];
  expect(poolHoldCheck(jobs, [], Date.now(), (id) => asked.push(id)).holdOn(dependant)?.kind).toBe("dependency");
  expect(asked).toEqual([first]);
});
