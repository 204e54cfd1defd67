import type { Request, Response } from "express";
import type { z } from "zod";
import type { Caller } from "../identity.js";
import type { Services } from "../services.js";

/** A viewer needs no identity, and sees nothing private. */
export type Access = "viewer" | "user" | "admin";

export interface Call<A extends Access, Query, Body> {
  services: Services;
  caller: A extends "viewer" ? Caller | null : Caller;
  /** The path's one parameter, where it has one. */
  id: string;
  query: Query;
  body: Body;
  request: Request;
  response: Response;
}

export interface Route<A extends Access = Access, Query = unknown, Body = unknown> {
  name: string;
  method: "get" | "post" | "put" | "patch" | "delete";
  /** Below /api/v1. */
  path: string;
  summary: string;
  access: A;
  /** Not offered over TCP, even with a token. */
  socketOnly?: true;
  /** The handler reads or writes raw bytes itself. Any other returns the JSON answer. */
  raw?: true;
  query?: z.ZodType<Query>;
  body?: z.ZodType<Body>;
  handle(call: Call<A, Query, Body>): unknown;
}

/** Infers a handler's argument from its route's access and schemas. */
export function route<A extends Access, Query = undefined, Body = undefined>(definition: Route<A, Query, Body>): Route {
  return definition as Route;
}
