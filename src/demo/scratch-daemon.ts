import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { loadConfig } from "../daemon/config.js";
import { startDaemon } from "../daemon/daemon.js";
import type { Services } from "../daemon/services.js";
import type { HostOpener } from "../executor/local.js";
import { Home } from "../host/home.js";
import { ENDING_SIGNALS } from "../host/interruption.js";
import type { JobRecord } from "../jobs/record.js";
import type { JobRequest } from "../model/job.js";

/** Runs `use` on a daemon of its own in a temporary home, and then removes the jobs, the daemon and the home. */
export async function withScratchDaemon<T>(
  flags: Record<string, unknown>,
  openHost: HostOpener | undefined,
  use: (services: Services) => Promise<T>,
): Promise<T> {
  const home = new Home(mkdtempSync(join(tmpdir(), "fairwarp-demo-")));
  try {
    const config = await loadConfig(flags, { path: home.config, required: false });
    // The home is about to go, so `fairwarp stop` must not leave jobs running as it otherwise would.
    const { services, stopped } = await startDaemon(config, home, { openHost, logLevel: "error", beforeStop: endJobs });
    const stop = (): void => services.stopping.abort();
    for (const signal of ENDING_SIGNALS) process.on(signal, stop);
    try {
      return await use(services);
    } finally {
      stop();
      await stopped;
    }
  } finally {
    rmSync(home.path, { recursive: true, force: true });
  }
}

async function endJobs({ jobs, runner }: Services): Promise<void> {
  runner.apply(jobs.active.keys(), { kind: "cancel", by: "the demo", force: true });
  while (jobs.placed.size > 0) await sleep(10);
}

/** Every job runs under the caller's own uid. `team` only says whose share it draws on. */
export function submitFor(services: Services, team: string, request: Omit<JobRequest, "cwd">): JobRecord[] {
  const caller = { user: team, uid: process.getuid!(), gid: process.getgid!(), admin: true };
  return services.machineLab.submit([{ ...request, cwd: services.home.path }], caller);
}

/** Waits, and says whether the daemon is still wanted afterwards. */
export function pass({ stopping }: Services, seconds: number): Promise<boolean> {
  return sleep(seconds * 1000, true, { signal: stopping.signal }).catch(() => false);
}
