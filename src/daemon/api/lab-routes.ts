import { packageVersion } from "../../host/install.js";
import { lookupUser } from "../../host/system.js";
import { InputError, RefusedError } from "../../model/errors.js";
import type { DaemonStatus, NodeStatus, User } from "../../model/lab.js";
import { quoted } from "../../model/text.js";
import { perform } from "../actions.js";
import { ForbiddenError, mayControl, NotFoundError, requireAdmin } from "../identity.js";
import type { Services } from "../services.js";
import { requireGuarantees } from "../standing.js";
import { whenEnded } from "./job-routes.js";
import {
  drainRequest,
  policyChanges,
  reservationRequest,
  stopRequest,
  tokenRequest,
  usageQuery,
  userChanges,
} from "./requests.js";
import { type Route, route } from "./route.js";

export function statusOf({ config, url, startedAtMs, sharing, policies, host }: Services): DaemonStatus {
  return {
    version: packageVersion(),
    node: config.node,
    pid: process.pid,
    url,
    startedAt: new Date(startedAtMs).toISOString(),
    multiUser: config.multiUser,
    simulated: host.simulated,
    policy: sharing.policy,
    policies: policies.names,
    cpuControl: host.processes.mechanism,
    cpuControlReason: host.processes.mechanismReason,
    gpuProblem: host.hooks.gpuProblem,
  };
}

export function nodeOf({ machine, jobs, runner, url }: Services): NodeStatus {
  const queued = jobs.unfinished().filter(({ state }) => state === "queued").length;
  return { ...machine.status([...runner.placed.values()]), queued, url, group: null, lead: false, advice: null };
}

export function usersOf({ users, jobs }: Services): User[] {
  const active = [...jobs.active.values()];
  const names = new Set([...users.names, ...active.map((job) => job.submission.user)]);
  return [...names].sort().map((name) => {
    const own = active.filter((job) => job.submission.user === name);
    const queued = own.filter((job) => job.state === "queued").length;
    return {
      name,
      ...users.settingsOf(name),
      recentUseSeconds: users.recentUseSeconds(name, Date.now()),
      running: own.length - queued,
      queued,
    };
  });
}

/** A user's name from a name or a uid. A uid that has no account stands for itself. */
export function accountName(nameOrUid: string): string {
  const isUid = /^\d{1,9}$/.test(nameOrUid);
  const name = lookupUser(isUid ? Number(nameOrUid) : nameOrUid)?.name ?? (isUid ? nameOrUid : null);
  if (name === null) throw new InputError(`There is no user ${quoted(nameOrUid)} on this machine.`);
  return name;
}

export function noSuchMachine(name: string): never {
  throw new NotFoundError(`There is no machine ${quoted(name)}. \`fairwarp nodes\` lists them.`);
}

