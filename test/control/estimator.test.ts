import fc from "fast-check";
import { describe, expect, test } from "vitest";
import type { Host, JobCounters } from "../../src/control/host.js";
import { ControlLoop } from "../../src/control/loop.js";
import { createPolicy, POLICY_NAMES } from "../../src/control/policies.js";
import { RateEstimate } from "../../src/control/rate.js";
import { AdaptiveMean } from "../../src/control/smoothing.js";
import { Random } from "../../src/model/random.js";
import { standardDeviation } from "../../src/model/statistics.js";
import { expectNear } from "../support/near.js";
import { gpuHog, hog, Rig, termsOf } from "./rig.js";

describe("smoothing", () => {
  test("damps noise, and follows a step at once", () => {
    const random = new Random(1);
    const mean = new AdaptiveMean();
    const values = Array.from({ length: 200 }, () => {
      mean.follow(random.normal(1, 0.05), 0.25);
      return mean.value;
    });
    expect(standardDeviation(values.slice(20))).toBeLessThan(0.03);
    mean.follow(3, 0.25);
    expect(mean.value).toBe(3);
  });

  test("finds a rate that is slower than the loop", () => {
    const estimate = new RateEstimate();
    for (let turn = 1; turn <= 400; turn++) estimate.add(Number(turn % 8 === 0), 0.25, 0.25);
    expectNear(estimate.rate, 0.5, 0.15);
    expectNear(estimate.unitsFor(1), 0.5, 0.15);
  });
});

describe("demand", () => {
  test("use is not demand: a job held to a tenth still wants the machine", () => {
    const rig = new Rig().add("small", hog()).add("large", hog(), { weight: 9 }).run(5);
    expectNear(rig.job("small").measured.cpu, 0.1, 0.1);
    expectNear(rig.job("small").wanted.cpu, 1);
    expect(rig.job("small").limit).toEqual({ kind: "contended", resource: "cpu" });
  });

  test("a job that does not wait wants about what it uses", () => {
    const rig = new Rig().add("light", { ...hog(1), maxRate: 4 }).add("hog", hog());
    expectNear(rig.run(5).job("light").wanted.cpu, 0.05, 0.15);
    expect(rig.job("light").limit).toEqual({ kind: "satisfied" });
  });

  test("the mix of resources is learnt, and learnt again after a change", () => {
    const rig = new Rig().add("job", { cpuSeconds: 0.02, gpuSeconds: 0.01, threads: 4 }).add("other", gpuHog());
    const mix = () => rig.job("job").wanted.cpu! / rig.job("job").wanted.gpu0!;
    rig.run(5);
    expectNear(mix(), 0.5, 0.1);
    rig.host.set("job", { cpuSeconds: 0.08, gpuSeconds: 0.01, threads: 4 });
    rig.run(1.5);
    expectNear(mix(), 2, 0.12);
  });

  test("spinning while the GPU works is not demand", () => {
    const rig = new Rig("fea", { cores: 2 }).add("spinner", { ...gpuHog(), spins: true }).add("other", gpuHog(4));
    expectNear(rig.run(3).measure(5).spinner!.gpu, 0.5);
    expect(rig.job("spinner").measured.cpu).toBeGreaterThan(0.4);
    expect(rig.job("spinner").wanted.cpu).toBeLessThan(0.1);
  });

  test("an idle job is left out of the score, and gets its share when it wakes", () => {
    const rig = new Rig().add("sleeper", { ...hog(1), maxRate: 0.001 }).add("hog", hog());
    expect(rig.run(3).job("sleeper").limit).toEqual({ kind: "idle" });
    expectNear(rig.report.bestScore, 1);
    rig.host.set("sleeper", hog(4));
    expectNear(rig.run(1).measure(2).sleeper!.cores, 2);
  });

  test("a job that outside load holds back is not said to have all that it wants", () => {
    const rig = new Rig().add("hog", hog()).add("light", { ...hog(1), maxRate: 4 });
    rig.host.setOutside({ cpu: 2 });
    expectNear(rig.run(5).job("hog").wanted.cpu, 1);
    expect([rig.job("hog").limit.kind, rig.job("light").limit.kind]).toEqual(["contended", "satisfied"]);
  });

  test("load from outside is reported, and is not shared out", () => {
    const rig = new Rig().add("a", hog()).add("b", hog(), { weight: 2 });
    rig.host.setOutside({ cpu: 1 });
    expectNear(rig.run(3).measure(5).b!.cores, 2);
    expectNear(rig.report.resources.cpu!.outside, 0.25, 0.1);
    expectNear(rig.job("b").allocated.cpu, 0.5, 0.05);
  });
});

describe("awkward samples", () => {
  test("extra steps between two periods change no share", () => {
    const rig = new Rig().add("a", hog(2), { weight: 1 }).add("b", hog(), { weight: 3 }).run(3);
    for (let extra = 0; extra < 50; extra++) rig.step();
    expectNear(rig.measure(1).a!.cores, 1, 0.08);
  });

  test("an adopted job's past totals are not taken for one period's use", () => {
    const rig = new Rig().add("old", { ...hog(1), maxRate: 10 });
    rig.host.advance(1000);
    expectNear(rig.run(0.5).job("old").measured.cpu, 0.125, 0.2);
  });

  test("the reading in which units first appear does not set their cost", () => {
    const rig = new Rig().add("game", { ...gpuHog(), unitKind: null }, { targetRate: 20 }).add("other", gpuHog());
    rig.run(2).host.set("game", gpuHog());
    for (let turn = 0; turn < 6; turn++) expectNear(rig.run(0.25).job("game").allocated.gpu0, 0.5);
  });

  test("whatever the counters do, every control and every figure is a finite number", () => {
    const amount = fc.oneof(fc.constant(0), fc.double({ min: 1e-9, max: 1e4, noNaN: true }));
    const perResource = fc.record({ cpu: amount, gpu0: amount });
    const counters: fc.Arbitrary<JobCounters> = fc.record({
      usedSeconds: perResource,
      waitedSeconds: perResource,
      spinSeconds: amount,
      units: amount,
      unitKind: fc.constantFrom(null, "frames", "frames", "frames", "progress"),
      sleptSeconds: amount,
    });
    const turns = fc.array(fc.tuple(fc.constantFrom(0, 0.01, 0.25, 0.25, 600), perResource, counters, counters), {
      minLength: 12,
    });
    const terms = [termsOf("a", { targetRate: 30, group: "ann" }), termsOf("b", { maxRate: 5, maxCpus: 1 })];
    const expectFinite = (value: unknown) =>
      JSON.stringify(value, (key, inner) => {
        if (typeof inner === "number" && !Number.isFinite(inner)) throw new Error(`${key} is ${inner}`);
        return inner;
      });
    fc.assert(
      fc.property(fc.constantFrom(...POLICY_NAMES), turns, (policy, samples) => {
        let [turn, atSeconds] = [0, 0];
        const host: Host = {
          capacity: { cpu: 4, gpu0: 1 },
          measure() {
            const [seconds, outsideSeconds, a, b] = samples[turn++]!;
            atSeconds += seconds;
            return { atSeconds, outsideSeconds, jobs: new Map(Object.entries({ a, b })) };
          },
          enforce: (controls) => void expectFinite([...controls]),
        };
        const loop = new ControlLoop(host, createPolicy(policy));
        while (turn < samples.length) expectFinite(loop.step(terms));
      }),
      { numRuns: 300 },
    );
  });
});
