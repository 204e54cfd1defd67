// A kit is the folder that one machine needs to join a pool: its certificate, the pool's key and its configuration.
import { randomBytes } from "node:crypto";
import { chmodSync, copyFileSync, existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { isIP, isIPv6 } from "node:net";
import { join, resolve } from "node:path";
import { parseDocument, stringify } from "yaml";
import { z } from "zod";
import type { Home } from "../host/home.js";
import { readDocument } from "../input/document.js";
import { readText } from "../input/text.js";
import { InputError, RefusedError } from "../model/errors.js";
import { quoted } from "../model/text.js";
import { certifyMachine, type KeyPair, makeAuthority } from "./certificates.js";

export const DEFAULT_FIRST_PORT: number = 7471;
/** Three members survive the loss of one. Two would stop at the loss of either, so fewer than three machines get one. */
const ETCD_MEMBERS = 3;
/** The folder in a home where its kit is put. */
const KIT_FOLDER = "pool";
const NAME = /^\w[\w.-]{0,62}$/;
const HOST_NAME = /^\w[\w.-]{0,252}$/;
/** The leading dots keep these apart from the kits, which are named after their machines. */
const ROSTER_FILE = ".roster.json";
const POOL_KEY_FILE = ".pool.key";

const rosterSchema = z.object({
  format: z.literal(1),
  firstPort: z.int(),
  machines: z.array(z.object({ name: z.string(), address: z.string(), runsEtcd: z.boolean() })),
});
type Roster = z.output<typeof rosterSchema>;
type RosterMachine = Roster["machines"][number];

export interface Kit extends RosterMachine {
  folder: string;
  /** The TCP ports on which the pool's other machines must reach this one. */
  ports: number[];
}

function parseMachine(text: string): Omit<RosterMachine, "runsEtcd"> {
  const [name = "", address = name, ...more] = text.split("=");
  if (NAME.test(name) && (isIP(address) || HOST_NAME.test(address)) && more.length === 0) return { name, address };
  throw new InputError(
    `${quoted(text)} is not a machine. Give its host name, or NAME=ADDRESS, such as gpu1=10.0.0.11.`,
  );
}

function portsOf({ firstPort }: Roster): { daemon: number; etcdClient: number; etcdPeer: number } {
  return { daemon: firstPort, etcdClient: firstPort + 1, etcdPeer: firstPort + 2 };
}

function urlOf(address: string, port: number): string {
  return `https://${isIPv6(address) ? `[${address}]` : address}:${port}`;
}

function membersOf({ machines }: Roster): RosterMachine[] {
  return machines.filter(({ runsEtcd }) => runsEtcd);
}

/** The keys that joining adds to the daemon's configuration. Their paths count from its home. */
function daemonSettingsOf({ name, address }: RosterMachine, roster: Roster): object {
  const ports = portsOf(roster);
  return {
    node: name,
    etcd: membersOf(roster).map((member) => urlOf(member.address, ports.etcdClient)),
    etcdCa: `${KIT_FOLDER}/ca.pem`,
    etcdCert: `${KIT_FOLDER}/machine.pem`,
    etcdKey: `${KIT_FOLDER}/machine.key`,
    poolKey: `${KIT_FOLDER}/pool.key`,
    // Debian resolves a machine's own name to loopback, so with a name the daemon finds its address itself.
    ...(isIP(address) !== 0 && { peerAddress: address }),
    peerPort: ports.daemon,
  };
}

/** For `etcd --config-file`, run in the kit's folder. */
function etcdSettingsOf({ name, address }: RosterMachine, roster: Roster): object {
  const { etcdClient, etcdPeer } = portsOf(roster);
  const listenAddress = isIP(address) ? address : "0.0.0.0";
  const security = {
    "cert-file": "machine.pem",
    "key-file": "machine.key",
    "trusted-ca-file": "ca.pem",
    "client-cert-auth": true,
  };
  return {
    name,
    "data-dir": "etcd-data",
    "listen-client-urls": urlOf(listenAddress, etcdClient),
    "advertise-client-urls": urlOf(address, etcdClient),
    "listen-peer-urls": urlOf(listenAddress, etcdPeer),
    "initial-advertise-peer-urls": urlOf(address, etcdPeer),
    "initial-cluster": membersOf(roster)
      .map((member) => `${member.name}=${urlOf(member.address, etcdPeer)}`)
      .join(),
    // Without compaction, etcd's history grows until it refuses writes.
    "auto-compaction-mode": "periodic",
    "auto-compaction-retention": "1h",
    "client-transport-security": security,
    "peer-transport-security": { ...security },
  };
}

function authorityIn(folder: string): KeyPair {
  return { certificatePath: join(folder, ".ca.pem"), keyPath: join(folder, ".ca.key") };
}

function writeKit(poolFolder: string, machine: RosterMachine, roster: Roster): Kit {
  const folder = join(poolFolder, machine.name);
  const authority = authorityIn(poolFolder);
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  const pair = { certificatePath: join(folder, "machine.pem"), keyPath: join(folder, "machine.key") };
  // Members that share a host reach each other from loopback, and etcd checks that address against the certificate.
  certifyMachine(machine.name, [machine.name, machine.address, "127.0.0.1"], pair, authority);
  copyFileSync(authority.certificatePath, join(folder, "ca.pem"));
  copyFileSync(join(poolFolder, POOL_KEY_FILE), join(folder, "pool.key"));
  writeFileSync(join(folder, "pool.yaml"), stringify(daemonSettingsOf(machine, roster)));
  if (machine.runsEtcd) writeFileSync(join(folder, "etcd.yaml"), stringify(etcdSettingsOf(machine, roster)));
  const ports = portsOf(roster);
  return { ...machine, folder, ports: machine.runsEtcd ? Object.values(ports) : [ports.daemon] };
}

function refuseRepeats(machines: readonly Pick<RosterMachine, "name" | "address">[]): void {
  for (const key of ["name", "address"] as const) {
    const values = machines.map((machine) => machine[key].toLowerCase());
    const repeated = values.find((value, at) => values.indexOf(value) < at);
    if (repeated) throw new InputError(`The pool would have two machines with the ${key} ${quoted(repeated)}.`);
  }
}

/** Makes a kit for each machine. In a folder that has a pool already, the machines are added to that pool. */
export function makeKits(poolFolder: string, machineTexts: readonly string[], firstPort: number | undefined): Kit[] {
  const rosterPath = join(poolFolder, ROSTER_FILE);
  const earlier = existsSync(rosterPath) ? readDocument(rosterPath, rosterSchema) : null;
  if (earlier && firstPort !== undefined && firstPort !== earlier.firstPort) {
    throw new InputError(`The pool in ${quoted(poolFolder)} has port ${earlier.firstPort}. Leave --port out.`);
  }
  const memberCount = earlier ? 0 : machineTexts.length >= ETCD_MEMBERS ? ETCD_MEMBERS : 1;
  const added = machineTexts.map((text, at) => ({ ...parseMachine(text), runsEtcd: at < memberCount }));
  const roster: Roster = {
    format: 1,
    firstPort: earlier?.firstPort ?? firstPort ?? DEFAULT_FIRST_PORT,
    machines: [...(earlier?.machines ?? []), ...added],
  };
  refuseRepeats(roster.machines);
  if (!earlier) {
    mkdirSync(poolFolder, { recursive: true, mode: 0o700 });
    if (readdirSync(poolFolder).length > 0)
      throw new InputError(`${quoted(poolFolder)} is not empty. Name a new folder.`);
    makeAuthority(authorityIn(poolFolder));
    writeFileSync(join(poolFolder, POOL_KEY_FILE), randomBytes(32), { mode: 0o600 });
  }
  const kits = added.map((machine) => writeKit(poolFolder, machine, roster));
  writeFileSync(rosterPath, JSON.stringify(roster, null, 2));
  return kits;
}

export interface InstalledKit {
  node: string;
  folder: string;
  runsEtcd: boolean;
}

/** Copies a kit into a home, and sets the pool's keys in its configuration. Other keys and comments stay. */
export function installKit(kitFolder: string, home: Home): InstalledKit {
  const settingsPath = join(kitFolder, "pool.yaml");
  if (!existsSync(settingsPath)) {
    throw new InputError(
      `${quoted(kitFolder)} has no pool.yaml. Give one machine's folder from \`fairwarp pool init\`.`,
    );
  }
  const settings = readDocument(settingsPath, z.looseObject({ node: z.string() }));
  const config = parseDocument(existsSync(home.config) ? readText(home.config) : "");
  if (config.errors.length > 0) throw new InputError(`Correct ${home.config} first: ${config.errors[0]!.message}`);
  const folder = join(home.path, KIT_FOLDER);
  const authorityOf = (kit: string): string => readFileSync(join(kit, "ca.pem"), "utf8");
  if (existsSync(join(folder, "ca.pem")) && authorityOf(folder) !== authorityOf(kitFolder)) {
    throw new RefusedError(`This machine is in another pool. To leave that, stop its etcd and move ${folder} away.`);
  }

  mkdirSync(folder, { recursive: true, mode: 0o700 });
  chmodSync(folder, 0o700);
  const runsEtcd = existsSync(join(kitFolder, "etcd.yaml"));
  const files = ["ca.pem", "machine.pem", "machine.key", "pool.key", ...(runsEtcd ? ["etcd.yaml"] : [])];
  for (const file of files) writeFileSync(join(folder, file), readFileSync(resolve(kitFolder, file)), { mode: 0o600 });
  for (const [key, value] of Object.entries(settings)) config.set(key, value);
  writeFileSync(home.config, config.toString());
  return { node: settings.node, folder, runsEtcd };
}
