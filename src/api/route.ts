import type { Request, Response } from "express";
import type { z } from "zod";
import type { Caller } from "../accounts/identity.js";
import type { AuditEntry } from "../model/lab.js";

/** A viewer needs no identity, and sees nothing private. */
export type Access = "viewer" | "user" | "admin";

export interface Auditor {
  record(change: Omit<AuditEntry, "at">): void;
}

export interface Call<Parts, A extends Access, Query, Body> {
  parts: Parts;
  caller: A extends "viewer" ? Caller | null : Caller;
  /** The path's one parameter, where it has one. */
  id: string;
  query: Query;
  body: Body;
  request: Request;
  response: Response;
}

export interface Route<Parts = never, A extends Access = Access, Query = unknown, Body = unknown> {
  name: string;
  method: "get" | "post" | "put" | "patch" | "delete";
  /** Below /api/v1. */
  path: string;
  summary: string;
  access: A;
  /** Not offered over TCP, even with a token. */
  socketOnly?: true;
  /** The handler reads or writes raw bytes itself. Any other returns the JSON answer, or an iterable for a list. */
  raw?: true;
  /** Once it has succeeded, it goes into the record of who changed what. */
  audited?: true;
  query?: z.ZodType<Query>;
  body?: z.ZodType<Body>;
  handle(call: Call<Parts, A, Query, Body>): unknown;
}

/** For routes that use these parts of the daemon, infers each handler's argument from its access and schemas. */
export function routesOn<Parts>(): <A extends Access, Query = undefined, Body = undefined>(
  definition: Route<Parts, A, Query, Body>,
) => Route<Parts> {
  return (definition) => definition as Route<Parts>;
}
