import assert from "node:assert";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { sumOf } from "../../../src/model/statistics.js";
import { Learner } from "../../../src/schedule/consolidation/learner.js";
import type { DataCentre } from "../../../src/sim/consolidation/datacentre.js";
import { FRAMEWORKS } from "../../../src/sim/consolidation/frameworks.js";
import { generate } from "../../../src/sim/consolidation/generator.js";
import { replay } from "../../../src/sim/consolidation/load.js";
import { DEFAULT_CHARGES } from "../../../src/sim/consolidation/manager.js";
import { POLICIES } from "../../../src/sim/consolidation/policies.js";
import { type ConsolidationSettings, simulateConsolidation } from "../../../src/sim/consolidation/simulation.js";

const table = new Learner().table();
const JOULES_A_KWH = 3.6e6;

function simulate(settings: Partial<ConsolidationSettings>) {
  const load = generate(130, "daily", 1, 72);
  return simulateConsolidation({
    load,
    hosts: 100,
    policy: "rl",
    framework: "central",
    cloudsim: false,
    seed: 1,
    table,
    ...settings,
  });
}

/** The VMs are rated at 2,500, 2,000, 1,000 and 500 MIPS. Host 1 has 5,320, and is the only one of two that can run the first two. */
function loadOf(...series: number[][]) {
  return replay(series.map((fractions) => Float64Array.from(fractions)));
}

describe("the physical model", () => {
  test("charges the power curve for the hosts that are on", () => {
    const result = simulate({ load: loadOf([0.532, 0.532]), hosts: 2, policy: "none" });
    expect(result.energyKwh).toBeCloseTo((103 * 600) / JOULES_A_KWH, 9);
    expect(result).toMatchObject({ activeHosts: 1, slav: 0, migrations: 0, messages: 0 });
  });

  test("counts a host as violating from the moment that its demand passes its capacity", () => {
    // Two of the largest VMs and a 2,000 one share host 1. They rise from 0 to 7,000 MIPS in the first period.
    const [rising, idle] = [
      [0, 1],
      [0, 0],
    ];
    const result = simulate({ load: loadOf(rising, rising, idle, idle, rising), hosts: 2, policy: "none" });
    expect(result.slatah).toBeCloseTo((300 * (1 - 5320 / 7000) + 300) / (600 * result.activeHosts), 9);
    expect(result.unmetDemand).toBeCloseTo((1680 * (72 / 2 + 300)) / (7000 * 450), 9);
  });

  test("takes a tenth of a migrating VM's work for as long as its memory takes to copy", () => {
    const steady = [0.1, 0.1];
    const result = simulate({ load: loadOf(steady, steady, steady), hosts: 2, policy: "thr" });
    expect(result).toMatchObject({ migrations: 1, hostShutdowns: 1, slatah: 0 });
    expect(result.pdm).toBeCloseTo((0.1 * 100 * (1740 / 62.5)) / (550 * 600), 9);
  });
});

describe("CloudSim's conventions", () => {
  test("leave the first and last period uncounted", () => {
    const { energyKwh } = simulate({
      load: loadOf(new Array(5).fill(0.532)),
      hosts: 2,
      policy: "none",
      cloudsim: true,
    });
    expect(energyKwh).toBeCloseTo((103 * 900) / JOULES_A_KWH, 9);
  });

  test("delete a VM that is idle for two samples", () => {
    const load = loadOf([0.5, 0, 0, 0.5, 0.5], [0.5, 0, 0.5, 0, 0.5]);
    const ended = (cloudsim: boolean) => simulate({ load, hosts: 4, policy: "none", cloudsim }).endedVms;
    expect([ended(true), ended(false)]).toEqual([1, 0]);
  });
});

test.each([true, false])("the learner beats the thresholds (as CloudSim: %s)", (cloudsim) => {
  const load = generate(130, "daily", 1, 144);
  const rivals = (["thr", "lr"] as const).map((policy) => simulate({ load, cloudsim, policy }));
  const learner = simulate({ load, cloudsim });
  expect(learner.slav).toBeLessThan(Math.min(...rivals.map(({ slav }) => slav)));
  expect(learner.energyKwh).toBeLessThan(1.03 * Math.min(...rivals.map(({ energyKwh }) => energyKwh)));
});

test("a frozen learner keeps its table, and leads merge what they learn", () => {
  expect(simulate({ frozen: true }).table).toEqual(table);
  expect(simulate({ framework: "hybrid", groupSize: 25 }).table).not.toEqual(table);
});

test("a seed replays a run", () => {
  const run = (seed: number) => simulate({ framework: "decentralized", seed });
  expect(run(1)).toEqual(run(1));
  expect(run(2).energyKwh).not.toBe(run(1).energyKwh);
});

