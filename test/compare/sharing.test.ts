import assert from "node:assert";
import fc from "fast-check";
import { expect, test } from "vitest";
import { placeArrivals } from "../../src/compare/sharing/arrivals.js";
import { simulateSharing } from "../../src/compare/sharing/fleet.js";
import { createPolicy, DEFAULT_POLICY_OPTIONS } from "../../src/control/policies.js";
import { sumOf } from "../../src/model/statistics.js";
import { expectNear } from "../support/near.js";

test("the fleet stays as full as it was asked to be", () => {
  const hosts = placeArrivals({ hosts: 400, load: 3, lifetimeSeconds: 10, durationSeconds: 60, seed: 1 });
  expectNear(
    sumOf(hosts, ({ running }) => running.size),
    3 * 500,
    0.1,
  );
  expectNear(
    sumOf(hosts, ({ workloads }) => workloads.length),
    3 * 500 * 7,
    0.05,
  );
});

test("after every arrival and end, no workload is lost or doubled and no host has promised too much", () => {
  const anyFleet = fc.record({
    hosts: fc.integer({ min: 1, max: 5 }),
    load: fc.integer({ min: 1, max: 12 }),
    seed: fc.nat(),
  });
  fc.assert(
    fc.property(anyFleet, (fleet) => {
      const hosts = placeArrivals({ ...fleet, lifetimeSeconds: 5, durationSeconds: 10 }, (hosts) => {
        const all = hosts.flatMap(({ workloads }) => workloads);
        assert.equal(new Set(all).size, all.length);
        for (const { cores, running } of hosts) {
          const promised = [0, 0];
          for (const { device = 0, targetRate = 0, gpu } of running) promised[device]! += targetRate * gpu;
          assert(Math.max(...promised, sumOf(running, ({ targetRate = 0, cpu }) => targetRate * cpu) / cores) <= 1);
        }
      });
      for (const { workloads, running } of hosts)
        expect([...running]).toEqual(workloads.filter(({ stop }) => stop > 10));
    }),
    { numRuns: 30 },
  );
});

test("FEA keeps a fleet near its optimum, where no control does not", () => {
  const policies = [() => createPolicy("fea"), () => createPolicy("none")];
  const fleet = { hosts: 12, load: 3, lifetimeSeconds: 30, durationSeconds: 10, seed: 1 };
  const [fea, none] = simulateSharing({ ...fleet, policies, options: DEFAULT_POLICY_OPTIONS }).policies;
  expect(fea!.figures.fractionOfOptimum).toBeGreaterThan(0.98);
  expect(none!.figures.fractionOfOptimum).toBeLessThan(0.95);
  expect(none!.hosts.map((host) => host.optimumScore)).toEqual(fea!.hosts.map((host) => host.optimumScore));
});
