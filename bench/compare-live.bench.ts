import { execFile } from "node:child_process";
import { promisify } from "node:util";
import type { PolicyResult } from "../src/compare/comparison.js";
import { packagePath } from "../src/host/install.js";
import { DOUBLE_BUILT, GpuDouble } from "../test/gpu-double/double.js";
import { startXServer } from "../test/support/x-server.js";
import type { Benchmark, Figure } from "./support/benchmark.js";

async function recordLive(
  scenario: string,
  surroundings: Surroundings,
  record: (figure: Figure) => void,
): Promise<void> {
  const command = [packagePath("bin/fairwarp.js"), "compare", scenario, "--live", "--json"];
  const { stdout } = await promisify(execFile)(
    process.execPath,
    [...command, "--policies", "fea", "--duration", "12s"],
    {
      env: { ...process.env, ...surroundings.environment },
    },
  ).finally(() => surroundings.stop());
  const { policies, simulation } = JSON.parse(stdout) as Record<"policies" | "simulation", [PolicyResult]>;
  for (const [at, { name, dominantShare }] of policies[0].workloads.entries()) {
    const value = 100 * Math.abs(dominantShare - simulation[0].workloads[at]!.dominantShare);
    record({ name: `${scenario}, ${name}: live share from simulated`, value, unit: "points", atMost: 5 });
  }
  record({ name: `${scenario}: targets met`, value: 100 * policies[0].targetsMet, unit: "%" });
}

interface Surroundings {
  environment: Record<string, string>;
  stop(): Promise<void>;
}

export const benchmark: Benchmark = {
  about: "FEA's shares on real processes against the simulation of them (needs Xvfb, glxgears, xz and python3)",
  async run(record): Promise<void> {
    await recordLive("real-programs", await startXServer(), record);
    if (DOUBLE_BUILT) await recordLive("three-games", await GpuDouble.start(), record);
  },
};
