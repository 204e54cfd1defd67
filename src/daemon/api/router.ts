import express, {
  type ErrorRequestHandler,
  type NextFunction,
  type Request,
  type Response,
  type Router,
} from "express";
import { validate } from "../../input/validate.js";
import { InputError, messageOf, RefusedError } from "../../model/errors.js";
import { MAX_REQUEST_BYTES } from "../../model/job.js";
import { plural } from "../../model/text.js";
import { formatSize } from "../../model/units.js";
import { isStorageError } from "../../store/database.js";
import { type Caller, ForbiddenError, NotFoundError, requireAdmin } from "../identity.js";
import { MONITOR_ROUTES } from "../monitor/routes.js";
import type { Services } from "../services.js";
import { JOB_ROUTES } from "./job-routes.js";
import { LAB_ROUTES } from "./lab-routes.js";
import { TooManyError } from "./rationing.js";
import type { Route } from "./route.js";

export const API_ROOT: string = "/api/v1";
export const ROUTES: readonly Route[] = [...JOB_ROUTES, ...LAB_ROUTES, ...MONITOR_ROUTES];
/** Each faulty value costs far more memory than its text. The longest command that Linux runs has fewer words. */
const MAX_REQUEST_VALUES = 250_000;

export class UnauthenticatedError extends RefusedError {}

export interface Transport {
  isSocket: boolean;
  /** The caller is another machine of the pool, which asks only about this one. */
  isPeer?: true;
  /** Null for a viewer. */
  identify(request: Request): Caller | null;
}

/** The REST API, the same on the Unix socket and over TCP but for who the caller is. Mount it at `API_ROOT`. */
export function apiRouter(services: Services, transport: Transport, routes: readonly Route[] = ROUTES): Router {
  const router = express.Router();
  const readJson = express.json({ limit: MAX_REQUEST_BYTES, type: () => true });
  for (const route of routes) {
    // The caller is checked before the body is read, so that a stranger cannot make us parse one.
    const authorize = (request: Request, response: Response, next: NextFunction): void => {
      response.locals.caller = authorizedCaller(route, transport, request);
      next();
    };
    router[route.method](
      route.path,
      authorize,
      ...(route.body ? [readJson] : []),
      async (request: Request, response: Response) => {
        const acrossPool = transport.isPeer ? undefined : services.pool?.handlers[route.name];
        const call = {
          services,
          caller: response.locals.caller,
          id: String(request.params.id ?? ""),
          query: route.query && validate({ ...request.query }, route.query),
          body: route.body && validate(withinValueLimit(request.body ?? {}), route.body),
          request,
          response,
        };
        const answer = await (acrossPool ? acrossPool(call, route) : route.handle(call));
        if (!route.raw) response.json(answer);
      },
    );
  }
  router.use(() => {
    throw new NotFoundError("There is no such route. If Fairwarp was upgraded, restart the daemon.");
  });
  return router.use(errorHandler(services));
}

export function errorHandler({ log }: Services): ErrorRequestHandler {
  return (error: unknown, _request, response, _next) => {
    if (response.headersSent) return void response.destroy();
    const [status, message] = describeError(error);
    if (status >= 500) log.error({ err: error }, "a request failed");
    if (status === 401) response.set("www-authenticate", "Bearer");
    response.status(status).json({ error: message });
  };
}

function withinValueLimit(body: unknown): unknown {
  const values = [body];
  for (const value of values) {
    if (typeof value !== "object" || value === null) continue;
    for (const inner of Array.isArray(value) ? value : Object.values(value)) {
      if (values.push(inner) <= MAX_REQUEST_VALUES) continue;
      throw new InputError(`The request holds more than the limit of ${plural(MAX_REQUEST_VALUES, "value")}.`);
    }
  }
  return body;
}

function authorizedCaller(route: Route, transport: Transport, request: Request): Caller | null {
  const caller = transport.identify(request);
  if (route.access === "viewer") return caller;
  if (!caller) throw new UnauthenticatedError("This needs a bearer token. Make one with `fairwarp token`.");
  if (route.socketOnly && !transport.isSocket)
    throw new ForbiddenError("This is offered only on the daemon's Unix socket.");
  if (route.access === "admin") requireAdmin(caller, "do that");
  return caller;
}

export function describeError(error: unknown): [status: number, message: string] {
  if (error instanceof TooManyError) return [429, error.message];
  if (error instanceof InputError) return [400, error.message];
  if (error instanceof UnauthenticatedError) return [401, error.message];
  if (error instanceof ForbiddenError) return [403, error.message];
  if (error instanceof NotFoundError) return [404, error.message];
  if (error instanceof RefusedError) return [409, error.message];
  if (isStorageError(error))
    return [507, `Nothing was changed, because the database cannot be written: ${messageOf(error)}.`];
  // Express marks what it cannot parse with a status of its own.
  const { status } = error as { status?: number };
  if (status === 413) return [413, `The request is larger than the limit of ${formatSize(MAX_REQUEST_BYTES)}.`];
  if (status !== undefined && status < 500) return [400, `The request is malformed: ${messageOf(error)}`];
  return [500, "The daemon failed to answer. Its log has the cause."];
}
