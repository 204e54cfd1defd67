import { readFileSync } from "node:fs";
import { z } from "zod";

const text = readFileSync(new URL("../../dist/api/answers.json", import.meta.url), "utf8");
// The published schemas allow more fields, but a real answer must have none that they leave out.
const { answers, schemas } = JSON.parse(text.replaceAll("#/components/schemas/", "#/$defs/"), (_, value) =>
  value?.type === "object" && value.properties ? { additionalProperties: false, ...value } : value,
);

export const describedAnswers: string[] = Object.keys(answers);

/** Checks an answer against what the OpenAPI document says of its route. */
export function answerSchema(route: string): z.ZodType {
  return z.fromJSONSchema({ ...answers[route], $defs: schemas });
}
