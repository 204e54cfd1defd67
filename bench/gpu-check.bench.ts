// npm run bench -- gpu-check [FLAG…]      the flags go to the packed check, as in --rebuild or --window 1
import { execFileSync, spawn } from "node:child_process";
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { PACK_FOLDER, type Pack } from "../src/check/pack.js";
import type { CheckReport } from "../src/check/report.js";
import { MIB } from "../src/model/units.js";
import { GpuDouble } from "../test/gpu-double/double.js";
import { finish, Lab } from "../test/support/lab.js";
import type { Benchmark } from "./support/benchmark.js";

export const benchmark: Benchmark = {
  about: "packs the hardware check, and rehearses the pack on the GPU double (simulated)",
  async run(record, flags): Promise<void> {
    const [lab, double] = [new Lab(), await GpuDouble.start()];
    try {
      const pack = JSON.parse(await lab.ok(["gpu-check", "pack", "--json"])) as Pack;
      record({ name: "the pack", value: pack.bytes / MIB, unit: "MiB", atMost: 60 });
      execFileSync("tar", ["-xzf", pack.path], { cwd: lab.work });
      // Any use of this machine's Node fails.
      symlinkSync("/bin/false", join(lab.root, "node"));
      const env = { PATH: `${lab.root}:/usr/bin:/bin`, ...double.environment };
      const { stdout, stderr } = await finish(
        spawn(`${PACK_FOLDER}/run`, [...flags, "--json"], { cwd: lab.work, env }),
      );
      console.error(stderr);
      const { seconds, results } = JSON.parse(stdout) as CheckReport;
      const count = (wanted: string): number => results.filter(({ verdict }) => verdict === wanted).length;
      record({ name: "the check", value: seconds, unit: "s", atMost: 480 });
      record({ name: "passed", value: count("passed"), unit: "trials", atLeast: 1 });
      record({ name: "failed", value: count("failed"), unit: "trials", atMost: 0 });
    } finally {
      await Promise.all([lab.close(), double.stop()]);
    }
  },
};
