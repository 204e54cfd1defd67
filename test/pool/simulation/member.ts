import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { pino } from "pino";
import type { Config } from "../../../src/daemon/config.js";
import { createServices, type Services } from "../../../src/daemon/services.js";
import { Home } from "../../../src/host/home.js";
import { sumOf } from "../../../src/model/statistics.js";
import type { PoolClock } from "../../../src/pool/clock.js";
import type { Etcd } from "../../../src/pool/etcd.js";
import { PeerUnreachableError } from "../../../src/pool/peer-transport.js";
import type { PeerNetwork, Questions } from "../../../src/pool/peers.js";
import { Pool } from "../../../src/pool/pool.js";
import { openDatabase } from "../../../src/store/database.js";
import { Documents } from "../../../src/store/documents.js";
import type { EtcdStore } from "./etcd-store.js";
import { SimulatedHost, type TrueRun } from "./host.js";
import { SimulatedEtcd, type Wire } from "./simulated-etcd.js";
import type { VirtualTime } from "./virtual-time.js";

/** What the members of one simulated pool share. */
export interface World {
  time: VirtualTime;
  clock: PoolClock;
  store: EtcdStore;
  members: Map<string, Member>;
  delayMs(): number;
  onStart(run: TrueRun): void;
}

const emptyDatabases: Map<string, Buffer> = new Map();

/** A home's id prefix is drawn by chance, and here it has to follow from the seed. */
function emptyDatabaseOf(idPrefix: string): Buffer {
  if (!emptyDatabases.has(idPrefix)) {
    const database = openDatabase(":memory:");
    new Documents(database, "properties").set("idPrefix", idPrefix);
    emptyDatabases.set(idPrefix, database.serialize());
    database.close();
  }
  return emptyDatabases.get(idPrefix)!;
}

/** One machine: the real daemon's parts and its real database, on simulated processes and a simulated network. */
export class Member {
  readonly name: string;
  readonly home: Home;
  readonly host: SimulatedHost;
  /** Null while its daemon is dead. */
  services: Services | null = null;
  isCutFromEtcd: boolean = false;
  isCutFromPeers: boolean = false;
  isDeaf: boolean = false;
  /** How many times slower than usual its network is. */
  slowness: number = 1;
  /** From etcd and from its peers. An answer that holds nothing counts as one read. */
  reads: { count: number; bytes: number } = { count: 0, bytes: 0 };
  readonly warnings: string[] = [];
  private answers: Questions | null = null;
  private life: { isAlive: boolean; connections: Etcd[] } = { isAlive: false, connections: [] };
  private lastMarkedAtMs: number = 0;

  constructor(
    private readonly world: World,
    private readonly config: Config,
    folder: string,
    idPrefix: string,
  ) {
    this.name = config.node;
    this.home = new Home(folder);
    mkdirSync(folder);
    this.home.makeFolders(false);
    writeFileSync(this.home.database, emptyDatabaseOf(idPrefix));
    this.host = new SimulatedHost(this.name, world.clock, (run) => world.onStart(run));
  }

  /** Null until the daemon has started, and so would answer a client. */
  get serving(): Services | null {
    return this.services?.pool ? this.services : null;
  }

  /** When its database last noted that it was in the pool. */
  get markedAtMs(): number {
    const marks = this.services && new Documents<{ atMs: number }>(this.services.database, "properties");
    return marks ? (marks.get("poolMark")?.atMs ?? 0) : this.lastMarkedAtMs;
  }

  /** Starts the daemon, in the order in which the real one starts. */
  async boot(beforeJoining?: (services: Services) => void): Promise<void> {
    const { world, config } = this;
    const life = { isAlive: true, connections: [] as Etcd[] };
    [this.life, this.isDeaf] = [life, false];
    const clock = world.time.clockWhile(() => life.isAlive);
    const log = pino({ level: "warn" }, { write: (line) => this.warnings.push(line) });
    const services = createServices(config, this.home, this.host.connect(clock), log);
    // Removing folders in the background takes real time, which no seed could replay.
    services.spentFolders.add = (folder): void => rmSync(folder, { recursive: true, force: true });
    // Its samples would be written by a timer that outlives a crash.
    services.recorder.flush = (): void => {};
    this.services = services;
    beforeJoining?.(services);
    const connect = async (): Promise<Etcd> => {
      const etcd = new SimulatedEtcd(world.store, this.wireOn(clock));
      life.connections = [...life.connections.slice(-1), etcd];
      await etcd.read("");
      return etcd;
    };
    const pool = new Pool(services, config.pool!, { clock, connect, network: this.networkOn(clock) });
    await services.runWatch.recover();
    await pool.start();
    Object.assign(services, { pool, lab: pool.lab });
    services.dispatcher.open();
  }

  crash(): void {
    if (!this.services) return;
    this.lastMarkedAtMs = this.markedAtMs;
    this.life.isAlive = false;
    for (const etcd of this.life.connections) etcd.close();
    this.host.disconnect();
    this.services.dispatcher.close();
    this.services.database.close();
    [this.services, this.answers] = [null, null];
  }

  losePower(): void {
    this.crash();
    for (const run of this.host.live.values()) this.host.end(run, null);
  }

  private wireOn(clock: PoolClock): Wire {
    return {
      clock,
      networkClock: this.world.clock,
      delayMs: () => this.slowness * this.world.delayMs(),
      isCut: () => this.isCutFromEtcd,
      isDeaf: () => this.isDeaf,
      onRead: (entries) =>
        this.countRead(
          Math.max(1, entries.length),
          sumOf(entries, ({ path, value }) => path.length + (value?.length ?? 0)),
        ),
    };
  }

  private countRead(count: number, bytes: number): void {
    this.reads = { count: this.reads.count + count, bytes: this.reads.bytes + bytes };
  }

  private networkOn(clock: PoolClock): PeerNetwork {
    const { world } = this;
    const unsupported = (): never => {
      throw new Error("streams are not simulated");
    };
    const ask: PeerNetwork["ask"] = ({ machine }, name, args, timeoutMs) =>
      new Promise((resolve, reject) => {
        const peer = world.members.get(machine.name)!;
        const silent = (): void => reject(new PeerUnreachableError(`The machine ${peer.name} does not answer.`));
        const callOff = clock.after(timeoutMs, silent);
        const send = (on: PoolClock, action: () => unknown): void =>
          void on.after(this.slowness * world.delayMs(), () => this.isCutFromPeers || peer.isCutFromPeers || action());
        const reply = (settle: () => void): void => send(clock, () => [callOff(), settle()]);
        const question = JSON.stringify(args);
        send(world.clock, async () => {
          if (!peer.answers) return reply(silent);
          peer.countRead(1, question.length);
          try {
            const text = JSON.stringify({
              answer: await Reflect.apply(peer.answers[name], null, JSON.parse(question)),
            });
            reply(() => [this.countRead(1, text.length), resolve(JSON.parse(text).answer)]);
          } catch (error) {
            reply(() => reject(error));
          }
        });
      });
    return {
      listen: async (answers) => {
        this.answers = answers;
        return { host: `${this.name}.invalid`, port: 7471 };
      },
      ask,
      stream: unsupported,
      relay: unsupported,
      freePort: async () => 20_000,
      close: () => {},
    };
  }
}
