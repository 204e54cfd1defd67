import { expect, test } from "vitest";
import { afterEvent } from "../../src/pool/records.js";
import { virtualLab } from "../support/virtual-lab.js";

test("a job that is only presumed lost holds its dependants, and the other machines are asked after it", async () => {
  const lab = await virtualLab({ etcd: ["127.0.0.1"] });
  const { jobs } = lab.services;
  const first = lab.submit("idle");
  const [dependant] = jobs.named(lab.submit("idle", { dependency: `afterany:${first}` }));
  const claimed = { ...jobs.get(first), pool: { owner: "away" } };
  jobs.overwrite([afterEvent(claimed, { kind: "owner-silent", machine: "away" })]);
  expect(lab.states(first)).toEqual(["lost"]);
  expect(jobs.dependencies.holdOn(dependant)?.kind).toBe("dependency");
  expect(jobs.dependencies.unproven).toEqual([first]);
});