export const LAB_ROUTES: Route[] = [
  route({
    name: "getStatus",
    method: "get",
    path: "/status",
    summary: "Describe the daemon",
    access: "viewer",
    handle: ({ services }) => statusOf(services),
  }),
  route({
    name: "getPolicy",
    method: "get",
    path: "/policy",
    summary: "Show the allocation policy",
    access: "viewer",
    handle: ({ services }) => services.sharing.policy,
  }),
  route({
    name: "changePolicy",
    method: "patch",
    path: "/policy",
    summary: "Switch the policy or its parameters, until the daemon restarts",
    access: "admin",
    body: policyChanges,
    handle: ({ services: { sharing, events }, caller, body }) => {
      sharing.setPolicy({ ...sharing.policy, ...body });
      const { name, beta, efficiency } = sharing.policy;
      events.record("policy", `${caller.user} set the policy to ${name} (beta ${beta}, efficiency ${efficiency}).`);
      return sharing.policy;
    },
  }),
  route({
    name: "listNodes",
    method: "get",
    path: "/nodes",
    summary: "List the machines",
    access: "viewer",
    handle: ({ services }) => [nodeOf(services)],
  }),
  route({
    name: "drainNode",
    method: "patch",
    path: "/nodes/:id",
    summary: "Stop or resume starting jobs on a machine",
    access: "admin",
    body: drainRequest,
    handle: ({ services, caller, id, body: { draining, reason } }) => {
      if (id !== services.machine.name) noSuchMachine(id);
      services.machine.setDraining(draining, reason);
      services.events.record("drain", `${caller.user} ${draining ? "drained" : "reopened"} ${id}.`);
      services.dispatcher.pass();
      return nodeOf(services);
    },
  }),
  route({
    name: "forgetNode",
    method: "delete",
    path: "/nodes/:id",
    summary: "Take a machine that is down out of its pool",
    access: "admin",
    handle: () => {
      throw new RefusedError("This machine is not in a pool.");
    },
  }),
  route({
    name: "listUsers",
    method: "get",
    path: "/users",
    summary: "List users' weights, limits and recent use",
    access: "viewer",
    handle: ({ services }) => usersOf(services),
  }),
  route({
    name: "changeUser",
    method: "patch",
    path: "/users/:id",
    summary: "Set a user's weight and limits",
    access: "admin",
    body: userChanges,
    handle: ({ services, id, body }) => {
      const name = accountName(id);
      services.users.change(name, body);
      services.dispatcher.pass();
      return usersOf(services).find((user) => user.name === name);
    },
  }),
  route({
    name: "getUsage",
    method: "get",
    path: "/usage",
    summary: "Report CPU and GPU time by user and period",
    access: "viewer",
    query: usageQuery,
    handle: ({ services: { jobs, runner, ledger }, query: { since, until, by, user } }) => {
      jobs.flush(runner.placed.values());
      return ledger.report({
        sinceMs: since ? Date.parse(since) : 0,
        untilMs: until ? Date.parse(until) : Number.MAX_SAFE_INTEGER,
        period: by,
        user,
      });
    },
  }),
  route({
    name: "listReservations",
    method: "get",
    path: "/reservations",
    summary: "List the reservations that have not ended",
    access: "viewer",
    handle: ({ services }) => services.reservations.all,
  }),
  route({
    name: "reserve",
    method: "post",
    path: "/reservations",
    summary: "Book cores, memory and GPUs for a period",
    access: "user",
    body: reservationRequest,
    handle: ({ services: { users, reservations, dispatcher, events }, caller, body }) => {
      requireGuarantees(caller, users.settingsOf(caller.user), "A reservation");
      const user = body.user === undefined ? caller.user : accountName(body.user);
      if (user !== caller.user) requireAdmin(caller, "book for another user");
      const nowMs = Date.now();
      const booked = reservations.book({ ...body, user }, dispatcher.snapshot([], nowMs), nowMs);
      events.record("reservation", `${caller.user} booked ${booked.id}.`);
      dispatcher.pass();
      return booked;
    },
  }),
  route({
    name: "cancelReservation",
    method: "delete",
    path: "/reservations/:id",
    summary: "Give a reservation up",
    access: "user",
    handle: ({ services: { reservations, dispatcher, events }, caller, id }) => {
      const reservation = reservations.find(id);
      if (!mayControl(caller, reservation))
        throw new ForbiddenError(`Reservation ${reservation.id} is for ${reservation.user}.`);
      reservations.remove(reservation.id);
      events.record("reservation", `${caller.user} gave up ${reservation.id}.`);
      dispatcher.pass();
      return reservation;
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
    handle: ({ services, caller, body }) => ({
      ...services.tokens.issue(caller, body.lifeSeconds),
      user: caller.user,
      url: services.url,
    }),
  }),
  route({
    name: "revokeTokens",
    method: "delete",
    path: "/tokens",
    summary: "Revoke all the caller's tokens",
    access: "user",
    handle: ({ services, caller }) => ({ revoked: services.tokens.revokeAll(caller) }),
  }),
  route({
    name: "stop",
    method: "post",
    path: "/stop",
    summary: "End the daemon. Jobs run on unless they are cancelled first",
    access: "admin",
    socketOnly: true,
    body: stopRequest,
    handle: async ({ services, caller, body, response }) => {
      if (body.cancel) {
        perform(services, services.jobs.unfinished(), caller, { kind: "cancel", force: false });
        await whenEnded(services, response, () => services.runner.placed.size === 0);
      }
      response.on("close", () => services.stopping.abort());
      const { running, queued } = nodeOf(services);
      return { pid: process.pid, running, queued };
    },
  }),
];
