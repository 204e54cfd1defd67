import type { Executor } from "../executor/executor.js";
import type { Reloaded } from "../model/lab.js";
import type { Dispatcher } from "../queue/dispatcher.js";
import type { EventLog } from "../queue/event-log.js";
import type { LoginJobs } from "../queue/logins.js";
import { type Config, configOf, type Settings } from "./config.js";

/** The parts read these from the configuration each time that they use them. */
const RELOADABLE: ReadonlyArray<keyof Settings> = [
  "admins",
  "govern",
  "maxRunning",
  "memory",
  "halfLife",
  "preemptionK",
  "preemptionObjectives",
  "limits",
  "defaultTime",
  "maxTime",
  "defaultMem",
  "idleAfter",
  "idleAction",
  "gpuSwap",
  "logLimit",
  "userLogLimit",
  "totalLogLimit",
  "keepLogs",
  "keepJobs",
  "prolog",
  "epilog",
  "notifyCommand",
  "hookTimeout",
  "gpuNames",
  "policy",
  "beta",
  "efficiency",
];

interface Parts {
  config: Config;
  executor: Executor;
  dispatcher: Dispatcher;
  events: EventLog;
  logins: LoginJobs;
}

/** Takes from a fresh configuration all that can change while the daemon runs. */
export function applyConfig(
  { config, executor, dispatcher, events, logins }: Parts,
  { settings: fresh }: Config,
): Reloaded {
  const keys = Object.keys({ ...config.settings, ...fresh }) as Array<keyof Settings>;
  // They are compared as text, since the order of `limits` counts.
  const differing = keys.filter((key) => JSON.stringify(config.settings[key]) !== JSON.stringify(fresh[key]));
  // A policy's module is loaded only at the start.
  const isLoaded = executor.facts.policyNames.includes(fresh.policy);
  const canGovern = config.multiUser && executor.facts.mechanism.startsWith("cgroup");
  const changed = differing.filter(
    (key) => RELOADABLE.includes(key) && (key !== "policy" || isLoaded) && (key !== "govern" || canGovern),
  );
  const changes = Object.fromEntries(changed.map((key) => [key, fresh[key]]));
  Object.assign(config, configOf({ ...config.settings, ...changes }));

  if (changed.includes("govern")) logins.reconsider();
  if (changed.some((key) => key === "policy" || key === "beta" || key === "efficiency")) {
    const { beta, efficiency } = config;
    const name = changed.includes("policy") ? config.policy : executor.policy.name;
    executor.setPolicy({ name, beta, efficiency });
    events.record("policy", `A reload set the policy to ${name} (beta ${beta}, efficiency ${efficiency}).`);
  }
  events.record(
    "daemon",
    `The configuration was read again${changed.length > 0 ? `, and changed ${changed.join(", ")}` : ""}.`,
  );
  dispatcher.pass();
  return { changed, needRestart: differing.filter((key) => !changed.includes(key)) };
}

export async function withWarnings(reloaded: Reloaded, logins: LoginJobs): Promise<Reloaded> {
  const warnings = await logins.doubtsAboutNames();
  return warnings.length > 0 ? { ...reloaded, warnings } : reloaded;
}
