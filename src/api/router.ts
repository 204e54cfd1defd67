import express, {
  type ErrorRequestHandler,
  type NextFunction,
  type Request,
  type Response,
  type Router,
} from "express";
import type { Logger } from "pino";
import { type Caller, requireAdmin } from "../accounts/identity.js";
import { parseRequestJson } from "../input/json.js";
import { validate } from "../input/validate.js";
import {
  ForbiddenError,
  InputError,
  messageOf,
  NotFoundError,
  RefusedError,
  UnauthenticatedError,
} from "../model/errors.js";
import { MAX_REQUEST_BYTES } from "../model/job.js";
import { formatSize } from "../model/units.js";
import { describeDamage, isDamage, isStorageError } from "../store/database.js";
import { isLazyList, sendList } from "./lists.js";
import { TooManyError } from "./rationing.js";
import type { Auditor, Route } from "./route.js";

export const API_ROOT: string = "/api/v1";

export interface Transport {
  isSocket: boolean;
  /** Null for a viewer. */
  identify(request: Request): Promise<Caller | null> | Caller | null;
}

/** The REST API, the same on the Unix socket and over TCP but for who the caller is. Mount it at `API_ROOT`. */
export function apiRouter<Parts>(
  parts: NoInfer<Parts> & { log: Logger; audit?: Auditor },
  routes: ReadonlyArray<Route<Parts>>,
  transport: Transport,
): Router {
  const router = express.Router();
  const readBody = express.raw({ limit: MAX_REQUEST_BYTES, type: () => true });
  for (const route of routes) {
    // The caller is checked before the body is read, so that a stranger cannot make us parse one.
    const authorize = async (request: Request, response: Response, next: NextFunction): Promise<void> => {
      response.locals.caller = authorized(await transport.identify(request), route, transport);
      next();
    };
    router[route.method](
      route.path,
      authorize,
      ...(route.body ? [readBody] : []),
      async (request: Request, response: Response) => {
        const call = {
          parts,
          caller: response.locals.caller,
          id: String(request.params.id ?? ""),
          query: route.query && validate({ ...request.query }, route.query),
          body: route.body && validate(parseRequestJson(request.body), route.body),
          request,
          response,
        };
        const answer = await route.handle(call);
        if (route.audited) {
          // A handler gives the full id where the caller may have typed `last`.
          const target = response.locals.target ?? (call.id || null);
          parts.audit?.record({
            user: call.caller.user,
            action: route.name,
            target,
            details: { ...(call.body as object) },
          });
        }
        if (isLazyList(answer)) await sendList(answer, response);
        else if (!route.raw) response.json(answer);
      },
    );
  }
  router.use(() => {
    throw new NotFoundError(
      "There is no such route, or it takes another method. If Fairwarp was upgraded, restart the daemon.",
    );
  });
  return router.use(errorHandler(parts.log));
}

export function errorHandler(log: Logger): ErrorRequestHandler {
  return (error: unknown, _request, response, _next) => {
    if (response.headersSent) return void response.destroy();
    const [status, message] = describeError(error);
    if (status >= 500) log.error({ err: error }, "a request failed");
    if (status === 401) response.set("www-authenticate", "Bearer");
    response.status(status).json({ error: message });
  };
}

function authorized(caller: Caller | null, route: Route, transport: Transport): Caller | null {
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
  if (isDamage(error)) return [500, `The database cannot be used: ${describeDamage(error)}`];
  if (isStorageError(error))
    return [507, `Nothing was changed, because the database cannot be written: ${messageOf(error)}.`];
  // Express marks what it cannot parse with a status of its own.
  const { status } = error as { status?: number };
  if (status === 413) return [413, `The request is larger than the limit of ${formatSize(MAX_REQUEST_BYTES)}.`];
  if (status !== undefined && status < 500) return [400, `The request is malformed: ${messageOf(error)}`];
  return [500, "The daemon failed to answer. Its log has the cause."];
}
