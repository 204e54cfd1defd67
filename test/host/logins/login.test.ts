import { expect, test } from "vitest";
import { Login } from "../../../src/host/logins/login.js";
import type { ProcessDescription, ProcessSource } from "../../../src/host/outside/proc.js";
import { KnownProcess } from "../../../src/host/outside/process-watch.js";

type Behaviour = (seconds: number) => Partial<ProcessDescription> & { cores?: number };

/** The lanes that a process is in, second by second. */
function lanesOf(behave: Behaviour): string {
  let nowSeconds = 0;
  const describe = () => ({ sleeps: 0, reapedSeconds: 0, threads: 1, isReady: false, ...behave(nowSeconds) });
  const login = new Login("login", 1000, { describe, queuedSeconds: () => 0 } as unknown as ProcessSource, 0);
  const process = new KnownProcess(1, describe() as ProcessDescription, 0, 0, 0);
  login.add(process);
  let lanes = "";
  for (; nowSeconds <= 6; nowSeconds += 0.25) {
    const { cores = 0 } = behave(nowSeconds);
    if (cores > 0) {
      process.busyUntilSeconds = nowSeconds + 2;
      login.charge(process, cores / 4);
    }
    login.measure(nowSeconds);
    if (Number.isInteger(nowSeconds)) lanes += login.lanes.get(process)![0];
  }
  return lanes;
}

test.for<[string, string, Behaviour]>([
  ["a loop, until it stops", "pbbbppp", (seconds) => (seconds <= 3 ? { cores: 1, isReady: true } : { sleeps: 1 })],
  ["a loop that is given no time", "pbbbbbb", (seconds) => ({ cores: seconds === 0 ? 0.1 : 0, isReady: true })],
  ["a light process that is starved", "ppppppp", (seconds) => ({ cores: 0.1, isReady: true, sleeps: 10 * seconds })],
  ["make, with short tasks", "ppbbbbb", (seconds) => ({ cores: 0.01, reapedSeconds: seconds })],
  ["a shell whose long command ends", "ppppppp", (seconds) => ({ cores: 0.01, reapedSeconds: seconds < 3 ? 0 : 100 })],
])("%s has the lanes %s", ([, lanes, behave]) => expect(lanesOf(behave)).toBe(lanes));
