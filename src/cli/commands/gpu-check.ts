import { resolve } from "node:path";
import type { Command } from "commander";
import { checkGpuHost } from "../../check/check.js";
import { PACK_FOLDER, packCheck } from "../../check/pack.js";
import type { CheckReport, Result } from "../../check/report.js";
import { readSavedReport } from "../../check/saved-report.js";
import { STEP_NAMES, type StepName } from "../../check/steps.js";
import { ENDING_SIGNALS, INTERRUPTED } from "../../host/interruption.js";
import { printable } from "../../model/text.js";
import { formatDuration, formatSize, MINUTE_SECONDS } from "../../model/units.js";
import { checkWritable } from "../../report/files.js";
import { formatTable } from "../../report/table.js";
import { choicesFlag, durationFlag, integerFlag, numberFlag } from "../flags.js";
import { printResult, printWarning } from "../output.js";

interface Options {
  gpu?: number;
  python: string;
  steps?: StepName[];
  window: number;
  timeLimit?: number;
  output: string;
  json?: boolean;
}

export function define(command: Command): void {
  command
    .description("Check that metering, sharing and memory caps work on this host's GPU. It exits with 1 if any fails.")
    .option("--gpu <index>", "the GPU to check (default: the first)", integerFlag(0))
    .option("--python <program>", "the Python that has PyTorch, JAX, Triton or CuPy", "python3")
    .option("--steps <names>", `only some of: ${STEP_NAMES.join(", ")}`, choicesFlag(STEP_NAMES))
    .option("--window <seconds>", "how long each rate is measured for", numberFlag(1, 600), 4)
    .option("--time-limit <duration>", "for the whole check (default: 8m)", durationFlag(MINUTE_SECONDS))
    .option("-o, --output <file>", "the archive of results and traces", "gpu-check-results.tar.gz")
    .option("--json", "print the results as JSON")
    .action(check);

  command
    .command("pack")
    .description("Pack the check for a host with no Node and no network.")
    .option("-o, --output <file>", "the archive to write", `${PACK_FOLDER}.tar.gz`)
    .option("--json", "print its path and size as JSON")
    .action((options: Pick<Options, "output" | "json">) => {
      checkWritable(options.output);
      const pack = packCheck(options.output);
      for (const warning of pack.warnings) printWarning(warning);
      printResult(options, pack, ({ path, bytes }) => {
        return `Wrote ${path} (${formatSize(bytes)}). On the GPU host, unpack it and run ${PACK_FOLDER}/run`;
      });
    });

  command
    .command("show <file>")
    .description("Print the results of an earlier check, from its archive or its results.json.")
    .option("--json", "print the results as JSON, in the current format")
    .action((file: string, options: Pick<Options, "json">) => {
      const report = readSavedReport(file);
      printResult(options, report, () => describe(report, file));
    });
}

async function check(options: Options): Promise<void> {
  checkWritable(options.output);
  const interruption = new AbortController();
  for (const signal of ENDING_SIGNALS) process.on(signal, () => interruption.abort());
  const report = await checkGpuHost({
    gpu: options.gpu,
    // Jobs start in a folder of their own.
    python: options.python.includes("/") ? resolve(options.python) : options.python,
    steps: options.steps ?? STEP_NAMES,
    windowSeconds: options.window,
    limitSeconds: options.timeLimit ?? 8 * MINUTE_SECONDS,
    output: options.output,
    signal: interruption.signal,
    onResult: ({ step, name, verdict, detail }) => {
      if (!interruption.signal.aborted) console.error(printable(`${step}, ${name}: ${verdict}. ${detail}`));
    },
  });
  printResult(options, report, () => describe(report, options.output));
  if (!report.ok) process.exitCode = interruption.signal.aborted ? INTERRUPTED : 1;
}

function describe({ gpu, simulated, results, seconds }: CheckReport, archive: string): string {
  const table = formatTable<Result>(
    [
      { title: "STEP", value: ({ step }) => step },
      { title: "TRIAL", value: ({ name }) => name, align: "left" },
      { title: "RESULT", value: ({ verdict }) => verdict },
      { title: "DETAIL", value: ({ detail }) => detail, align: "left" },
    ],
    results,
  );
  const counts = (["passed", "failed", "skipped"] as const).map(
    (wanted) => `${results.filter(({ verdict }) => verdict === wanted).length} ${wanted}`,
  );
  const label = simulated ? "\nSIMULATED: the driver was a stand-in, so these figures say nothing about hardware." : "";
  return `\n${table}\n\n${printable(gpu)}: ${counts.join(", ")}, in ${formatDuration(seconds)}. Results and traces: ${archive}${label}`;
}
