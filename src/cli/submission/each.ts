import { basename } from "node:path";
import { readText, sourceNameOf } from "../../input/text.js";
import { InputError } from "../../model/errors.js";
import { type JobRequest, MAX_JOBS_PER_REQUEST, MAX_REQUEST_BYTES } from "../../model/job.js";
import { plural } from "../../model/text.js";
import { formatSize } from "../../model/units.js";
import type { JobOptions } from "./job-flags.js";
import { asBytes, buildRequest, withWords } from "./request.js";

/** Linux passes no longer argument to the shell. */
const MAX_LINE_BYTES = 128 * 1024 - 1;

/** The commands of a text, one to a line. As in a script, `#` starts a comment and a backslash carries a line on. */
export function shellLinesOf(text: string, sourceName: string): string[] {
  const commands: string[] = [];
  let carried = "";
  let number = 0;
  for (const [line] of `${text}\n`.matchAll(/(?<=^|\n|\r(?!\n))[^\r\n]*/g)) {
    const place = `${sourceName}, line ${++number}`;
    if (line.includes("\0"))
      throw new InputError(`${place} holds a NUL character. Give a list of commands in plain text.`);
    if (carried === "" && /^\s*(#|$)/.test(line)) continue;
    const command = carried + line;
    if (Buffer.byteLength(command) > MAX_LINE_BYTES) {
      throw new InputError(
        `${place} is over ${formatSize(MAX_LINE_BYTES + 1)}, the limit for a command. Put it in a script.`,
      );
    }
    carried = line.endsWith("\\") && /(?<!\\)(\\\\)*\\$/.test(line) ? command.slice(0, -1) : "";
    if (carried === "" && commands.push(command.trimStart()) > MAX_JOBS_PER_REQUEST) {
      throw new InputError(
        `${sourceName} has more than the limit of ${plural(MAX_JOBS_PER_REQUEST, "command")}. Submit it in parts: ` +
          `split -l ${MAX_JOBS_PER_REQUEST} --filter 'fairwarp submit --each -' FILE`,
      );
    }
  }
  if (commands.length === 0) throw new InputError(`${sourceName} has no commands. Write one on each line.`);
  return commands;
}

/** The line's first program, past any variables that it sets. */
function programOf(line: string): string {
  const word = line.split(/[\s;&|()<>]+/).find((each) => each !== "" && !/^\w+=/.test(each));
  return basename(word ?? "").slice(0, 200) || "sh";
}

/** One job for each shell line of a file. */
export function readEach(path: string, flags: JobOptions): JobRequest[] {
  const lines = shellLinesOf(readText(path, { maxBytes: MAX_REQUEST_BYTES }), sourceNameOf(path));
  const common = buildRequest({ words: [] }, flags);
  return lines.map((line) => ({
    ...withWords(common, ["/bin/sh", "-c", asBytes(line)]),
    name: flags.name ?? programOf(line),
  }));
}
