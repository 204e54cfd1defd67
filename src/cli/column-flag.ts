import { Option } from "commander";

/** `--column OURS=THEIRS`, which may be repeated. */
export function columnOption(example: string): Option {
  return new Option(
    "--column <ours=theirs>",
    `a file's own name for a column, such as ${example}; repeat it for more`,
  ).argParser((pair: string, earlier: string[] = []) => [...earlier, pair]);
}
