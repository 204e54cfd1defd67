import { once } from "node:events";
import type { Server } from "node:http";
import { destination, pino } from "pino";
import type { Home } from "../host/home.js";
import { LinuxHost } from "../host/linux.js";
import { isNetworkFilesystem } from "../host/system.js";
import { HOUR_SECONDS } from "../model/units.js";
import { claimHome } from "./claim-home.js";
import type { Config } from "./config.js";
import { listenOnPort } from "./monitor/server.js";
import { loadPolicyMenu } from "./policy-menu.js";
import { expireHistory } from "./retention.js";
import { createServices, type HostOpener, type Services } from "./services.js";
import { listenOnSocket } from "./socket.js";

/** How much of the running jobs' accounts a crash can delay. Nothing is lost: the next daemon reads the totals. */
const SAVE_EVERY_SECONDS = 15;

export interface Daemon {
  services: Services;
  /** Resolves once `services.stopping` has been aborted and everything is closed. */
  stopped: Promise<void>;
}

export interface DaemonOptions {
  /** By default, this machine. */
  openHost?: HostOpener;
  logLevel?: "info" | "error";
  /** Runs once the daemon has been told to stop, while all its parts still work. */
  beforeStop?(services: Services): Promise<void>;
}

export async function startDaemon(
  config: Config,
  home: Home,
  { openHost, logLevel = "info", beforeStop }: DaemonOptions = {},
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
    // A module that the home's configuration names is run only once the home has been found safe.
    const policies = await loadPolicyMenu(config, log);
    if (isNetworkFilesystem(home.path)) {
      log.warn(
        `${home.database} is on a network filesystem, where SQLite is not safe. Set FAIRWARP_HOME to a local folder.`,
      );
    }
    const openLinux: HostOpener = (events) =>
      new LinuxHost({ cpuControl: config.cpuControl, stateDirectory: home.path, events });
    const services = createServices(config, home, openHost ?? openLinux, policies, log);
    undo.push(() => closeServices(services));
    const monitor = await listenOnPort(services);
    undo.push(() => monitor.close());
    services.url = monitor.url;

    services.runner.recover();
    services.sharing.start();
    if (config.pool) {
      const pool = new (await import("./pool/pool.js")).Pool(services, config.pool);
      services.pool = pool;
      undo.push(() => pool.close());
      await pool.start();
    }
    services.dispatcher.pass();
    undo.push(every(SAVE_EVERY_SECONDS, services, () => save(services)));
    undo.push(
      every(Math.min(HOUR_SECONDS, config.keepLogsSeconds), services, () => expireHistory(services, Date.now())),
    );

    const socket = await listenOnSocket(services);
    undo.push(() => closeServer(socket));
    undo.push(() => beforeStop?.(services));
    return { services, stopped: once(services.stopping.signal, "abort").then(close) };
  } catch (error) {
    await close();
    throw error;
  }
}

function save({ jobs, runner }: Services): void {
  jobs.flush(runner.placed.values());
}

function closeServices(services: Services): void {
  services.dispatcher.close();
  services.sharing.close();
  services.host.close();
  save(services);
  services.runner.close();
  services.recorder.flush();
  services.database.close();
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
