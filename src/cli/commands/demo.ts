import { once } from "node:events";
import type { Command } from "commander";
import type { Services } from "../../daemon/services.js";
import type { TeamShare } from "../../demo/real-mix.js";
import { INTERRUPTED } from "../../host/interruption.js";
import { sumOf } from "../../model/statistics.js";
import { plural } from "../../model/text.js";
import { formatPercent } from "../../model/units.js";
import { type Column, formatTable } from "../../report/table.js";
import { durationFlag, integerFlag } from "../flags.js";
import { printResult } from "../output.js";

const MEASURED_SECONDS = 8;

interface Options {
  simulated?: boolean;
  keep?: boolean;
  duration?: number;
  port: number;
  json?: boolean;
}

interface Shares {
  none: TeamShare[];
  fea: TeamShare[];
}

export function define(command: Command): void {
  command
    .description("Run real programs, first uncontrolled and then under FEA, on a temporary daemon of their own.")
    .option("--simulated", "run a made-up lab on a simulated machine with two GPUs instead, until Ctrl-C")
    .option("--keep", "carry on afterwards, until Ctrl-C, to watch the monitor")
    .option(
      "--duration <duration>",
      `how long each policy is measured (default: ${MEASURED_SECONDS}s), or the simulated lab runs`,
      durationFlag(1),
    )
    .option("--port <n>", "the monitor's port (default: a free one)", integerFlag(0, 65_535), 0)
    .option("--json", "print the shares, or with --simulated the monitor's address, as JSON")
    .action((options: Options) => (options.simulated ? runSimulated(options) : runReal(options)));
}

async function runSimulated(options: Options): Promise<void> {
  const { pass, withScratchDaemon } = await import("../../demo/scratch-daemon.js");
  const { openSimulatedMachine, runSimulatedLab, SIMULATED_FLAGS } = await import("../../demo/simulated-lab.js");
  await withScratchDaemon({ ...SIMULATED_FLAGS, port: options.port }, openSimulatedMachine, async (services) => {
    const [{ url }, { home }] = [services.machine, services];
    const lines = [
      `A simulated machine with ${machineOf(services)} runs a made-up lab. No real program is started.`,
      `Monitor:  ${url}`,
      `Commands: FAIRWARP_HOME=${home.path} fairwarp ps`,
      "Ctrl-C ends it.",
    ];
    // On one line, as from `serve`, so that a script can read it while the demo runs.
    console.log(options.json ? JSON.stringify({ simulated: true, url, home: home.path }) : lines.join("\n"));
    if (options.duration !== undefined) void pass(services, options.duration).then(() => services.stopping.abort());
    await runSimulatedLab(services);
  });
}

async function runReal(options: Options): Promise<void> {
  const { withScratchDaemon } = await import("../../demo/scratch-daemon.js");
  const { RealMix } = await import("../../demo/real-mix.js");
  const say = (line: string): void => void (options.json ? process.stderr : process.stdout).write(`${line}\n`);
  // With one GPU to choose from, the GPU jobs compete.
  process.env.CUDA_VISIBLE_DEVICES = process.env.CUDA_VISIBLE_DEVICES?.split(",")[0] ?? "0";

  await withScratchDaemon({ port: options.port, policy: "none", maxRunning: 20 }, undefined, async (services) => {
    const [{ url }, { facts }] = [services.machine, services.executor];
    say(`Sharing ${machineOf(services)}. CPU shares are enforced through ${facts.mechanism}.`);
    say(`Monitor: ${url}`);
    const mix = new RealMix(services);
    const seconds = Math.max(1, options.duration ?? MEASURED_SECONDS);
    say("Running the programs with no control…");
    const none = await mix.sharesUnder("none", seconds);
    if (none) say("Running them under FEA…");
    const fea = none && (await mix.sharesUnder("fea", seconds));
    if (!fea) {
      process.exitCode = INTERRUPTED;
      return;
    }

    const machine = { url, cores: facts.cores, cpuControl: facts.mechanism };
    printResult(options, { ...machine, shares: { none, fea } }, ({ shares }) => `\n${describe(shares)}\n`);
    if (!options.keep)
      return say("Done. To watch the monitor for longer, run `fairwarp demo --keep` or `--simulated`.");
    say(`The programs run on at ${url} until Ctrl-C.`);
    await once(services.stopping.signal, "abort");
  });
}

function machineOf({ executor: { facts } }: Services): string {
  const gpus = facts.gpus.length > 0 ? plural(facts.gpus.length, "GPU") : "no GPU (CPU only)";
  return `${plural(facts.cores, "core")} and ${gpus}`;
}

function describe(shares: Shares): string {
  const withTotal = (teams: TeamShare[]): TeamShare[] => [
    ...teams,
    { user: "all", runs: "", cpu: sumOf(teams, ({ cpu }) => cpu), gpu: sumOf(teams, ({ gpu }) => gpu) },
  ];
  const [none, fea] = [withTotal(shares.none), withTotal(shares.fea)];
  const resources = fea.some(({ gpu }) => gpu > 0) ? (["cpu", "gpu"] as const) : (["cpu"] as const);
  const columns: Column<number>[] = [
    { title: "USER", value: (row) => none[row]!.user },
    { title: "RUNS", value: (row) => none[row]!.runs, align: "left" },
    ...resources.flatMap((resource): Column<number>[] => [
      { title: `${resource.toUpperCase()}, NO CONTROL`, value: (row) => formatPercent(none[row]![resource]) },
      { title: `${resource.toUpperCase()}, FEA`, value: (row) => formatPercent(fea[row]![resource]) },
    ]),
  ];
  const moral =
    "FEA gives users equal shares, however many jobs or threads they start, and passes on what one cannot use.";
  return `${formatTable(columns, [...none.keys()])}\n\n${moral}`;
}
