import { execFileSync } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { expect, type TestContext, test } from "vitest";
import { needPrograms } from "../../support/tools.js";
import { Rig } from "./rig.js";

const PACKAGES = "env/lib/python3.12/site-packages";
/** As CuPy does: it loads an extension, if one is named, and starts CUDA with no CUPTI loaded. */
const START_CUDA = `
import ctypes, sys
for extension in sys.argv[1:]: ctypes.CDLL(extension)
assert ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
print(*{line.split()[-1] for line in open("/proc/self/maps") if "libcupti" in line})`;

/** A Python environment with a copy of CUPTI at `own`, beside the double's, which stands for the toolkit's. */
async function environmentWith(context: TestContext, own: string, cuda12 = false) {
  needPrograms(context, "python3");
  const rig = await Rig.start(context, { faults: { cuda12 } });
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "fairwarp-")));
  context.onTestFinished(() => rmSync(folder, { recursive: true }));
  const toolkit = dirname(rig.double.nvmlLibrary);
  const extension = join(folder, PACKAGES, "cupy/core.so");
  cpSync(rig.double.nvmlLibrary, extension);
  cpSync(join(toolkit, own.split("/").at(-1)!), join(folder, own));
  mkdirSync(join(folder, "env/bin"));
  const outside = execFileSync("python3", ["-c", "import sys; print(sys.executable)"], { encoding: "utf8" }).trim();
  symlinkSync(outside, join(folder, "env/bin/python"));

  const cuptiOf = (python: "inside" | "outside", submitted: Record<string, string> = {}): string => {
    const env = { ...rig.double.environment, ...rig.run({ units: 1 }, { submitted }).environment };
    const [program, ...extensions] = python === "inside" ? [join(folder, "env/bin/python")] : [outside, extension];
    return execFileSync(program!, ["-I", "-S", "-c", START_CUDA, ...extensions], { env, encoding: "utf8" }).trim();
  };
  return { cuptiOf, own: join(folder, own), toolkit: realpathSync(toolkit) };
}

test.for([
  `${PACKAGES}/nvidia/cu13/lib/libcupti.so.13`,
  `${PACKAGES}/nvidia/cuda_cupti/lib/libcupti.so.12`,
  "env/lib/libcupti.so.13",
])("a job's own %s comes before the toolkit's", async (path, context) => {
  const { cuptiOf, own } = await environmentWith(context, path);
  expect([cuptiOf("inside"), cuptiOf("outside")]).toEqual([own, own]);
});

test("a copy that is too new for the driver is passed over, and FAIRWARP_CUPTI comes before any", async (context) => {
  const { cuptiOf, toolkit } = await environmentWith(context, `${PACKAGES}/nvidia/cu13/lib/libcupti.so.13`, true);
  expect(cuptiOf("inside")).toBe(`${toolkit}/libcupti.so.12`);
  expect(cuptiOf("inside", { FAIRWARP_CUPTI: "libcupti.so.13" })).toBe(`${toolkit}/libcupti.so.13`);
});
