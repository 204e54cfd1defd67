import { spawnSync } from "node:child_process";
import { chmodSync, cpSync, existsSync, mkdtempSync, rmSync, statSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { findCudaHook } from "../host/gpu/environment.js";
import { packagePath } from "../host/install.js";
import { RefusedError } from "../model/errors.js";
import { writeArchive } from "./archive.js";
import { compileRuntimeJob, PACKED_RUNTIME_JOB, requireDriverJob } from "./programs.js";

export const PACK_FOLDER: string = "fairwarp-gpu-check";

const PARTS = [
  "package.json",
  "LICENSE",
  "bin",
  "dist",
  "native",
  "CMakeLists.txt",
  "build/Release/fairwarp.node",
  "build/Release/fairwarp-supervisor",
  "build-hooks/lib/libfairwarp-cuda.so",
  "build-hooks/bin/fairwarp-gpu-probe",
];
/** Each is there only where its headers were. */
const GRAPHICS_PARTS = [
  "build-hooks/lib/libfairwarp-frames.so",
  "build-hooks/share",
  "build-hooks/bin/fairwarp-egl-job",
  "build-hooks/bin/fairwarp-vulkan-job",
];
/** The check loads the first two. The last is for building the addon again on the other host. */
const LIBRARIES = ["commander", "systeminformation", "node-addon-api"];
const NODE_API_HEADERS = ["js_native_api.h", "js_native_api_types.h", "node_api.h", "node_api_types.h"];

export interface Pack {
  path: string;
  bytes: number;
  /** What the other host will have to provide, because this one could not. */
  warnings: string[];
}

function folderOf(library: string): string {
  const places = createRequire(import.meta.url).resolve.paths(library)!;
  return places.map((place) => join(place, library)).find(existsSync)!;
}

export function packCheck(output: string): Pack {
  requireDriverJob();
  if ((process.config.variables as { node_shared?: boolean }).node_shared) {
    throw new RefusedError("This Node is split into shared libraries and cannot be packed. Use one from nodejs.org.");
  }
  const folder = mkdtempSync(join(tmpdir(), "fairwarp-pack-"));
  const copy = (from: string, to: string): void =>
    cpSync(from, join(folder, to), { recursive: true, dereference: true });
  try {
    chmodSync(folder, 0o755);
    for (const part of PARTS) copy(packagePath(part), part);
    for (const part of GRAPHICS_PARTS) if (existsSync(packagePath(part))) copy(packagePath(part), part);
    for (const library of LIBRARIES) copy(folderOf(library), `node_modules/${library}`);
    copy(process.execPath, "node");
    for (const header of NODE_API_HEADERS) {
      const path = join(dirname(process.execPath), "../include/node", header);
      if (existsSync(path)) copy(path, `node_modules/node-addon-api/${header}`);
    }
    copy(packagePath("native/tools/run-packed.sh"), "run");
    chmodSync(join(folder, "run"), 0o755);

    const warnings: string[] = [];
    const cuptis = findCudaHook(Infinity).cuptiLibraries.filter((path) => path.startsWith("/"));
    for (const path of cuptis) copy(path, `cuda/lib64/${path.split("/").at(-1)}`);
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
