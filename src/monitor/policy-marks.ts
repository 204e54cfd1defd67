import { isDeepStrictEqual } from "node:util";
import type { Logger } from "pino";
import type { Executor } from "../executor/executor.js";
import type { PolicySettings } from "../model/lab.js";
import type { EventLog } from "../queue/event-log.js";
import type { Database } from "../store/database.js";
import { Documents } from "../store/documents.js";

const POLICY_KEY = "lastPolicy";

interface PolicyMarkParts {
  database: Database;
  executor: Pick<Executor, "policy">;
  events: EventLog;
  log: Logger;
}

function describe({ name, beta, efficiency }: PolicySettings): string {
  return `${name} (beta ${beta}, efficiency ${efficiency})`;
}

/** A daemon starts with the configured policy. If the one before it ended with another, the history must show a change. */
export function markPolicyAtStart({ database, executor, events, log }: PolicyMarkParts): void {
  const properties = new Documents<PolicySettings>(database, "properties");
  const remember = (): void => {
    try {
      properties.set(POLICY_KEY, executor.policy);
    } catch (error) {
      log.error({ err: error }, "cannot store the policy");
    }
  };
  events.on("event", ({ kind }) => kind === "policy" && remember());
  const last = properties.get(POLICY_KEY);
  if (last === undefined) remember();
  else if (!isDeepStrictEqual(last, executor.policy)) {
    events.record("policy", `A restart set the policy to ${describe(executor.policy)}. It was ${describe(last)}.`);
  }
}
