// The check's jobs, whose sources are in native/tools. Each takes a mode and numbers, and prints lines of JSON:
//
//   hello                    {version}, if it can use the GPU at all, and for a renderer the {passes} of a 4 ms frame
//   work SECONDS             {units, atSeconds} as it goes, and last {launches} if it knows them
//   graph SECONDS            the same through CUDA graphs, which it captures again and again (not JAX)
//   memory UNDER OVER        {allocator, answers}: "granted", "refused" or an error, for UNDER, OVER and UNDER bytes
//   profile                  {profiledKernels} from torch.profiler (PyTorch)
//   tune TIMES               {chosen, milliseconds}: the autotuner's tile, and its time for each (Triton)
//   threads SECONDS          as work, and {stalledSeconds} of a thread that launches nothing (driver)
//   soak SECONDS             as work, with as many graph launches as it can make (driver)
//   hoard SECONDS BYTES      holds memory (driver)
//   keep SECONDS BYTES       fills memory, prints {units, atSeconds}, idles until SIGUSR1, and prints {intact} (driver, PyTorch)
//
// After SECONDS the driver job also takes a kernel's length, the kernels in a unit and a pause between units. A renderer
// takes the passes in a frame.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { packagePath, REBUILD } from "../host/install.js";
import { RefusedError } from "../model/errors.js";

export interface CheckProgram {
  name: string;
  command: string[];
}

export const DRIVER_JOB: CheckProgram = {
  name: "driver API",
  command: [packagePath("build-hooks/bin/fairwarp-gpu-probe")],
};

export const RENDERERS: CheckProgram[] = [
  { name: "EGL", command: [packagePath("build-hooks/bin/fairwarp-egl-job")] },
  { name: "Vulkan", command: [packagePath("build-hooks/bin/fairwarp-vulkan-job")] },
];

export function pythonJob(python: string, script: string, name: string): CheckProgram {
  return { name, command: [python, "-B", packagePath(`native/tools/${script}_job.py`)] };
}

/** Those that this machine can run. */
export interface Programs {
  runtime?: CheckProgram;
  torch?: CheckProgram;
  jax?: CheckProgram;
}

/** How to get one of the optional programs, in commands that are run as jobs. */
export interface OptionalProgram extends CheckProgram {
  key: keyof Programs;
  build?: string[];
}

/** Where `gpu-check pack` puts the CUDA C++ job, since the other host may have no compiler. */
export const PACKED_RUNTIME_JOB: string = "build-hooks/bin/fairwarp-runtime-job";

export function requireDriverJob(): void {
  if (existsSync(DRIVER_JOB.command[0]!)) return;
  throw new RefusedError(
    "The CUDA hook and the check's jobs have not been built. " +
      `Install CMake and the CUDA toolkit with CUPTI, then ${REBUILD}`,
  );
}

export function compileRuntimeJob(output: string, architectures: "native" | "all-major"): string[] {
  const roots = [process.env.CUDA_HOME, process.env.CUDA_PATH, "/usr/local/cuda", "/opt/cuda"];
  const nvcc = roots.flatMap((root) => (root ? [join(root, "bin/nvcc")] : [])).find(existsSync) ?? "nvcc";
  return [nvcc, "-O2", `-arch=${architectures}`, packagePath("native/tools/runtime_job.cu"), "-o", output];
}

export function candidates(python: string, scratchFolder: string): OptionalProgram[] {
  const packed = packagePath(PACKED_RUNTIME_JOB);
  const built = join(scratchFolder, "runtime-job");
  const runtime = existsSync(packed)
    ? { command: [packed] }
    : { command: [built], build: compileRuntimeJob(built, "native") };
  return [
    { key: "runtime", name: "CUDA C++", ...runtime },
    { key: "torch", ...pythonJob(python, "torch", "PyTorch") },
    { key: "jax", ...pythonJob(python, "jax", "JAX") },
  ];
}
