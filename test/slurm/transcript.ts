// A transcript is a list of shell lines, each after "$ ", with what Slurm printed for it and any exit status but 0.
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

export const TRANSCRIPT = fileURLToPath(new URL("../fixtures/slurm/transcript.txt", import.meta.url));

const HELPERS = `reaches() { until [ "$(squeue -h -t all -j $1 -o %t)" = $2 ]; do sleep 0.1; done; }
has_step() { until squeue -h -s -o %i | grep -qx $1; do sleep 0.1; done; }`;

export function readTranscript() {
  return readFileSync(TRANSCRIPT, "utf8")
    .split(/^\$ /m)
    .slice(1)
    .map((entry) => ({ line: entry.slice(0, entry.indexOf("\n")), answer: entry.slice(entry.indexOf("\n") + 1) }));
}

/** Blanks out times and the working folder, and drops the line in which Fairwarp explains a refusal. */
function comparable(output: string, folder: string) {
  return output
    .replaceAll(folder, "/WORK")
    .replace(/^fairwarp: .*\n/gm, "")
    .replace(/^slurmstepd-node1:/gm, "slurmstepd:")
    .replace(/\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d/g, "YYYY-MM-DDTHH:MM:SS")
    .replace(/^\w{3} \w{3} \d\d \d\d:\d\d:\d\d \d{4}$/gm, "DATE")
    .replace(/(?<= )0:[0-5]\d(?= +(1|UNLIMITED|5:00|1-02:00:00|node1)\b)/g, "0:00")
    .replace(/RunTime=00:00:\d\d/g, "RunTime=00:00:00");
}

export function answerTo(line: string, cwd: string, env: NodeJS.ProcessEnv): Promise<string> {
  return new Promise((resolve) => {
    const script = `${HELPERS}\nexec 2>&1 </dev/null\n${line}`;
    execFile("bash", ["-c", script], { cwd, env, timeout: 60_000 }, (error, output) =>
      resolve(comparable(output, cwd) + (error ? `[exit ${error.code ?? error.signal}]\n` : "")),
    );
  });
}
