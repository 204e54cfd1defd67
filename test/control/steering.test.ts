import { describe, expect, test } from "vitest";
import type { JobControl } from "../../src/control/host.js";
import { createPolicy, POLICY_NAMES } from "../../src/control/policies.js";
import { mean, standardDeviation } from "../../src/model/statistics.js";
import { expectNear } from "../support/near.js";
import { gpuHog, hog, Rig } from "./rig.js";

/** Makes the host honour only a fraction of one job's weights, and returns the controls last asked for. */
function handicap(rig: Rig, id: string, fraction: () => number): () => ReadonlyMap<string, JobControl> {
  const enforce = rig.host.enforce.bind(rig.host);
  let asked: ReadonlyMap<string, JobControl>;
  rig.host.enforce = (controls) => {
    asked = controls;
    const control = controls.get(id)!;
    enforce(new Map(controls).set(id, { ...control, weights: { cpu: control.weights.cpu! * fraction() } }));
  };
  return () => asked;
}

describe("shares", () => {
  test.each(["fea", "drf"] as const)("under %s, weights decide and threads and processes do not", (policy) => {
    const cpu = new Rig(policy).add("wide", hog(64)).add("narrow", hog(4), { weight: 3 });
    expectNear(cpu.run(2).measure(5).narrow!.cores, 3);
    const gpu = new Rig(policy).add("many", gpuHog(4)).add("one", gpuHog(), { weight: 3 });
    expectNear(gpu.run(2).measure(5).one!.gpu, 0.75);
  });

  test("users come before jobs, and a user's small job costs them only what it uses", () => {
    const rig = new Rig()
      .add("small", { ...hog(1), maxRate: 4 }, { group: "ann" })
      .add("large", hog(), { group: "ann" })
      .add("other", hog(), { group: "bo" });
    const got = rig.run(3).measure(10);
    expectNear(got.small!.cores, 0.2);
    expectNear(got.large!.cores, 1.8);
    expectNear(got.other!.cores, 2);
  });

  test("they hold steady where weights take a second and a half to act", () => {
    const rig = new Rig().add("login", hog(12)).add("job", hog(4), { weight: 3 });
    const { host } = rig;
    const [enforce, measure] = [host.enforce.bind(host), host.measure.bind(host)];
    const waiting = Array(6).fill(new Map());
    host.enforce = (controls) => {
      waiting.push(controls);
      enforce(waiting.shift());
    };
    host.measure = () => ({ ...measure(), cpuWeightsLag: true });
    rig.run(12);
    const cores = Array.from({ length: 20 }, () => rig.measure(1).login!.cores);
    expectNear(mean(cores), 1);
    expect(standardDeviation(cores)).toBeLessThan(0.08);
  });

  test("they settle within two seconds of an arrival and of an exit", () => {
    const rig = new Rig().add("first", hog(), { weight: 3 }).run(5).add("second", hog(64));
    expectNear(rig.run(1.5).measure(0.5).second!.cores, 1, 0.1);
    expectNear(rig.remove("first").measure(0.5).second!.cores, 4);
  });

  test("a job that alternates keeps its GPU busy beside a CPU hog", () => {
    const trainer = { cpuSeconds: 0.01, gpuSeconds: 0.01, alternates: true };
    const rig = new Rig("fea", { cores: 2 }).add("trainer", trainer).add("hog", hog());
    expect(rig.run(3).measure(5).trainer!.gpu).toBeGreaterThan(0.475);
  });

  test("jobs on different GPUs share only the cores", () => {
    const rig = new Rig("fea", { gpus: 2 }).add("a", gpuHog()).add("b", gpuHog(3));
    const got = rig
      .add("c", { ...gpuHog(), gpu: "gpu1" })
      .run(3)
      .measure(5);
    expectNear(got.a!.gpu, 0.5);
    expectNear(got.c!.gpu, 1);
  });

  test("a new policy takes over with what has been learnt", () => {
    const rig = new Rig("none").add("wide", hog(12)).add("narrow", hog(4));
    expectNear(rig.run(2).measure(1).narrow!.cores, 1);
    expect(rig.report.fairness).toBeLessThan(0.85);
    rig.loop.setPolicy(createPolicy("fea"));
    expectNear(rig.measure(0.5).narrow!.cores, 2, 0.06);
    expect(rig.run(2).report.fairness).toBeGreaterThan(0.99);
  });
});

describe("closing the loop", () => {
  test("a weight that the host honours only in part is made up for", () => {
    const rig = new Rig().add("a", hog()).add("b", hog());
    handicap(rig, "a", () => 0.3);
    expectNear(rig.run(2).measure(5).a!.cores, 2);
  });

  test("noisy measurements are not chased", () => {
    const rig = new Rig("fea", { noise: 0.12 }).add("a", hog()).add("b", hog()).run(5);
    const cores = Array.from({ length: 100 }, () => rig.measure(0.25).a!.cores);
    expectNear(mean(cores), 2, 0.05);
    expect(standardDeviation(cores)).toBeLessThan(0.18);
  });

  test("a share that cannot be delivered winds nothing up", () => {
    const rig = new Rig().add("a", hog()).add("b", hog());
    let fraction = 0.001;
    const asked = handicap(rig, "a", () => fraction);
    rig.run(120);
    expect(asked().get("a")!.weights.cpu! / asked().get("b")!.weights.cpu!).toBeLessThanOrEqual(32);
    fraction = 1;
    expectNear(rig.run(2).measure(2).a!.cores, 2, 0.06);
  });
});

describe("floors and ceilings", () => {
  test("a target is met at the cost of an equal share", () => {
    const rig = new Rig().add("game", gpuHog(), { targetRate: 80 }).add("other", gpuHog(4));
    expectNear(rig.run(3).measure(10).game!.rate, 80, 0.02);
  });

  test("floors that do not fit are scaled down together, and say so", () => {
    const rig = new Rig().add("a", gpuHog(), { targetRate: 90 }).add("b", gpuHog(3), { targetRate: 60 });
    const got = rig.run(3).measure(10);
    expectNear(got.a!.rate / got.b!.rate, 1.5, 0.05);
    expect(rig.report.jobs.map((job) => job.floorScaled)).toEqual([true, true]);
  });

  test("reserved cores are given when wanted", () => {
    const rig = new Rig().add("booked", hog(), { reserved: { cpu: 3 } }).add("other", hog());
    expectNear(rig.run(3).measure(5).booked!.cores, 3);
  });

  test.each(POLICY_NAMES)("a job's own limits hold under %s, on an idle machine", (policy) => {
    const cores = new Rig(policy).add("job", hog(), { maxCpus: 1.5 });
    expectNear(cores.run(2).measure(5).job!.cores, 1.5);
    const frames = new Rig(policy).add("job", gpuHog(), { maxRate: 20 });
    expectNear(frames.run(2).measure(5).job!.rate, 20);
    expect(frames.job("job").limit.kind).toBe("max-rate");
  });

  test("a rate is held through a ceiling where units cannot be paced", () => {
    const rig = new Rig().add("job", { ...hog(), unitKind: "progress" }, { maxRate: 20 });
    expectNear(rig.run(4).measure(10).job!.rate, 20);
  });
});
