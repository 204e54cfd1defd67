import type { Logger } from "pino";
import type { Home } from "../host/home.js";
import { cannotLoadNative } from "../host/install.js";
import type { JobHost, JobHostEvents } from "../host/job-host.js";
import { plural } from "../model/text.js";
import { formatSize } from "../model/units.js";
import { type Database, loadSqlite, openDatabase } from "../store/database.js";
import { JobStore } from "../store/jobs.js";
import type { Config } from "./config.js";
import { Dispatcher } from "./dispatcher.js";
import { EventLog } from "./event-log.js";
import { JobTable } from "./job-table.js";
import { Ledger } from "./ledger.js";
import { LocalMachine } from "./machine.js";
import { Recorder } from "./monitor/recorder.js";
import type { PolicyMenu } from "./policy-menu.js";
import type { Pool } from "./pool/pool.js";
import type { Wait } from "./proposal.js";
import { Reservations } from "./reservations.js";
import { Runner } from "./runner.js";
import { learnRuntimes } from "./runtimes.js";
import { Sharing } from "./sharing.js";
import { Tokens } from "./tokens.js";
import { Users } from "./users.js";
import { Views } from "./views.js";

/** The daemon's parts, as its routes see them. */
export interface Services {
  config: Config;
  home: Home;
  log: Logger;
  startedAtMs: number;
  /** The monitor's address, once it listens. */
  url: string;
  /** Aborted to end the daemon. */
  stopping: AbortController;
  database: Database;
  store: JobStore;
  events: EventLog;
  users: Users;
  ledger: Ledger;
  tokens: Tokens;
  reservations: Reservations;
  jobs: JobTable;
  host: JobHost;
  machine: LocalMachine;
  runner: Runner;
  dispatcher: Dispatcher;
  policies: PolicyMenu;
  sharing: Sharing;
  views: Views;
  recorder: Recorder;
  /** Null on a machine that runs alone. */
  pool: Pool | null;
}

export type HostOpener = (events: JobHostEvents) => JobHost;

/** Builds the parts and joins them. Nothing runs until the caller recovers the jobs and starts the loop. */
export function createServices(
  config: Config,
  home: Home,
  openHost: HostOpener,
  policies: PolicyMenu,
  log: Logger,
): Services {
  try {
    loadSqlite();
  } catch (error) {
    throw cannotLoadNative("SQLite", error);
  }
  const database = openDatabase(home.database);
  const host: JobHost = openHost({
    started: (id, pid) => runner.onStarted(id, pid),
    ended: (id, outcome) => runner.onEnded(id, outcome),
    overGpuMemory: (id, usedBytes, fatal) => onOverGpuMemory(runner, jobs, id, usedBytes, fatal),
  });

  const store = new JobStore(database);
  const events = new EventLog(database, log);
  const users = new Users(database, config.halfLifeSeconds, {
    cores: host.processes.cores,
    gpus: host.hooks.gpus.length,
  });
  const ledger = new Ledger(database, users);
  const reservations = new Reservations(database, store.idPrefix);
  if (!config.pool) forgetOthersJobs(store, log);
  const jobs: JobTable = new JobTable(store, ledger, log);
  const runner: Runner = new Runner({ config, home, host, jobs, store, ledger, log });
  const sharing = new Sharing(
    { host, policies, users, reservations, placed: () => runner.placed.values() },
    policies.initial,
  );
  const machine = new LocalMachine(config, database, host, () => sharing.latest);
  const dispatcher = new Dispatcher({ settings: config.queue, jobs, runner, machine, users, reservations, events });
  const expectedSeconds = learnRuntimes(jobs);
  const waitOf = (id: string): Wait | null => dispatcher.waitOf(id) ?? services.pool?.waitOf(id) ?? null;
  const views = new Views({ node: config.node, host, runner, waitOf, sharing, users, expectedSeconds });

  jobs.on("changed", (job) => {
    dispatcher.request();
    if (job.startedAtMs !== null && jobs.isHere(job)) sharing.request();
  });
  sharing.on("step", (_report, elapsedSeconds) => {
    runner.advance();
    reservations.charge(ledger, elapsedSeconds, Date.now());
  });

  const tokens = new Tokens(database, config);
  const lifecycle = { startedAtMs: Date.now(), url: "", stopping: new AbortController() };
  const services: Services = {
    ...lifecycle,
    pool: null,
    config,
    home,
    log,
    database,
    store,
    events,
    users,
    ledger,
    tokens,
    reservations,
    jobs,
    host,
    machine,
    runner,
    dispatcher,
    policies,
    sharing,
    views,
    recorder: new Recorder({ config, log, database, events, jobs, host, sharing }),
  };
  return services;
}

/** Outside its pool, a machine would never hear how the jobs of the other machines go on. */
function forgetOthersJobs(store: JobStore, log: Logger): void {
  const others = store.active().filter(({ pool }) => pool !== null && pool.owner !== store.idPrefix);
  if (others.length === 0) return;
  store.delete(others);
  log.warn(`Started without --etcd, so ${plural(others.length, "job")} of the pool's can no longer be seen from here.`);
}

function onOverGpuMemory(runner: Runner, jobs: JobTable, id: string, usedBytes: number, fatal: boolean): void {
  const job = runner.placed.get(id);
  if (!job || job.run.ending) return;
  const reason = `It held ${formatSize(usedBytes)} of GPU memory, over its limit of ${formatSize(job.settings.gpuMemoryBytes ?? 0)} (--gpu-memory).`;
  if (fatal) runner.end(job, { outcome: "failed", reason });
  else jobs.save(Object.assign(job, { reason }));
}
