// A personal daemon that a client starts because there is none.
import { closeSync, fstatSync, mkdirSync, openSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { loadAddon } from "../../host/addon.js";
import type { Home } from "../../host/home.js";
import { inheritanceOf } from "../../host/inheritance.js";
import { DAEMON_NODE_FLAG, packagePath } from "../../host/install.js";
import { messageOf, RefusedError } from "../../model/errors.js";
import { canGiveMore } from "../../model/resource-limits.js";
import { LAUNCHER_PREFIX, submittersInheritance } from "./submitter.js";

const START_TIMEOUT_MS = 60_000;
/** A daemon that exits at once may have lost a race with another, which then needs this long to listen. */
const RIVAL_TIMEOUT_MS = 15_000;
const STOP_TIMEOUT_MS = 10_000;
const POLL_MS = 25;
const MAX_DAEMON_LOG_BYTES = 10_000_000;
/** Holds the daemon's home, in the environment of a daemon that a client started. */
const MARK = "FAIRWARP_ON_DEMAND";
/** These were meant for one command, and would run code inside the daemon. */
const NOT_PASSED_ON = ["NODE_OPTIONS", "LD_PRELOAD"];

interface InheritanceExports {
  /**
   * native/addon/inheritance.cc. Keeps this process's descriptors from its children, and resets its affinity, priorities,
   * soft limits and umask as far as it may.
   */
  shedInheritance(): void;
}

export interface StartingDaemon {
  giveUpAtMs: number;
  output(): string;
}

export async function startDaemon(home: Home): Promise<StartingDaemon> {
  const { spawn } = await import("node:child_process");
  loadAddon<InheritanceExports>().shedInheritance();
  const log = openLog(home);
  const fromOffset = fstatSync(log).size;
  const daemon: StartingDaemon = {
    giveUpAtMs: performance.now() + START_TIMEOUT_MS,
    output: () =>
      readFileSync(home.daemonLog)
        .subarray(fromOffset)
        .toString()
        .replace(/^fairwarp: /gm, "")
        .trim(),
  };
  const variables = Object.entries(process.env).filter(
    ([name]) => !NOT_PASSED_ON.includes(name) && !name.startsWith(LAUNCHER_PREFIX),
  );
  const child = spawn(process.execPath, [DAEMON_NODE_FLAG, packagePath("bin/fairwarp.js"), "serve", "--port", "0"], {
    cwd: "/",
    detached: true,
    env: { ...Object.fromEntries(variables), FAIRWARP_HOME: home.path, [MARK]: home.path },
    stdio: ["ignore", log, log],
  });
  child.on("exit", () => {
    daemon.giveUpAtMs = performance.now() + (/already running/.test(daemon.output()) ? RIVAL_TIMEOUT_MS : 0);
  });
  child.unref();
  closeSync(log);
  try {
    // Several clients may start one at once, and which of them will stay is not known yet.
    writeFileSync(listPath(home), [...onDemandDaemons(home), child.pid].join(" "), { mode: 0o600 });
  } catch {
    // The daemon is then never replaced.
  }
  return daemon;
}

/**
 * Without privileges, a daemon cannot shed the nice value and hard limits of the client that started it, and so cannot
 * give a later job better ones. This ends such a daemon, for us to start the next, which takes over its jobs.
 */
export async function endDaemonIfHampered(home: Home): Promise<void> {
  for (const pid of onDemandDaemons(home)) {
    const daemons = inheritanceOf(pid, process.getuid!());
    if (!daemons || !canGiveMore(submittersInheritance(), daemons)) continue;
    process.kill(pid, "SIGTERM");
    const giveUpAtMs = performance.now() + STOP_TIMEOUT_MS;
    while (onDemandDaemons(home).includes(pid) && performance.now() < giveUpAtMs) await sleep(POLL_MS);
  }
}

function listPath(home: Home): string {
  return join(home.path, "on-demand.v1.pids");
}

function onDemandDaemons(home: Home): number[] {
  const pids = textOrNothing(listPath(home)).split(" ").filter(Boolean).map(Number);
  return pids.filter((pid) => textOrNothing(`/proc/${pid}/environ`).split("\0").includes(`${MARK}=${home.path}`));
}

function textOrNothing(path: string): string {
  try {
    return readFileSync(path, "utf8");
  } catch {
    return "";
  }
}

function openLog(home: Home): number {
  try {
    mkdirSync(home.path, { recursive: true, mode: 0o700 });
    const log = openSync(home.daemonLog, "a", 0o600);
    if (fstatSync(log).size < MAX_DAEMON_LOG_BYTES) return log;
    closeSync(log);
    return openSync(home.daemonLog, "w");
  } catch (error) {
    throw new RefusedError(`Cannot start a daemon: ${messageOf(error)}. Set FAIRWARP_HOME to a folder of your own.`);
  }
}
