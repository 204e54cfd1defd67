import { spawnSync } from "node:child_process";
import { chmodSync, cpSync, mkdtempSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { findCudaHook } from "../host/gpu/environment.js";
import { packagePath } from "../host/install.js";
import { copySelfContained } from "../host/self-contained.js";
import { writeArchive } from "./archive.js";
import { compileRuntimeJob, PACKED_RUNTIME_JOB, requireDriverJob } from "./programs.js";

export const PACK_FOLDER: string = "fairwarp-gpu-check";

export interface Pack {
  path: string;
  bytes: number;
  /** What the other host will have to provide, because this one could not. */
  warnings: string[];
}

/** The self-contained package, with what NVIDIA's licence and compiler keep out of it. */
export function packCheck(output: string): Pack {
  requireDriverJob();
  const folder = mkdtempSync(join(tmpdir(), "fairwarp-pack-"));
  const copy = (from: string, to: string): void => cpSync(from, join(folder, to), { dereference: true });
  try {
    chmodSync(folder, 0o755);
    copySelfContained(folder);
    copy(packagePath("native/tools/run-packed.sh"), "run");
    chmodSync(join(folder, "run"), 0o755);

    const warnings: string[] = [];
    const cuptis = findCudaHook(Infinity).cuptiLibraries.filter((path) => path.startsWith("/"));
    for (const path of cuptis) copy(path, `cuda/lib64/${basename(path)}`);
    if (cuptis.length === 0) warnings.push("libcupti was not found here, so the other host needs its own.");
    const [nvcc, ...words] = compileRuntimeJob(join(folder, PACKED_RUNTIME_JOB), "all-major");
    const { status, stderr, error } = spawnSync(nvcc!, words, { encoding: "utf8" });
    if (status !== 0) {
      warnings.push(
        `The other host needs nvcc for the CUDA C++ job. Here it failed: ${error?.message ?? stderr.trim()}`,
      );
    }

    writeArchive(folder, PACK_FOLDER, output);
    return { path: output, bytes: statSync(output).size, warnings };
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
