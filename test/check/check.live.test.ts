import { execFileSync, spawnSync } from "node:child_process";
import { chmodSync } from "node:fs";
import { join } from "node:path";
import { afterEach, beforeEach, expect, it } from "vitest";
import type { CheckReport } from "../../src/check/report.js";
import { packagePath } from "../../src/host/install.js";
import { DOUBLE_BUILT, DOUBLE_NEEDS, type Faults, faultsEnvironment, GpuDouble } from "../gpu-double/double.js";
import { Lab } from "../support/lab.js";
import { need } from "../support/tools.js";

const LOAD = packagePath("build-hooks/bin/fairwarp-gpu-load");

let lab: Lab;
let double: GpuDouble;
beforeEach(async (context) => {
  need(context, DOUBLE_BUILT, DOUBLE_NEEDS);
  [lab, double] = [new Lab(), await GpuDouble.start()];
});
afterEach(() => Promise.all([lab?.close(), double?.stop()]));

function script(name: string, text: string) {
  const path = join(lab.work, lab.write(name, `#!/bin/sh\n${text}\n`));
  chmodSync(path, 0o755);
  return path;
}

/** There is no compiler, to save its seconds. */
function environment(faults: Faults = {}) {
  execFileSync("mkdir", ["-p", join(lab.work, "bin")]);
  script("bin/nvcc", "exit 1");
  return { ...double.environment, ...faultsEnvironment(faults), CUDA_HOME: lab.work, CUDA_VISIBLE_DEVICES: undefined };
}

async function check(flags: string[], faults?: Faults) {
  const { status, stdout } = await lab.cli(["gpu-check", "--json", ...flags], { env: environment(faults) });
  const report: CheckReport = JSON.parse(stdout);
  const tried = report.results.filter(({ step }) => step !== "programs");
  return { status, report, verdicts: tried.map(({ step, name, verdict }) => `${step}, ${name}: ${verdict}`) };
}

it("carries on past a job that crashes, and archives the results as simulated", async () => {
  const python = script("python", `case "$2 $3" in *torch*hello) echo '{"version":"1"}' ;; *) kill -SEGV $$ ;; esac`);
  const { status, report, verdicts } = await check(["--steps", "records,memory", "--python", python]);
  expect(verdicts.slice(0, 4)).toEqual([
    "records, driver API: passed",
    "records, PyTorch: failed",
    "memory, driver API: passed",
    "memory, PyTorch: failed",
  ]);
  expect(report.results.find(({ name }) => name === "JAX")).toMatchObject({ verdict: "skipped" });
  expect([status, report.ok, report.simulated]).toEqual([1, false, true]);
  const saved = execFileSync("tar", ["-xzOf", "gpu-check-results.tar.gz", "gpu-check-results/results.json"], {
    cwd: lab.work,
  });
  expect(JSON.parse(String(saved))).toEqual(report);
});

it("fails the memory cap on a driver that ignores the hook's refusals", async () => {
  const faults = { sizeChangeIgnored: true, resultChangeIgnored: true };
  const { verdicts } = await check(["--steps", "memory", "--python", "false"], faults);
  expect(verdicts).toEqual(["memory, driver API: failed"]);
});

it("runs a short form in doctor, which names what is in the way", async () => {
  const { stdout } = await lab.cli(["doctor", "--json"], { env: environment({ profiler: true }) });
  expect(JSON.parse(stdout).checks).toContainEqual({
    name: "gpu-meter",
    state: "limited",
    detail: expect.stringContaining("CUPTI is held by"),
  });
});

it("says so when there is no GPU", async () => {
  const { status, stderr } = await lab.cli(["gpu-check"], { env: { ...environment(), CUDA_VISIBLE_DEVICES: "" } });
  expect([status, stderr]).toEqual([1, expect.stringContaining("There is no GPU to check")]);
});

it.each([[[]], [["--gpu", "fast"]], [["--gpu", "0.01", "--threads", "0"]], [["--gpu"]]])(
  "the built-in workload refuses %j",
  (flags: string[]) => expect(spawnSync(LOAD, flags).status).toBe(2),
);
