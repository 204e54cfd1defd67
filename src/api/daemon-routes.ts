// The routes that concern the daemon that is asked, even in a pool.
import type { Tokens } from "../accounts/tokens.js";
import type { Executor } from "../executor/executor.js";
import type { EventLog } from "../queue/event-log.js";
import type { JobTable } from "../queue/job-table.js";
import type { LocalMachine } from "../queue/machine.js";
import type { Runner } from "../queue/runner.js";
import { closingOf } from "./closing.js";
import { policyChanges, stopRequest, tokenRequest } from "./requests.js";
import { type Route, routesOn } from "./route.js";

export interface DaemonRouteParts {
  machine: LocalMachine;
  executor: Executor;
  jobs: JobTable;
  runner: Runner;
  events: EventLog;
  tokens: Tokens;
  /** Aborted to end the daemon. */
  stopping: AbortController;
}

const route = routesOn<DaemonRouteParts>();

export const DAEMON_ROUTES: Array<Route<DaemonRouteParts>> = [
  route({
    name: "getStatus",
    method: "get",
    path: "/status",
    summary: "Describe the daemon",
    access: "viewer",
    handle: ({ parts }) => parts.machine.daemonStatus(),
  }),
  route({
    name: "getPolicy",
    method: "get",
    path: "/policy",
    summary: "Show the allocation policy",
    access: "viewer",
    handle: ({ parts }) => parts.executor.policy,
  }),
  route({
    name: "changePolicy",
    method: "patch",
    path: "/policy",
    summary: "Switch the policy or its parameters, until the daemon restarts",
    access: "admin",
    body: policyChanges,
    handle: ({ parts: { executor, events }, caller, body }) => {
      executor.setPolicy({ ...executor.policy, ...body });
      const { name, beta, efficiency } = executor.policy;
      events.record("policy", `${caller.user} set the policy to ${name} (beta ${beta}, efficiency ${efficiency}).`);
      return executor.policy;
    },
  }),
  route({
    name: "issueToken",
    method: "post",
    path: "/tokens",
    summary: "Make a bearer token that stands for the caller",
    access: "user",
    socketOnly: true,
    body: tokenRequest,
    handle: ({ parts, caller, body }) => ({
      ...parts.tokens.issue(caller, body.lifeSeconds),
      user: caller.user,
      url: parts.machine.url,
    }),
  }),
  route({
    name: "revokeTokens",
    method: "delete",
    path: "/tokens",
    summary: "Revoke all the caller's tokens",
    access: "user",
    handle: ({ parts, caller }) => ({ revoked: parts.tokens.revokeAll(caller) }),
  }),
  route({
    name: "stop",
    method: "post",
    path: "/stop",
    summary: "End the daemon. Jobs run on unless they are cancelled first",
    access: "admin",
    socketOnly: true,
    body: stopRequest,
    handle: async ({ parts: { jobs, runner, machine, stopping }, caller, body, response }) => {
      const closed = closingOf(response);
      if (body.cancel) {
        runner.apply(jobs.active.keys(), { kind: "cancel", by: caller.user, force: false });
        for (const id of [...jobs.placed.keys()]) await jobs.until(id, closed);
      }
      closed.addEventListener("abort", () => stopping.abort());
      const { running, queued } = machine.status();
      return { pid: process.pid, running, queued };
    },
  }),
];
