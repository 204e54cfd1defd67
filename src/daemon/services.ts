import type { Logger } from "pino";
import { capacityOf } from "../accounts/charges.js";
import { Ledger } from "../accounts/ledger.js";
import { OutsideAccounts } from "../accounts/outside.js";
import { Reservations } from "../accounts/reservations.js";
import { Tokens } from "../accounts/tokens.js";
import { Users } from "../accounts/users.js";
import type { Executor } from "../executor/executor.js";
import type { Home } from "../host/home.js";
import { cannotLoadNative } from "../host/install.js";
import { plural } from "../model/text.js";
import { Recorder } from "../monitor/recorder.js";
import type { MonitorParts } from "../monitor/server.js";
import type { PoolParts } from "../pool/parts.js";
import type { Pool } from "../pool/pool.js";
import { Attachments } from "../queue/attachments.js";
import { Dispatcher } from "../queue/dispatcher.js";
import { EventLog } from "../queue/event-log.js";
import { JobTable } from "../queue/job-table.js";
import { LoginJobs } from "../queue/logins.js";
import { LocalMachine } from "../queue/machine.js";
import { MachineLab } from "../queue/machine-lab.js";
import { Obstacles } from "../queue/obstacles.js";
import { RuleWatch } from "../queue/rule-watch.js";
import { RunWatch } from "../queue/run-watch.js";
import { Runner } from "../queue/runner.js";
import { learnRuntimes } from "../queue/runtimes.js";
import { SpentFolders } from "../queue/spent-folders.js";
import { Terms } from "../queue/terms.js";
import { Views } from "../queue/views.js";
import { type Database, loadSqlite, openDatabase } from "../store/database.js";
import { JobStore } from "../store/jobs.js";
import { AuditLog } from "../upkeep/audit-log.js";
import { LogKeeper } from "../upkeep/log-keeper.js";
import { SiteHooks } from "../upkeep/site-hooks.js";
import type { Config } from "./config.js";
import { applyConfig, withWarnings } from "./reload.js";

/** All of the daemon's parts. Only the wiring knows this type: each part names the few others that it uses. */
export type Services = MonitorParts &
  PoolParts & {
    config: Config;
    runWatch: RunWatch;
    logins: LoginJobs;
    spentFolders: SpentFolders;
    logKeeper: LogKeeper;
    audit: AuditLog;
    /** Null on a machine that runs alone. */
    pool: Pool | null;
  };

/** Builds the parts and joins them. No job starts until the caller has recovered the runs and opened the dispatcher. */
export function createServices(
  config: Config,
  home: Home,
  executor: Executor,
  log: Logger,
  readConfig: () => Promise<Config> = async (): Promise<Config> => config,
): Services {
  const database = openHomeDatabase(home);
  const base = { config, home, log, executor, database, stopping: new AbortController() };

  const store = new JobStore(database);
  const users: Users = new Users(database, config, () => capacityOf([services.machine.forPlanner()]));
  const ledger = new Ledger(database, users);
  const accounts = {
    users,
    ledger,
    reservations: new Reservations(database, store.idPrefix),
    tokens: new Tokens(database),
    outside: new OutsideAccounts(database),
  };
  executor.on("outside", (report) => accounts.outside.add(report));

  forgetOthersJobs(store, config.pool !== null, log);
  const jobs = new JobTable(store, ledger, log, config.pool !== null);
  noteGroups(jobs, users);
  const forRuns = {
    ...base,
    ...accounts,
    store,
    jobs,
    events: new EventLog(database, log),
    obstacles: new Obstacles(home, log),
    spentFolders: new SpentFolders(log),
    terms: new Terms({ executor, ...accounts }),
  };
  const runner = new Runner(forRuns);
  const runWatch = new RunWatch({ ...forRuns, runner });
  const attachments = new Attachments({ ...forRuns, runner });
  const forQueue = { ...forRuns, runner, attachments, machine: new LocalMachine(forRuns) };
  const dispatcher = new Dispatcher(forQueue);
  const views = new Views({
    node: config.node,
    jobs,
    executor,
    users,
    outside: accounts.outside,
    terms: forRuns.terms,
    waitOf: (job) => dispatcher.waitOf(job) ?? services.pool?.waitOf(job.id) ?? null,
    swapOf: (job) => dispatcher.swaps.swapOf(job),
    expectedSeconds: learnRuntimes(jobs),
  });
  const machineLab = new MachineLab({ ...forQueue, dispatcher, views });
  const recorder = new Recorder(forQueue);
  new RuleWatch(forQueue);
  new SiteHooks({ ...forQueue, views });
  const services: Services = {
    ...forQueue,
    runWatch,
    logins: new LoginJobs(forQueue),
    dispatcher,
    views,
    machineLab,
    recorder,
    logKeeper: new LogKeeper(forQueue),
    audit: new AuditLog(database, log),
    reload: async () => withWarnings(applyConfig(services, await readConfig()), services.logins),
    lab: machineLab,
    pool: null,
  };
  return services;
}

/** A job may have been submitted before a restart, or on another machine, and its user's limits go by their groups. */
function noteGroups(jobs: JobTable, users: Users): void {
  for (const { submission } of jobs.active.values()) users.noteGroups(submission.user, submission.groups);
  jobs.on("changed", (changes) => {
    for (const { before, after } of changes)
      if (!before) users.noteGroups(after.submission.user, after.submission.groups);
  });
}

function openHomeDatabase(home: Home): Database {
  try {
    loadSqlite();
  } catch (error) {
    throw cannotLoadNative("SQLite", error);
  }
  return openDatabase(home.database);
}

/**
 * Outside its pool, a machine would never hear how the jobs of the other machines go on. Nor would it for the copies that
 * format 1 kept of every job, so it takes those that concern it afresh from etcd.
 */
function forgetOthersJobs(store: JobStore, isInPool: boolean, log: Logger): void {
  const others = store
    .active()
    .filter(({ pool }) => pool !== null && pool.owner !== store.idPrefix && (!isInPool || pool.filedUnder === null));
  if (others.length === 0) return;
  store.delete(others);
  if (isInPool) return;
  log.warn(`Started without --etcd, so ${plural(others.length, "job")} of the pool's can no longer be seen from here.`);
}