describe("frameworks", () => {
  test("slow decisions arrive stale, and cost one manager more than many", () => {
    const charges = { ...DEFAULT_CHARGES, checkSeconds: 1 };
    const central = simulate({ charges });
    expect(central.skippedRounds).toBeGreaterThan(0);
    expect(central.refusedMigrations).toBeGreaterThan(0);
    const grouped = simulate({ charges, framework: "hierarchical", groupSize: 10 });
    expect(grouped.decisionDelaySeconds).toBeLessThan(central.decisionDelaySeconds / 5);
  });

  test("a VM that finds no room in its group is escalated to another", () => {
    expect(simulate({ framework: "hybrid", groupSize: 2, policy: "thr", parameter: 0.3 }).escalations).toBeGreaterThan(
      0,
    );
  });

  test("alarms shorten violations", () => {
    const slatah = (alarms?: boolean) => simulate({ framework: "hybrid", alarms }).slatah;
    expect(slatah()).toBeLessThan(0.7 * slatah(false));
  });

  test("asking peers costs far more messages than reporting to a lead", () => {
    expect(simulate({ framework: "decentralized" }).messages).toBeGreaterThan(
      5 * simulate({ framework: "hybrid" }).messages,
    );
  });
});

function checkInvariants({ servers, vms, endedVms }: DataCentre, cloudsim: boolean): void {
  const placed = servers.flatMap((server) => server.vms);
  assert.equal(new Set(placed).size, placed.length, "a VM is doubled");
  assert.equal(placed.length + endedVms.size, vms.length, "a VM is lost");
  assert.equal(
    sumOf(servers, ({ incoming }) => incoming.length),
    sumOf(vms, (vm) => vm.migrations),
    "a migration is lost",
  );
  for (const server of servers) {
    const held = [...server.vms, ...server.incoming];
    assert(
      server.vms.every((vm) => vm.server === server),
      "a VM is not where it thinks",
    );
    assert(sumOf(held, (vm) => vm.memory) <= server.kind.memory, "a host is over its memory");
    if (cloudsim) continue;
    assert(
      held.every((vm) => vm.type.mips <= server.kind.coreCapacity),
      "a VM is too large for its core",
    );
    assert(server.vms.filter((vm) => vm.isBeingCopied).length <= 1, "a host sends two VMs at once");
    assert(server.incoming.filter((vm) => vm.isBeingCopied).length <= 1, "a host receives two VMs at once");
  }
}

const anySample = fc.oneof(
  fc.constantFrom(0, 0.01, 1),
  fc.integer({ min: 0, max: 100 }).map((percent) => percent / 100),
);
const anyRun = fc.record({
  series: fc.array(fc.array(anySample, { minLength: 14, maxLength: 14 }), { minLength: 1, maxLength: 6 }),
  // Up to 60 mostly idle VMs are enough to fill a host's memory.
  vms: fc.integer({ min: 1, max: 60 }),
  isMostlyIdle: fc.boolean(),
  hosts: fc.integer({ min: 30, max: 40 }),
  policy: fc.constantFrom(...POLICIES),
  framework: fc.constantFrom(...FRAMEWORKS),
  groupSize: fc.constantFrom(2, 3, 100),
  cloudsim: fc.boolean(),
  slowness: fc.constantFrom(0, 1, 1e3, 1e5),
  seed: fc.nat(),
});

test("after every event no VM is lost or doubled, no host is over capacity, and time has not run backwards", () => {
  fc.assert(
    fc.property(anyRun, ({ series, vms, isMostlyIdle, slowness, ...settings }) => {
      const trace = series.map((samples) =>
        Float64Array.from(samples, (sample) => (isMostlyIdle ? sample / 50 : sample)),
      );
      const charges = {
        latencySeconds: 1e-4 * slowness,
        messageSeconds: 1e-4 * slowness,
        checkSeconds: 1e-5 * slowness,
      };
      let lastSeconds = 0;
      const afterEvent = (centre: DataCentre) => {
        assert(centre.nowSeconds >= lastSeconds, "time ran backwards");
        lastSeconds = centre.nowSeconds;
        checkInvariants(centre, settings.cloudsim);
      };
      const result = simulate({ ...settings, load: replay(trace, vms, settings.seed), charges, afterEvent });
      for (const fraction of [result.slatah, result.pdm, result.unmetDemand])
        assert(fraction >= 0 && fraction <= 1 + 1e-9);
      expect(sumOf(result.periods, (period) => period.energyKwh)).toBeCloseTo(result.energyKwh);
    }),
    { numRuns: 80 },
  );
});
