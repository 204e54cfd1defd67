import { readFileSync } from "node:fs";
import { isAbsolute } from "node:path";
import { packagePath } from "../install.js";

export interface ContainerLaunch {
  image: string;
  command: readonly Buffer[];
  runDirectory: string;
  hasGpus: boolean;
  /** What the hooks have set for the job. The files that they name must be there inside. */
  hookVariables: Record<string, string | null>;
}

/** The command that runs the job's own inside the image, with its folder, channel and hooks at the same paths. */
export function commandInImage({ image, command, runDirectory, hasGpus, hookVariables }: ContainerLaunch): Buffer[] {
  const cuptiLibraries = Object.entries(hookVariables)
    .flatMap(([name, paths]) => (name.startsWith("FAIRWARP_CUPTI") && paths ? paths.split(":") : []))
    .filter(isAbsolute);
  const readOnly = new Set([packagePath("build-hooks"), ...cuptiLibraries]);
  const mounts = ["rw", runDirectory, ...[...readOnly].flatMap((path) => ["ro", path])];
  // As text, since the owner may not be allowed to read the daemon's copy.
  const script = readFileSync(packagePath("bin/in-container.sh"), "utf8");
  const words = ["/bin/sh", "-c", script, "fairwarp", image, hasGpus ? "gpus" : "no-gpus", ...mounts, "--"];
  return [...words.map((word) => Buffer.from(word)), ...command];
}
