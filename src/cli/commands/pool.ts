import type { Command } from "commander";
import { Home, SYSTEM_HOME } from "../../host/home.js";
import { formatTable } from "../../report/table.js";
import { DEFAULT_FIRST_PORT, type InstalledKit, installKit, type Kit, makeKits } from "../../upkeep/pool-kits.js";
import { integerFlag } from "../flags.js";
import { printResult } from "../output.js";

function describeKits(kits: readonly Kit[], poolFolder: string): string {
  const table = formatTable<Kit>(
    [
      { title: "MACHINE", value: (kit) => kit.name, align: "left" },
      { title: "RUNS", value: (kit) => (kit.runsEtcd ? "fairwarp, etcd" : "fairwarp"), align: "left" },
      { title: "PORTS", value: (kit) => kit.ports.join(", "), align: "left" },
      { title: "KIT", value: (kit) => kit.folder, align: "left" },
    ],
    kits,
  );
  return (
    `${table}\n\nCopy each kit to its machine, and there run \`fairwarp pool join KIT\` as root.\n` +
    `Keep ${poolFolder} private. It is needed again only to add machines.`
  );
}

function describeNextSteps({ node, folder, runsEtcd }: InstalledKit, home: Home): string {
  const [startEtcd, restartDaemon] =
    home.path === SYSTEM_HOME
      ? ["systemctl enable --now fairwarp-etcd", "systemctl restart fairwarp"]
      : [`(cd ${folder} && etcd --config-file etcd.yaml)`, "fairwarp stop; fairwarp serve"];
  return [
    `${home.config} now makes this machine ${node} of the pool.`,
    ...(runsEtcd ? [`It runs a member of etcd. Start that now:  ${startEtcd}`] : []),
    `Once most members of etcd are up:  ${restartDaemon}`,
  ].join("\n");
}

export function define(command: Command): void {
  command
    .command("init")
    .description("make the certificates and configuration for some machines, or add machines to a pool made earlier")
    .argument("<folder>", "a new folder, which gets a kit for each machine")
    .argument("<machines...>", "host names, or NAME=ADDRESS; the first three run etcd, or of fewer, the first")
    .option(
      "--port <n>",
      `the first of the three ports to use (default: ${DEFAULT_FIRST_PORT})`,
      integerFlag(1, 65_533),
    )
    .option("--json", "print the kits as JSON")
    .action((folder: string, machines: string[], options: { port?: number; json?: boolean }) => {
      printResult(options, makeKits(folder, machines, options.port), (kits) => describeKits(kits, folder));
    });

  command
    .command("join")
    .description("put a kit into this machine's home and configuration")
    .argument("<kit>", "this machine's folder from `fairwarp pool init`")
    .option("--json", "print what was installed as JSON")
    .action((kit: string, options: { json?: boolean }) => {
      // The system's daemon may never have run yet, and then nothing marks its home as the one to use.
      const home = Home.fromEnvironment() ?? (process.getuid!() === 0 ? new Home(SYSTEM_HOME) : Home.find());
      printResult(options, installKit(kit, home), (installed) => describeNextSteps(installed, home));
    });
}
