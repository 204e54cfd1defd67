import { z } from "zod";
import { packageVersion } from "../host/install.js";
import { ANSWERS, failure, NAMED_SCHEMAS, streamMessage } from "./answers.js";
import type { Access, Route } from "./route.js";

type Json = Record<string, unknown>;

const WHO: Record<Access, string> = {
  viewer: "Any viewer may call it.",
  user: "It needs a token, or the Unix socket.",
  admin: "It is for administrators.",
};

function pointerTo(id: string): string {
  return `#/components/schemas/${id}`;
}

function bare({ $schema: _dialect, $id: _id, ...schema }: z.core.JSONSchema.BaseSchema): Json {
  return schema;
}

/** Read as input, an object stays open to more fields, which later versions may add. */
function jsonSchemaOf(schema: z.ZodType): Json {
  const id = NAMED_SCHEMAS.get(schema)?.id;
  if (id) return { $ref: pointerTo(id) };
  if (schema instanceof z.ZodArray) return { type: "array", items: jsonSchemaOf(schema.element as z.ZodType) };
  return bare(z.toJSONSchema(schema, { io: "input" }));
}

function contentOf(answer: z.ZodType | string): Json {
  return typeof answer === "string" ? { [answer]: {} } : { "application/json": { schema: jsonSchemaOf(answer) } };
}

/** A query's values arrive as text, so its output says more about them than its input does. */
function queryParameters(query: z.ZodType): Json[] {
  const { required = [] } = z.toJSONSchema(query, { io: "input" });
  const properties = z.toJSONSchema(query).properties as Record<string, Json>;
  return Object.entries(properties).map(([name, { description, ...schema }]) => ({
    name,
    in: "query",
    required: required.includes(name),
    description,
    schema,
  }));
}

function operationOf({ name, method, path, summary, access, socketOnly, raw, query, body }: Route): Json {
  const id = path.includes(":id") ? [{ name: "id", in: "path", required: true, schema: { type: "string" } }] : [];
  const upload = raw && method === "put" ? { content: contentOf("application/octet-stream") } : undefined;
  return {
    operationId: name,
    summary,
    description: socketOnly ? `Only on the Unix socket.${access === "admin" ? ` ${WHO.admin}` : ""}` : WHO[access],
    tags: [path.split("/")[1]],
    security: socketOnly ? [] : [...(access === "viewer" ? [{}] : []), { token: [] }],
    parameters: [...id, ...(query ? queryParameters(query) : [])],
    requestBody: body ? { required: !body.safeParse({}).success, content: contentOf(body) } : upload,
    responses: {
      200: { description: "Done.", content: contentOf(ANSWERS[name] ?? "application/json") },
      default: { description: "Refused or failed, with the cause and the remedy.", content: contentOf(failure) },
    },
  };
}

/** The REST API as OpenAPI 3.1, made from the routes and from the schemas that check their requests. */
export function openApiDocument(routes: readonly Route[]): Json {
  const paths: Record<string, Json> = {};
  for (const route of routes) {
    const path = route.path.replace(":id", "{id}");
    paths[path] = { ...paths[path], [route.method]: operationOf(route) };
  }
  const messages = { description: "A snapshot, and then an update each second.", content: contentOf(streamMessage) };
  paths["/stream"] = {
    get: { operationId: "openStream", summary: "Open the WebSocket", tags: ["stream"], responses: { 101: messages } },
  };
  const { schemas } = z.toJSONSchema(NAMED_SCHEMAS, { io: "input", uri: pointerTo });
  return {
    openapi: "3.1.0",
    info: { title: "Fairwarp", version: packageVersion(), license: { name: "MIT", identifier: "MIT" } },
    // Relative to this document, which holds behind a proxy too.
    servers: [{ url: "." }],
    paths,
    components: {
      schemas: Object.fromEntries(Object.entries(schemas).map(([id, schema]) => [id, bare(schema)])),
      securitySchemes: { token: { type: "http", scheme: "bearer", description: "From `fairwarp token`." } },
    },
  };
}
