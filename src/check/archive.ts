import { spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { RefusedError } from "../model/errors.js";

const RESULTS_FOLDER = "gpu-check-results";

/** Writes `folder` as a gzipped tar file that unpacks into a folder called `name`. */
export function writeArchive(folder: string, name: string, output: string): void {
  const owner = ["--owner=0", "--group=0", "--numeric-owner"];
  const rename = `--transform=s,^[^/]*,${name},`;
  const words = ["-czhf", resolve(output), "--force-local", ...owner, rename, "-C", dirname(folder), basename(folder)];
  const { status, stderr, error } = spawnSync("tar", words, { encoding: "utf8" });
  if (status !== 0) throw new RefusedError(`tar could not write ${output}: ${error?.message ?? stderr.trim()}`);
}

export function archiveResults(report: object, folder: string, output: string): void {
  writeFileSync(join(folder, "results.json"), `${JSON.stringify(report, null, 2)}\n`);
  const { stdout } = spawnSync("nvidia-smi", ["-q"], { encoding: "utf8", timeout: 5000 });
  if (stdout) writeFileSync(join(folder, "nvidia-smi.txt"), stdout);
  writeArchive(folder, RESULTS_FOLDER, output);
}

/** The text of results.json, or null if the file is not an archive of results. */
export function resultsIn(archive: string): string | null {
  const words = ["-xOf", resolve(archive), "--force-local", `${RESULTS_FOLDER}/results.json`];
  const { status, stdout } = spawnSync("tar", words, { encoding: "utf8" });
  return status === 0 ? stdout : null;
}
