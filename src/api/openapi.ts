import { readFileSync } from "node:fs";
import { z } from "zod";
import { packagePath, packageVersion } from "../host/install.js";
import type { Access, Route } from "./route.js";

type Json = Record<string, unknown>;

const WHO: Record<Access, string> = {
  viewer: "Any viewer may call it.",
  user: "It needs a token, or the Unix socket.",
  admin: "It is for administrators.",
};

/** The build makes these from the types in answers.ts. */
const { answers, schemas } = JSON.parse(readFileSync(packagePath("dist/api/answers.json"), "utf8")) as {
  answers: Record<string, Json>;
  schemas: Record<string, Json>;
};

/** A schema that is only a constant names a media type. */
function contentOf(schema: Json = {}): Json {
  return typeof schema.const === "string" ? { [schema.const]: {} } : { "application/json": { schema } };
}

function requestBodyOf(body: z.ZodType): Json {
  const { $schema: _dialect, ...schema } = z.toJSONSchema(body, { io: "input" });
  return { required: !body.safeParse({}).success, content: contentOf(schema) };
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
  const upload = raw && method === "put" ? { content: { "application/octet-stream": {} } } : undefined;
  return {
    operationId: name,
    summary,
    description: socketOnly ? `Only on the Unix socket.${access === "admin" ? ` ${WHO.admin}` : ""}` : WHO[access],
    tags: [path.split("/")[1]],
    security: socketOnly ? [] : [...(access === "viewer" ? [{}] : []), { token: [] }],
    parameters: [...id, ...(query ? queryParameters(query) : [])],
    requestBody: body ? requestBodyOf(body) : upload,
    responses: {
      200: { description: "Done.", content: contentOf(answers[name]) },
      default: {
        description: "Refused or failed, with the cause and the remedy.",
        content: contentOf(answers.failure),
      },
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
  const messages = {
    description: "A snapshot, and then an update each second.",
    content: contentOf(answers.openStream),
  };
  paths["/stream"] = {
    get: { operationId: "openStream", summary: "Open the WebSocket", tags: ["stream"], responses: { 101: messages } },
  };
  return {
    openapi: "3.1.0",
    info: { title: "Fairwarp", version: packageVersion(), license: { name: "MIT", identifier: "MIT" } },
    // Relative to this document, which holds behind a proxy too.
    servers: [{ url: "." }],
    paths,
    components: {
      schemas,
      securitySchemes: { token: { type: "http", scheme: "bearer", description: "From `fairwarp token`." } },
    },
  };
}
