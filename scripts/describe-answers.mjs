// Writes dist/api/answers.json: the JSON Schema of each route's answer, made from the types in src/api/answers.ts.
import { writeFileSync } from "node:fs";
import { createGenerator } from "ts-json-schema-generator";

/** The types that the OpenAPI document names, which generated clients rely on. Any other is written out in place. */
const NAMES = {
  AuditEntry: "Change",
  DaemonStatus: "Status",
  DryRun: "DryRun",
  Explanation: "Explanation",
  Failure: "Failure",
  GpuStatus: "Gpu",
  History: "History",
  Job: "Job",
  JobGpuDetail: "JobGpuDetail",
  JobRow: "JobRow",
  JobRun: "Run",
  LabEvent: "Event",
  NodeStatus: "Node",
  Overview: "Overview",
  PolicySettings: "Policy",
  Project: "Project",
  Reservation: "Reservation",
  Sample: "Sample",
  StreamMessage: "StreamMessage",
  UsageRow: "Usage",
  User: "User",
};
const TIME_KEY = /^(at|from|until)$|[a-z](At|Since)$/;

const { definitions } = createGenerator({
  // The compiler's declarations spell out the constant lists, which the generator cannot evaluate.
  path: "dist/api/answers.d.ts",
  skipTypeCheck: true,
  encodeRefs: false,
  // An object stays open to more fields, which later versions may add.
  additionalProperties: true,
}).createSchema("Answers");

function published(key, schema) {
  if (schema?.$ref) {
    const { $ref, ...rest } = schema;
    const type = $ref.replace("#/definitions/", "");
    if (NAMES[type]) return { $ref: `#/components/schemas/${NAMES[type]}`, ...rest };
    return published(key, { ...definitions[type], ...rest });
  }
  return TIME_KEY.test(key) && [schema.type].flat().includes("string") ? { ...schema, format: "date-time" } : schema;
}

const schemas = Object.fromEntries(Object.entries(NAMES).map(([type, name]) => [name, definitions[type]]));
writeFileSync("dist/api/answers.json", JSON.stringify({ answers: definitions.Answers.properties, schemas }, published));
