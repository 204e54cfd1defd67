// The routes that concern the daemon that is asked, even in a pool.

import { requireAdmin } from "../accounts/identity.js";
import type { Tokens } from "../accounts/tokens.js";
import type { Executor } from "../executor/executor.js";
import type { Reloaded } from "../model/lab.js";
import type { EventLog } from "../queue/event-log.js";
import type { JobTable } from "../queue/job-table.js";
import type { LocalMachine } from "../queue/machine.js";
import type { Runner } from "../queue/runner.js";
import type { AuditStore } from "../store/audit.js";
import { closingOf } from "./closing.js";
import { auditQuery, policyChanges, stopRequest, tokenRequest } from "./requests.js";
import { type Auditor, type Route, routesOn } from "./route.js";

export interface DaemonRouteParts {
  machine: LocalMachine;
  executor: Executor;
  jobs: JobTable;
  runner: Runner;
  events: EventLog;
  tokens: Tokens;
  audit: Auditor & { store: AuditStore };
  /** Reads the configuration again. */
  reload(): Promise<Reloaded>;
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
    audited: true,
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
    audited: true,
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
    audited: true,
    handle: ({ parts, caller }) => ({ revoked: parts.tokens.revokeAll(caller) }),
  }),
  route({
    name: "listChanges",
    method: "get",
    path: "/audit",
    summary: "List who changed what: everyone's changes for an administrator, and otherwise the caller's",
    access: "user",
    query: auditQuery,
    handle: ({ parts, caller, query: { since, user = caller.admin ? undefined : caller.user, limit } }) => {
      if (user !== caller.user) requireAdmin(caller, "see what another user changed");
      return parts.audit.store.list({ sinceMs: since ? Date.parse(since) : 0, user, limit });
    },
  }),
  route({
    name: "reload",
    method: "post",
    path: "/reload",
    summary: "Read the configuration again",
    access: "admin",
    audited: true,
    socketOnly: true,
    handle: ({ parts }) => parts.reload(),
  }),
  route({
    name: "stop",
    method: "post",
    path: "/stop",
    summary: "End the daemon. Jobs run on unless they are cancelled first",
    access: "admin",
    audited: true,
    socketOnly: true,
    body: stopRequest,
    handle: async ({ parts: { jobs, runner, machine, stopping }, caller, body, response }) => {
      const closed = closingOf(response);
      if (body.cancel) {
        runner.apply(jobs.active.keys(), { kind: "cancel", by: caller.user, force: false });
        for (const { id } of jobs.admitted) await jobs.until(id, closed);
      }
      closed.addEventListener("abort", () => stopping.abort());
      const { running, queued } = machine.status();
      return { pid: process.pid, running, queued };
    },
  }),
];
