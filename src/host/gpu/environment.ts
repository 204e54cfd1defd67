import { existsSync } from "node:fs";
import { basename, join } from "node:path";
import type { HookRequest, VariableReader } from "../hooks.js";
import { packagePath, REBUILD } from "../install.js";

const HOOK_NAME = "libfairwarp-cuda.so";
const HOOK_PATH = packagePath(`build-hooks/lib/${HOOK_NAME}`);
const INJECTION = "CUDA_INJECTION64_PATH";

/** The CUDA hook as this machine can offer it. */
export interface CudaHook {
  built: boolean;
  /** Where the hook looks for CUPTI when the job has not loaded one, in order. */
  cuptiLibraries: string[];
}

export const HOOK_NOT_BUILT: string =
  "The CUDA hook has not been built, so GPU time is neither metered nor shared. " +
  `Install CMake and the CUDA toolkit with CUPTI, then ${REBUILD}`;

/** A CUPTI newer than the driver will not start, so those are left out. */
export function findCudaHook(driverCudaMajor: number): CudaHook {
  const roots = [process.env.CUDA_HOME, process.env.CUDA_PATH, "/usr/local/cuda", "/opt/cuda"];
  const folders = roots.flatMap((root) => (root ? [join(root, "lib64"), join(root, "extras/CUPTI/lib64")] : []));
  const names = [13, 12].filter((major) => major <= driverCudaMajor).map((major) => `libcupti.so.${major}`);
  const installed = names.flatMap((name) => folders.map((folder) => join(folder, name))).filter(existsSync);
  return { built: existsSync(HOOK_PATH), cuptiLibraries: [...names, ...new Set(installed)] };
}

function isOurs(injection: string): boolean {
  return basename(injection) === HOOK_NAME;
}

export function cudaEnvironment(
  request: HookRequest,
  hook: CudaHook,
  variable: VariableReader,
): Record<string, string> {
  const environment: Record<string, string> = { CUDA_VISIBLE_DEVICES: request.gpuUuids.join(",") };
  // By default JAX takes three quarters of the card as it starts.
  if (request.gpuMemoryBytes !== null && variable("XLA_PYTHON_CLIENT_PREALLOCATE") === undefined) {
    environment.XLA_PYTHON_CLIENT_PREALLOCATE = "false";
  }
  // The driver injects one library. Another tool's is left alone; ours is inherited by a job submitted from a job.
  const injected = variable(INJECTION);
  if (injected && !isOurs(injected)) return environment;
  if (request.profiling || !hook.built) return injected ? { ...environment, [INJECTION]: "" } : environment;
  const cupti = variable("FAIRWARP_CUPTI") || process.env.FAIRWARP_CUPTI || hook.cuptiLibraries.join(":");
  return { ...environment, [INJECTION]: HOOK_PATH, FAIRWARP_CUPTI: cupti };
}
