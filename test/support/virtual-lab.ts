import { EventEmitter } from "node:events";
import { copyFileSync, mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pino } from "pino";
import { onTestFinished, vi } from "vitest";
import { isLazyList } from "../../src/api/lists.js";
import { loadConfig } from "../../src/daemon/config.js";
import { createServices } from "../../src/daemon/services.js";
import { SimulatedMachine } from "../../src/demo/simulated-machine.js";
import { LocalExecutor } from "../../src/executor/local.js";
import { loadPolicyMenu } from "../../src/executor/policy-menu.js";
import { Home } from "../../src/host/home.js";
import { validate } from "../../src/input/validate.js";
import { stateOf } from "../../src/jobs/record.js";
import { ROUTES } from "../../src/monitor/routes.js";

export const START_MS = Date.parse("2030-03-04T12:00:00Z");
export const ADMIN = { user: "root", uid: 0, gid: 0, admin: true };
export const member = (user: string) => ({ user, uid: process.getuid!(), gid: process.getgid!(), admin: false });

const light = { cpuSeconds: 0.01, gpuSeconds: 0, maxRate: 1 };
const PROGRAMS = {
  hog: { workload: { cpuSeconds: 1, gpuSeconds: 0, threads: 8 } },
  trainer: { workload: { cpuSeconds: 0.001, gpuSeconds: 0.01 } },
  idle: { workload: light },
  small: { workload: light, memoryBytes: 2 ** 20 },
  "six-gib": { workload: light, memoryBytes: 6 * 2 ** 30 },
  stubborn: { workload: light, leaveSeconds: 1000 },
  "two-seconds": { workload: light, units: 2 },
  failing: { workload: light, units: 1, exitCode: 3 },
};

/** The daemon's parts on a simulated machine of 4 cores and 16 GiB, under a virtual clock. */
export async function virtualLab({ gpus = 0, database, ...flags }: Record<string, unknown> = {}) {
  const home = new Home(mkdtempSync(join(tmpdir(), "fairwarp-")));
  for (const folder of [home.runs, home.logs]) mkdirSync(folder);
  if (database) copyFileSync(database, home.database);
  const config = await loadConfig({ node: "here", memory: "16G", ...flags }, { path: home.config, required: false });
  const log = pino({ level: "silent" });
  const policies = await loadPolicyMenu(config, () => {});
  vi.useFakeTimers({ now: START_MS });
  let host: SimulatedMachine;
  const openHost = (events) => (host = new SimulatedMachine({ cores: 4, gpus, programs: PROGRAMS }, events));
  const services = createServices(config, home, new LocalExecutor(openHost, policies), log);
  // A stored queue is looked at before its runs are taken over.
  if (!database) services.dispatcher.open();
  onTestFinished(() => {
    vi.useRealTimers();
    services.database.close();
    rmSync(home.path, { recursive: true, force: true });
  });

  const job = (id: string, caller = ADMIN) => services.views.job(services.jobs.named(id)[0]!, caller);
  return {
    services,
    host: host!,
    job,
    states: (...ids: string[]) => ids.flatMap((id) => services.jobs.named(id)).map(stateOf),
    why: (id: string) => services.views.explain(services.jobs.named(id)[0]!, ADMIN),
    submit: (program: keyof typeof PROGRAMS, settings = {}, caller = ADMIN) =>
      services.machineLab.submit([{ command: [program], cwd: "/", ...settings }], caller)[0]!.submission.id,
    pass: (seconds: number) => void vi.advanceTimersByTime(seconds * 1000),
    inSeconds: (seconds: number) => new Date(Date.now() + seconds * 1000).toISOString(),
    /** Calls a route's handler by its name. */
    call: async (name: string, { id = "", body = {}, query = {}, caller = ADMIN } = {}) => {
      const route = ROUTES.find((known) => known.name === name)!;
      const parsed = {
        body: route.body && validate(body, route.body),
        query: route.query && validate(query, route.query),
      };
      const answer = await route.handle({
        parts: services,
        caller,
        id,
        request: { socket: { destroyed: true } },
        response: Object.assign(new EventEmitter(), { locals: {} }),
        ...parsed,
      });
      return isLazyList(answer) ? [...answer] : answer;
    },
  };
}
