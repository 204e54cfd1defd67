import { existsSync } from "node:fs";
import { RefusedError } from "../model/errors.js";
import type { VariableReader } from "./hooks.js";
import { packagePath, REBUILD } from "./install.js";

const DEFAULT_DATA_FOLDERS = "/usr/local/share:/usr/share";

/** The frame hook as this machine can offer it. */
export interface FramesHook {
  library: string;
  /** Vulkan's loader looks for layers under each folder of XDG_DATA_DIRS. */
  dataFolder: string;
  /** Why `--frames` cannot be used at all, with the remedy. */
  problem: string | null;
  vulkanProblem: string | null;
}

export function findFramesHook(buildFolder: string = packagePath("build-hooks")): FramesHook {
  const library = `${buildFolder}/lib/libfairwarp-frames.so`;
  const dataFolder = `${buildFolder}/share`;
  const vulkanProblem = existsSync(`${dataFolder}/vulkan/implicit_layer.d/fairwarp-frames.json`)
    ? null
    : `Vulkan programs are neither counted nor paced. Install the Vulkan headers (libvulkan-dev), then ${REBUILD}`;
  return { library, dataFolder, problem: problemWith(library), vulkanProblem };
}

function problemWith(library: string): string | null {
  if (!existsSync(library)) return `The frame hook has not been built. Install CMake, then ${REBUILD}`;
  if (/[ :]/.test(library)) return `A path with a space or colon cannot be preloaded. Move Fairwarp: ${library}`;
  return null;
}

/** A job submitted from another job has our entry already. */
function withFirst(entry: string, list: string): string {
  return [entry, ...list.split(":").filter((other) => other !== "" && other !== entry)].join(":");
}

export function framesEnvironment(
  variable: VariableReader,
  hook: FramesHook = findFramesHook(),
): Record<string, string> {
  if (hook.problem) throw new RefusedError(`--frames cannot be used on this machine. ${hook.problem}`);
  return {
    LD_PRELOAD: withFirst(hook.library, variable("LD_PRELOAD") ?? ""),
    XDG_DATA_DIRS: withFirst(hook.dataFolder, variable("XDG_DATA_DIRS") || DEFAULT_DATA_FOLDERS),
  };
}
