import { once } from "node:events";
import type { Server } from "node:http";
import { destination, type Logger, pino } from "pino";
import { listenOnSocket } from "../api/socket.js";
import type { Executor } from "../executor/executor.js";
import { type HostOpener, LocalExecutor } from "../executor/local.js";
import { loadPolicyMenu } from "../executor/policy-menu.js";
import { openThreadExecutor } from "../executor/thread.js";
import type { Home } from "../host/home.js";
import { isNetworkFilesystem } from "../host/system.js";
import { messageOf } from "../model/errors.js";
import { HOUR_SECONDS } from "../model/units.js";
import { ROUTES } from "../monitor/routes.js";
import { listenOnPort } from "../monitor/server.js";
import { expireHistory } from "../queue/retention.js";
import { cannotOpen, isStorageError } from "../store/database.js";
import { makeRoomToStart } from "../upkeep/log-keeper.js";
import { claimHome } from "./claim-home.js";
import type { Config } from "./config.js";
import { createServices, type Services } from "./services.js";

/** How much of the running jobs' accounts a crash can delay. Nothing is lost: the next daemon reads the totals. */
const SAVE_EVERY_SECONDS = 15;
const TIDY_LOGS_EVERY_SECONDS = 2;
const REVIEW_LOGINS_EVERY_SECONDS = 30;

export interface Daemon {
  services: Services;
  /** Resolves once `services.stopping` has been aborted and everything is closed. */
  stopped: Promise<void>;
}

export interface DaemonOptions {
  /** A simulated machine, in place of this one. */
  openHost?: HostOpener;
  /** How a reload reads the configuration. Without it, a reload finds nothing changed. */
  readConfig?(): Promise<Config>;
  logLevel?: "info" | "error";
  /** Runs once the daemon has been told to stop, while all its parts still work. */
  beforeStop?(services: Services): Promise<void>;
}

export async function startDaemon(
  config: Config,
  home: Home,
  { openHost, readConfig, logLevel = "info", beforeStop }: DaemonOptions = {},
): Promise<Daemon> {
  // A log that cannot be written, on a full disk or a closed terminal, must not end the daemon.
  const log = pino(
    { level: logLevel, base: null, timestamp: pino.stdTimeFunctions.isoTime },
    destination({ fd: 2, maxLength: 1e6 }).on("error", () => {}),
  );
  const undo: Array<() => unknown> = [
    claimHome(home, { multiUser: config.multiUser, shared: config.multiUser || config.pool !== null }),
  ];
  const close = async (): Promise<void> => {
    for (const step of undo.reverse()) await step();
  };

  try {
    if (isNetworkFilesystem(home.path)) {
      log.warn(
        `${home.database} is on a network filesystem, where SQLite is not safe. Set FAIRWARP_HOME to a local folder.`,
      );
    }
    await makeRoomToStart(home, log);
    // A module that the home's configuration names is run only once the home has been found safe.
    const executor = await openExecutor(config, home, openHost, log);
    undo.push(() => executor.close());
    const services = createServices(config, home, executor, log, readConfig);
    undo.push(() => closeServices(services));
    executor.on("failed", (error) => {
      log.fatal({ err: error }, "the control loop has failed, so the daemon ends. Its jobs run on.");
      process.exitCode = 1;
      services.stopping.abort();
    });
    const pool = config.pool && new (await import("../pool/pool.js")).Pool(services, config.pool);
    if (pool) Object.assign(services, { pool, lab: pool.lab });
    undo.push(() => pool?.close());
    const monitor = await listenOnPort(services);
    undo.push(() => monitor.close());
    services.machine.url = monitor.url;

    await services.runWatch.recover();
    await services.logins.open();
    await pool?.start();
    services.dispatcher.open();
    undo.push(every(TIDY_LOGS_EVERY_SECONDS, services, () => services.logKeeper.tidy()));
    undo.push(every(SAVE_EVERY_SECONDS, services, () => services.jobs.flushAll()));
    undo.push(every(REVIEW_LOGINS_EVERY_SECONDS, services, () => services.logins.review()));
    undo.push(every(SAVE_EVERY_SECONDS, services, () => services.outside.save()));
    undo.push(
      every(Math.min(HOUR_SECONDS, config.keepLogsSeconds), services, () => expireHistory(services, Date.now())),
    );

    const socket = await listenOnSocket(services, ROUTES);
    undo.push(() => closeServer(socket));
    await services.attachments.recover();
    undo.push(() => beforeStop?.(services));
    return { services, stopped: once(services.stopping.signal, "abort").then(close) };
  } catch (error) {
    await close();
    throw isStorageError(error) ? cannotOpen(home.database, error) : error;
  }
}

/** A reload that nobody waits for, as on SIGHUP. Its outcome goes to the log. */
export async function reloadOnSignal({ reload, audit, log }: Services): Promise<void> {
  try {
    const { needRestart } = await reload();
    audit.record({ user: "SIGHUP", action: "reload", target: null, details: {} });
    if (needRestart.length > 0) log.warn(`Only a restart changes ${needRestart.join(", ")}.`);
  } catch (error) {
    log.error(`The configuration was not reloaded. ${messageOf(error)}`);
  }
}

async function openExecutor(
  config: Config,
  home: Home,
  openHost: HostOpener | undefined,
  log: Logger,
): Promise<Executor> {
  const onFault = (message: string): void => log.error(message);
  if (openHost) return new LocalExecutor(openHost, await loadPolicyMenu(config, onFault));
  return (await openThreadExecutor({ ...config, stateDirectory: home.path })).on("policyFault", onFault);
}

async function closeServices({
  dispatcher,
  executor,
  jobs,
  spentFolders,
  recorder,
  database,
}: Services): Promise<void> {
  dispatcher.close();
  await executor.close();
  if (jobs.flushAll()) await spentFolders.sweep();
  recorder.flush();
  database.close();
}

async function closeServer(server: Server): Promise<void> {
  server.close();
  server.closeAllConnections();
  await once(server, "close");
}

/** Runs a chore now and then on a timer, until the result is called. A failure is logged, and the chore comes round again. */
function every(seconds: number, { log, stopping }: Services, chore: () => unknown): () => void {
  const run = async (): Promise<void> => {
    try {
      await chore();
    } catch (error) {
      if (!stopping.signal.aborted) log.error({ err: error }, "housekeeping failed");
    }
  };
  void run();
  const timer = setInterval(run, seconds * 1000);
  return () => clearInterval(timer);
}
