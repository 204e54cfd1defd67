// The hardware check's longer trials, on the double, with Mesa for graphics and stand-ins for the Python jobs.
import { chmodSync, existsSync } from "node:fs";
import { join } from "node:path";
import { expect, type TestContext, test } from "vitest";
import { RENDERERS } from "../../src/check/programs.js";
import type { CheckReport } from "../../src/check/report.js";
import {
  DOUBLE_BUILT,
  DOUBLE_NEEDS,
  type DoubleOptions,
  type Faults,
  GpuDouble,
  gpuJob,
} from "../gpu-double/double.js";
import { Lab } from "../support/lab.js";
import { need } from "../support/tools.js";

interface Rehearsal extends DoubleOptions {
  /** A shell script that stands in for Python. Its arguments are -B, the script, the mode and the mode's numbers. */
  python?: string;
}

async function verdictsOf(context: TestContext, steps: string, { python = "exit 1", ...options }: Rehearsal = {}) {
  need(context, DOUBLE_BUILT, DOUBLE_NEEDS);
  const [lab, double] = [new Lab(), await GpuDouble.start(options)];
  context.onTestFinished(async () => void (await Promise.all([lab.close(), double.stop()])));
  const path = join(lab.work, lab.write("python", `#!/bin/sh\n${python}\n`));
  chmodSync(path, 0o755);
  const { stdout } = await lab.cli(["gpu-check", "--json", "--steps", steps, "--window", "1", "--python", path], {
    env: { ...double.environment, CUDA_VISIBLE_DEVICES: undefined },
  });
  const tried = (JSON.parse(stdout) as CheckReport).results.filter(({ step }) => step !== "programs");
  return Object.fromEntries(tried.map(({ name, verdict, detail }) => [name, `${verdict}: ${detail}`]));
}

// Mesa draws on the CPU, so this runs alone.
test("Mesa's frames are counted and paced with no display", async (context) => {
  need(context, existsSync(RENDERERS[0]!.command[0]!), "EGL's headers");
  expect(await verdictsOf(context, "frames")).toEqual({
    "EGL beside compute": expect.stringMatching(/^passed: .* on llvmpipe/),
    // Older versions of Mesa have no headless surface.
    "Vulkan beside compute": expect.stringMatching(/^passed|^skipped: .*VK_EXT_headless_surface/),
  });
});

test.concurrent("a CUPTI that leaks memory fails the floods", async (context) => {
  const verdicts = await verdictsOf(context, "growth", { faults: { leakedBytesPerRecord: 4096 } });
  expect(verdicts["a flood of kernels"]).toMatch(/^failed: .*resident memory by (\d{2,}(\.\d)? MiB|[\d.]+ GiB)/);
});

test.concurrent.for<[Faults, RegExp]>([
  [{}, /^passed: .* came back intact/],
  [{ restoreLosesContents: true }, /^failed: .* came back changed/],
  [{ lockedBeforeCallbacks: true }, /^failed: The hook did not see the job's next call/],
])("the swap trial tells what a driver with %o does", async ([faults, verdict], context) => {
  expect((await verdictsOf(context, "swap", { faults }))["driver API"]).toMatch(verdict);
});

test.concurrent("an autotuner that picks a slow tile while it is held fails its trial", async (context) => {
  const python = `case "$2" in *triton_job.py) ;; *) exit 1 ;; esac
${gpuJob({ units: 5 }).join(" ")} >/dev/null
for attempt in $(seq "$4"); do echo '{"chosen":"'$((16 * attempt))'","milliseconds":{"16":1,"32":1.05,"48":2}}'; done`;
  expect(await verdictsOf(context, "frameworks", { python })).toEqual({
    "GPUs named by index": expect.stringMatching(/^passed/),
    "CuPy, then PyTorch": expect.stringMatching(/^skipped/),
    "Triton's autotuner under holds": expect.stringMatching(/^failed: .*tiles of 16, 32, 48.* 100% slower/),
  });
});
