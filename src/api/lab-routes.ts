// The routes about machines, users and reservations.
import type { z } from "zod";
import { accountName, mayControl, requireAdmin } from "../accounts/identity.js";
import type { Reservations } from "../accounts/reservations.js";
import { requireGuarantees } from "../accounts/standing.js";
import type { OwnSettings, Users } from "../accounts/users.js";
import { lookupUserAsync } from "../host/system.js";
import { ForbiddenError } from "../model/errors.js";
import type { User } from "../model/lab.js";
import type { JobTable } from "../queue/job-table.js";
import type { Lab } from "../queue/lab.js";
import { listUsers } from "../queue/user-list.js";
import type { UsageQuery } from "../store/usage.js";
import { drainRequest, outsideUsageQuery, reservationRequest, usageQuery, userChanges } from "./requests.js";
import { type Route, routesOn } from "./route.js";

export interface LabRouteParts {
  lab: Lab;
  jobs: JobTable;
  users: Users;
  reservations: Reservations;
}

const route = routesOn<LabRouteParts>();

async function changeUser(
  parts: LabRouteParts,
  nameOrUid: string,
  changes: OwnSettings | null,
): Promise<User | undefined> {
  const name = await accountName(nameOrUid);
  parts.users.noteGroups(name, (await lookupUserAsync(name))?.groups);
  await parts.lab.changeAccount(name, changes);
  return listUsers(parts).find((user) => user.name === name);
}

function rangeOf({ since, until, by, user }: z.output<typeof outsideUsageQuery>): UsageQuery {
  const untilMs = until ? Date.parse(until) : Number.MAX_SAFE_INTEGER;
  return { sinceMs: since ? Date.parse(since) : 0, untilMs, period: by, user };
}

export const LAB_ROUTES: Array<Route<LabRouteParts>> = [
  route({
    name: "listNodes",
    method: "get",
    path: "/nodes",
    summary: "List the machines",
    access: "viewer",
    handle: ({ parts }) => parts.lab.nodes(),
  }),
  route({
    name: "drainNode",
    method: "patch",
    path: "/nodes/:id",
    summary: "Stop or resume starting jobs on a machine",
    access: "admin",
    audited: true,
    body: drainRequest,
    handle: ({ parts, caller, id, body }) => parts.lab.drain(id, body, caller),
  }),
  route({
    name: "forgetNode",
    method: "delete",
    path: "/nodes/:id",
    summary: "Take a machine that is down out of its pool",
    access: "admin",
    audited: true,
    handle: async ({ parts, id }) => {
      await parts.lab.forget(id);
      return { name: id };
    },
  }),
  route({
    name: "listUsers",
    method: "get",
    path: "/users",
    summary: "List users' weights, limits and recent use",
    access: "viewer",
    handle: ({ parts }) => listUsers(parts),
  }),
  route({
    name: "changeUser",
    method: "patch",
    path: "/users/:id",
    summary: "Set a user's weight and limits",
    access: "admin",
    audited: true,
    body: userChanges,
    handle: ({ parts, id, body }) => changeUser(parts, id, body),
  }),
  route({
    name: "resetUser",
    method: "delete",
    path: "/users/:id",
    summary: "Give a user the site's default weight and limits again",
    access: "admin",
    audited: true,
    handle: ({ parts, id }) => changeUser(parts, id, null),
  }),
  route({
    name: "getUsage",
    method: "get",
    path: "/usage",
    summary: "Report CPU, GPU and memory time by user, project or job",
    access: "viewer",
    query: usageQuery,
    handle: ({ parts, query }) => parts.lab.usage({ ...rangeOf(query), subject: query.per, project: query.project }),
  }),
  route({
    name: "getOutsideUsage",
    method: "get",
    path: "/usage/outside",
    summary: "Report what ran outside jobs and logins, by user, program and period",
    access: "viewer",
    query: outsideUsageQuery,
    handle: ({ parts, query }) => parts.lab.outsideUsage(rangeOf(query)),
  }),
  route({
    name: "listReservations",
    method: "get",
    path: "/reservations",
    summary: "List the reservations that have not ended",
    access: "viewer",
    handle: ({ parts }) => parts.reservations.all,
  }),
  route({
    name: "reserve",
    method: "post",
    path: "/reservations",
    summary: "Book cores, memory and GPUs for a period",
    access: "user",
    audited: true,
    body: reservationRequest,
    handle: async ({ parts: { lab, users }, caller, body }) => {
      requireGuarantees(caller, users.settingsOf(caller.user), "A reservation");
      const user = body.user === undefined ? caller.user : await accountName(body.user);
      if (user !== caller.user) requireAdmin(caller, "book for another user");
      return lab.reserve({ ...body, user }, caller);
    },
  }),
  route({
    name: "cancelReservation",
    method: "delete",
    path: "/reservations/:id",
    summary: "Give a reservation up",
    access: "user",
    audited: true,
    handle: async ({ parts: { lab, reservations }, caller, id }) => {
      const reservation = reservations.find(id);
      if (!mayControl(caller, reservation))
        throw new ForbiddenError(`Reservation ${reservation.id} is for ${reservation.user}.`);
      await lab.cancelReservation(reservation, caller);
      return reservation;
    },
  }),
];
