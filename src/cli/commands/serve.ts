import { type Command, Option } from "commander";
import { Home, SYSTEM_HOME } from "../../host/home.js";
import { ENDING_SIGNALS } from "../../host/interruption.js";
import { plural } from "../../model/text.js";
import { integerFlag, listFlag, numberFlag, orNone } from "../flags.js";

export function define(command: Command): void {
  command
    .description(
      "Run the daemon in the foreground. Every flag but --config and --json is also a key of its configuration.",
    )
    .option("--port <n>", "the monitor's port; 0 picks a free one (default: 7470)", integerFlag(0, 65_535))
    .option("--listen <address>", "the monitor's address (default: 127.0.0.1)")
    .option("--viewers <who>", "who may view the monitor, anyone or token; needed beyond loopback")
    .option("--public-url <url>", "the monitor's address as browsers see it, by another name or through a proxy")
    .option("--tls-cert <file>", "serve the monitor over HTTPS with this PEM certificate chain")
    .option("--tls-key <file>", "the certificate's private key")
    .option("--policy <name>", "fea (default), drf, vgasa-sa, vgasa-fsa, vgasa-esa, none, or a module's path")
    .option("--beta <b>", "fairness: 1 is proportional, and larger approaches max-min (default: 2)", numberFlag(0))
    .option("--efficiency <e>", "how much total use counts beside fairness (default: 0)", numberFlag(0))
    .addOption(
      new Option("--cpu-control <how>", "how CPU shares are enforced (default: auto)").choices([
        "auto",
        "cgroup",
        "signals",
      ]),
    )
    .option("--gpu-names <how>", "name jobs' GPUs in CUDA_VISIBLE_DEVICES by uuid (default) or index")
    .option("--max-running <n>", "jobs that run at once (default: 4 for each core)", integerFlag(1))
    .option("--memory <size>", "memory that --mem is admitted against (default: the machine's)")
    .option("--multi-user", "as root: serve every user, and run each job as its owner")
    .option("--admins <names>", "administrators besides root: users and @groups", listFlag)
    .option("--govern <names>", "share out all that these users and @groups run outside jobs too", listFlag)
    .option("--node <name>", "this machine's name (default: its host name)")
    .option("--half-life <duration>", "how fast past use is forgotten in the queue's order (default: 7d)")
    .option(
      "--preemption-k <n>",
      "choices of victims weighed on each machine, or unlimited",
      (text) => orNone(integerFlag(1))(text) ?? "unlimited",
    )
    .option(
      "--preemption-objectives <list>",
      "an order such as preemptions,wait, or weights such as preemptions=2,wait=1",
    )
    .option("--log-limit <size>", "output kept for each job (default: 64M)")
    .option("--keep-logs <duration>", "how long an ended job's log is kept (default: 30d)")
    .option("--keep-jobs <duration>", "how long ended jobs and usage are kept (default: 400d)")
    .option("--config <file>", "a YAML file of settings (default: config.yaml in the home, if there is one)")
    .option("--json", 'print {"url", "socket", "pid"} on one line when ready')
    .optionsGroup("Rules and upkeep:")
    .option("--default-time <duration>", "the time limit of a job that gives none")
    .option("--max-time <duration>", "the longest time limit that a user may ask for")
    .option("--default-mem <size>", "the memory limit of a job that gives none")
    .option("--idle-after <duration>", "call a job idle when it has done no work for this long, and tell its owner")
    .option("--idle-action <action>", "and then: warn (default), swap or end")
    .option("--gpu-swap", "move an idle or suspended job's GPU memory to the host when another job needs the room")
    .option("--user-log-limit <size>", "output kept for each user (default: the total)")
    .option("--total-log-limit <size>", "output kept in all (default: half of the home's disk)")
    .option("--prolog <command>", "a shell line to run before each run of a job, which waits while it fails")
    .option("--epilog <command>", "a shell line to run after each run")
    .option("--notify-command <command>", "a shell line that tells a job's owner of an event")
    .option("--hook-timeout <duration>", "how long each of those three may take (default: 1m)")
    .optionsGroup("Several machines:")
    .option("--etcd <urls>", "join the pool in this etcd: one address, or several with commas", listFlag)
    .option("--etcd-prefix <prefix>", "where the pool lies in etcd (default: /fairwarp/)")
    .option("--etcd-ca <file>", "the authority that signed etcd's certificates")
    .option("--etcd-cert <file>", "this daemon's client certificate")
    .option("--etcd-key <file>", "its key")
    .option("--etcd-user <name>", "log in to etcd as this user")
    .option("--etcd-password-file <file>", "with the password in this file")
    .option("--pool-key <file>", "a secret that all the pool's daemons have (default: one kept in etcd)")
    .option("--group <n>", "join this group, counted from 0 (default: the first with room)", integerFlag(0))
    .option("--group-size <n>", "machines in a group, where --group is not given (default: 16)", integerFlag(1))
    .option("--peer-address <address>", "where other daemons reach this one (default: the one that reaches etcd)")
    .option("--peer-port <n>", "and on which port (default: a free one)", integerFlag(0, 65_535))
    .option("--lost-after <duration>", "how long a machine without a lease keeps its jobs (default: 10s)")
    .option("--rebalance <mode>", "off (default), advise, or move restartable jobs off stressed machines")
    .option("--rebalance-policy <name>", "what judges a machine's load: heuristic (default), or rl, which learns")
    .option("--rebalance-every <duration>", "how often (default: 1m)")
    .action(serve);
}

async function serve({
  json,
  config: configPath,
  ...flags
}: {
  json?: boolean;
  config?: string;
  multiUser?: boolean;
}): Promise<void> {
  const [{ loadConfig }, { reloadOnSignal, startDaemon }] = await Promise.all([
    import("../../daemon/config.js"),
    import("../../daemon/daemon.js"),
  ]);
  const homeFor = (multiUser: boolean | undefined): Home =>
    Home.fromEnvironment() ?? (multiUser ? new Home(SYSTEM_HOME) : Home.personal());
  const file = { path: configPath ?? homeFor(flags.multiUser).config, required: configPath !== undefined };
  const config = await loadConfig(flags, file);
  const home = homeFor(config.multiUser);

  const { services, stopped } = await startDaemon(config, home, { readConfig: () => loadConfig(flags, file) });
  for (const signal of ENDING_SIGNALS) {
    process.on(signal, () => (signal === "SIGHUP" ? reloadOnSignal(services) : services.stopping.abort()));
  }
  const [{ url }, { facts, policy }] = [services.machine, services.executor];
  const gpus = facts.gpus.length > 0 ? plural(facts.gpus.length, "GPU") : "no GPU (CPU only)";
  const summary = `Fairwarp shares ${plural(facts.cores, "core")} through ${facts.mechanism} and ${gpus} under ${policy.name}.`;
  console.log(
    json
      ? JSON.stringify({ url, socket: home.socket, pid: process.pid })
      : `${summary}\nMonitor: ${url}\nHome:    ${home.path}`,
  );
  await stopped;
  // A custom policy may hold timers of its own.
  process.exit();
}
