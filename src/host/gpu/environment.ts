import { existsSync } from "node:fs";
import { basename, join } from "node:path";
import type { GpuDevice } from "../../model/gpu.js";
import type { HookRequest, VariableReader } from "../hooks.js";
import { packagePath, REBUILD } from "../install.js";

const HOOK_NAME = "libfairwarp-cuda.so";
const HOOK_PATH = packagePath(`build-hooks/lib/${HOOK_NAME}`);
const INJECTION = "CUDA_INJECTION64_PATH";

/** The CUDA hook as this machine can offer it. */
export interface CudaHook {
  built: boolean;
  /** Where the hook looks for CUPTI when the job has none of its own, in order. */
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

/** Indexes are nvidia-smi's, which CUDA's own follow only in the order of the bus. */
function visibleDevices({ gpuNames }: HookRequest, given: readonly GpuDevice[]): Record<string, string> {
  return gpuNames === "index"
    ? { CUDA_VISIBLE_DEVICES: given.map(({ index }) => index).join(","), CUDA_DEVICE_ORDER: "PCI_BUS_ID" }
    : { CUDA_VISIBLE_DEVICES: given.map(({ uuid }) => uuid).join(",") };
}

/**
 * JAX takes a capped job's cap for the size of the card. By default it takes three quarters of that as it starts, and
 * never uses more. The fraction has two names, and JAX refuses to start when both are set.
 */
function jaxUnderCap(variable: VariableReader): Record<string, string> {
  const preallocate = variable("XLA_PYTHON_CLIENT_PREALLOCATE");
  const hasFraction = variable("XLA_PYTHON_CLIENT_MEM_FRACTION") || variable("XLA_CLIENT_MEM_FRACTION");
  // The whole cap taken at once would leave nothing for what cuBLAS and NCCL allocate for themselves.
  const growsOnDemand = ["false", "False", "0"].includes(preallocate ?? "false");
  return {
    ...(preallocate === undefined ? { XLA_PYTHON_CLIENT_PREALLOCATE: "false" } : {}),
    ...(growsOnDemand && !hasFraction ? { XLA_PYTHON_CLIENT_MEM_FRACTION: "1.0" } : {}),
  };
}

/** `given` are the request's GPUs, in its order. */
export function cudaEnvironment(
  request: HookRequest,
  given: readonly GpuDevice[],
  hook: CudaHook,
  variable: VariableReader,
): Record<string, string> {
  const environment = {
    ...visibleDevices(request, given),
    ...(request.gpuMemoryBytes === null ? {} : jaxUnderCap(variable)),
  };
  // The driver injects one library. Another tool's is left alone; ours is inherited by a job submitted from a job.
  const injected = variable(INJECTION);
  if (injected && !isOurs(injected)) return environment;
  if (request.profiling || !hook.built) return injected ? { ...environment, [INJECTION]: "" } : environment;
  const cupti = variable("FAIRWARP_CUPTI") || process.env.FAIRWARP_CUPTI;
  return {
    ...environment,
    [INJECTION]: HOOK_PATH,
    FAIRWARP_CUPTI_TOOLKITS: hook.cuptiLibraries.join(":"),
    ...(cupti ? { FAIRWARP_CUPTI: cupti } : {}),
  };
}
