import { describe, expect, test } from "vitest";
import { SimulatedHost } from "../../src/sim/host/host.js";
import { expectNear } from "../support/near.js";
import { hostContract, UNIT_SECONDS } from "./host-contract.js";
import { gpuHog, hog, Rig } from "./rig.js";

describe("the Host contract", () => {
  hostContract(() => {
    const host = new SimulatedHost({ cores: 2, gpus: 0 });
    const ids: string[] = [];
    return {
      host,
      start(threads) {
        ids.push(String(ids.length));
        host.set(ids.at(-1)!, { cpuSeconds: UNIT_SECONDS, gpuSeconds: 0, threads });
        return ids.at(-1)!;
      },
      wait: async (seconds) => host.advance(seconds),
      async stopAll() {
        for (const id of ids) host.remove(id);
      },
      async close() {},
    };
  });
});

describe("the model", () => {
  test.each([
    [{ cpuSeconds: 0.04, gpuSeconds: 0.01, threads: 2 }, 50],
    [{ cpuSeconds: 0.04, gpuSeconds: 0.02, threads: 64 }, 50],
    [{ cpuSeconds: 0.04, gpuSeconds: 0.005, threads: 2, alternates: true }, 40],
    [{ cpuSeconds: 0.001, gpuSeconds: 0.001, maxRate: 12 }, 12],
  ])("%j alone runs at %d", (workload, rate) => {
    expectNear(new Rig("none").add("job", workload).measure(1).job!.rate, rate, 1e-3);
  });

  test("with no control, cores go by threads and a GPU by processes", () => {
    expectNear(new Rig("none").add("a", hog(12)).add("b", hog(4)).measure(1).a!.cores, 3, 1e-3);
    expectNear(new Rig("none").add("a", gpuHog(3)).add("b", gpuHog()).measure(1).a!.gpu, 0.75, 1e-3);
  });

  test("counters come late and noisy, and true totals do not", () => {
    const host = new SimulatedHost({ cores: 1, gpus: 0, delaySeconds: 0.1, noise: 0.2 });
    host.set("job", hog());
    host.advance(0.25);
    const { atSeconds, jobs } = host.measure();
    expect(atSeconds).toBeCloseTo(0.15);
    expect(jobs.get("job")!.usedSeconds.cpu).not.toBeCloseTo(0.15, 3);
    expect(host.totalsOf("job")!.cpuSeconds).toBeCloseTo(0.25, 3);
  });
});
