import { describe, expect, test } from "vitest";
import { TUNED_GAINS, Vgasa } from "../../src/allocate/vgasa.js";
import { SlaAware } from "../../src/allocate/vgasa-references.js";
import type { PolicyName } from "../../src/control/policies.js";
import { sumOf } from "../../src/model/statistics.js";
import { expectNear } from "../support/near.js";
import { gpuHog, hog, Rig } from "./rig.js";

const game = (gpuSeconds: number) => ({ cpuSeconds: 0.003, gpuSeconds });
const threeGames = (policy: PolicyName) =>
  new Rig(policy)
    .add("light", game(0.002), { targetRate: 30 })
    .add("middle", game(0.006), { targetRate: 30 })
    .add("heavy", game(0.014), { targetRate: 30 });

describe("the PI controller", () => {
  const sleepAfter = (rates: number[]) => {
    const controller = new Vgasa(new SlaAware(), { proportional: 0.25, integral: 0.5, reference: 0 });
    const plans = rates.map((rate) =>
      controller.decide({
        elapsedSeconds: 1,
        capacity: {},
        jobs: [{ id: "a", rate, targetRate: 25, used: {}, wanted: {} }],
      }),
    );
    return plans.at(-1)!.get("a")!.sleepSeconds;
  };

  test("adds Kp times the change of error and Ki times the error", () => {
    expect(sleepAfter([100])).toBeCloseTo(0.75 * 0.03, 12);
    expect(sleepAfter([100, 50])).toBeCloseTo(0.75 * 0.03 + 0.25 * -0.01 + 0.5 * 0.02, 12);
  });

  test("winds up in neither direction", () => {
    expect(sleepAfter(Array(100).fill(10))).toBe(0);
    expect(sleepAfter(Array(100).fill(100))).toBe(1 / 25);
  });

  test.each(Object.entries(TUNED_GAINS))(
    "the gains of %s are in the stable region",
    (_, { proportional, integral }) => {
      expect(integral).toBeGreaterThan(0);
      expect(2 * proportional + integral).toBeLessThan(2);
    },
  );
});

describe("the variants", () => {
  test("SA holds each target, also after a change of scene", () => {
    const rig = threeGames("vgasa-sa");
    for (const { rate } of Object.values(rig.run(5).measure(5))) expectNear(rate, 30, 0.02);
    expect(rig.job("light").limit).toEqual({ kind: "paced" });
    rig.host.set("light", game(0.01));
    expectNear(rig.run(3).measure(5).light!.rate, 30, 0.02);
  });

  test("FSA meets every target and keeps the GPU busy", () => {
    const got = Object.values(threeGames("vgasa-fsa").run(10).measure(10));
    for (const { rate } of got) expect(rate).toBeGreaterThan(29.4);
    expect(sumOf(got, ({ gpu }) => gpu)).toBeGreaterThan(0.97);
  });

  test("FSA lets go when the job in need has left", () => {
    const rig = threeGames("vgasa-fsa").run(10).remove("heavy").remove("middle");
    expectNear(rig.run(5).measure(2).light!.rate, 1 / 0.003);
  });

  test("ESA runs all at the highest common rate, and raises it when there is slack", () => {
    const rig = threeGames("vgasa-esa");
    for (const { rate } of Object.values(rig.run(10).measure(10))) expectNear(rate, 1 / 0.022, 0.04);
    for (const { rate } of Object.values(rig.remove("heavy").run(10).measure(10))) expectNear(rate, 1 / 0.008, 0.05);
  });

  test.each(["vgasa-sa", "vgasa-fsa", "vgasa-esa"] as const)("under %s a job with no units runs free", (policy) => {
    const rig = new Rig(policy).add("game", gpuHog(), { targetRate: 30 }).add("build", { ...hog(2), unitKind: null });
    expectNear(rig.run(3).measure(3).build!.cores, 2);
    expect(rig.job("build").rate).toBeNull();
  });
});
