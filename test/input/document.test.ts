import fc from "fast-check";
import { describe, expect, test, vi } from "vitest";
import { z } from "zod";
import { parseDocument } from "../../src/input/document.js";
import { durationField, namedValues, sizeField, uniqueNames } from "../../src/input/fields.js";
import { parseRequestJson } from "../../src/input/json.js";
import { validate } from "../../src/input/validate.js";
import { InputError } from "../../src/model/errors.js";

const workload = z.strictObject({
  name: z.string(),
  cpu: durationField().optional(),
  memory: sizeField().optional(),
  maxRate: z.number().positive().optional(),
  preempt: z.enum(["suspend", "never"]).optional(),
  command: z.union([z.string(), z.array(z.string())]).optional(),
  demand: namedValues(z.number()).optional(),
});
const schema = z.strictObject({ workloads: z.array(workload).min(1).superRefine(uniqueNames) });
const read = (text: string) => parseDocument(text, "mix", schema);
const withField = (field: string) => `workloads:\n  - name: a\n  - name: b\n    ${field}\n`;

describe("documents", () => {
  test.each([
    "workloads:\n  - { name: a, cpu: 3ms, memory: 1K }\n",
    "---\r\nworkloads:\r\n  - name: a\r\n    <<: { cpu: 3ms, memory: 1K }\r\n---\r\n",
    '{"workloads": [{"name": "a", "cpu": "3ms", "memory": "1K"}]}',
    "{'workloads': [{'name': 'a', 'cpu': '3ms', 'memory': '1K'},],}",
  ])("reads %j", (text) => {
    expect(read(text)).toEqual({ workloads: [{ name: "a", cpu: 0.003, memory: 1024 }] });
  });

  test.each([
    ["max_rate: 3", 'workloads[1].max_rate is an unknown key. Did you mean "maxRate"?'],
    ["colour: red", "workloads[1].colour is an unknown key. Use one of: name, cpu,"],
    ["maxRate: fast", 'workloads[1].maxRate must be a number, not the text "fast".'],
    ["maxRate: -1", "workloads[1].maxRate must be more than 0, not -1."],
    ["maxRate:", "workloads[1].maxRate is empty. Give a number."],
    ["cpu: 3", 'workloads[1].cpu: "3" has no unit.'],
    ["cpu: [3]", "workloads[1].cpu must be a duration such as"],
    ["preempt: suspnd", 'workloads[1].preempt cannot be "suspnd". Did you mean "suspend"?'],
    ["command: [sleep, 1]", "workloads[1].command[1] must be text, not 1. Put it in quotes."],
    ["command: 7", "workloads[1].command must be text, or a list, not 7."],
    ["demand: { gpu: x }", "workloads[1].demand.gpu must be a number"],
    ["name: c", 'the key "name" is a duplicate.'],
    ["command: *.sh", 'the alias ".sh" has no anchor'],
  ])("gives the line and cause for %s", (field, message) => {
    expect(() => read(withField(field))).toThrow(`mix, line 4: ${message}`);
  });

  test("takes keys and choices in any letter case, but keeps that of names", () => {
    expect(read("Workloads:\n  - { NAME: Ab, maxrate: 2, Preempt: NEVER, demand: { GPU: 1 } }\n")).toEqual({
      workloads: [{ name: "Ab", maxRate: 2, preempt: "never", demand: new Map([["GPU", 1]]) }],
    });
    expect(() => read(withField("Name: c"))).toThrow("line 4: workloads[1].Name is an unknown key");
    expect(() => read(withField("MaxRate: -1"))).toThrow(/line [34]: workloads\[1\].maxRate must be more than 0/);
  });

  test("gives lines in JSON", () => {
    const json = (second: string) => `{"workloads": [\n{"name": "a\\"[,"},\n${second}\n]}`;
    expect(() => read(json('{"name": "b",\n"maxRat": 1}'))).toThrow("line 4: workloads[1].maxRat is an unknown");
    expect(() => read(json("{}"))).toThrow("line 3: workloads[1].name is missing");
    expect(() => read(json('{"name": "b",\n"n\\u0061me": "c"}'))).toThrow('line 4: the key "name" is a duplicate');
    expect(() => read(json('{"name": "a\\"[,"}'))).toThrow(/line 3: workloads\[1\].name: .* is a duplicate/);
    expect(() => read(json('{"name": "b" "cpu": 1}'))).toThrow("mix, line 3: ");
  });

  test("keeps __proto__ as an ordinary name", () => {
    const json = '{"workloads": [{"name": "a", "demand": {"__proto__": 2}}]}';
    for (const text of [json, `# YAML\n${json}`]) expect(read(text).workloads[0].demand.get("__proto__")).toBe(2);
    expect(() => read(withField("__proto__: 1"))).toThrow("unknown key");
  });

  test("refuses what is past a limit", () => {
    const doubling = (line: (at: number) => string) =>
      `a0: &a0 { x: 1 }\n${Array.from({ length: 30 }, (_, at) => `a${at + 1}: &a${at + 1} ${line(at)}`).join("\n")}`;
    expect(() => read("[".repeat(1e6))).toThrow("limit of 32 levels");
    expect(() => read("[".repeat(100) + "]".repeat(100))).toThrow("limit of 32 levels");
    expect(() => read(doubling((at) => `[*a${at}, *a${at}]`))).toThrow("aliases expand past the limit");
    expect(() => read(doubling((at) => `{ <<: [*a${at}, *a${at}] }`))).toThrow("aliases expand past the limit");
    expect(() => read("a: &a [*a]")).toThrow("aliases expand past the limit");
    expect(() => parseDocument("a: 12345", "mix", schema, { maxBytes: 4 })).toThrow("limit of 4 B");
    expect(() => parseDocument("a: 12345", "mix", schema, { maxYamlBytes: 4 })).toThrow("Write it as JSON");
    expect(() => read("# nothing\n")).toThrow("mix is empty");
    expect(() => read("a: 1\n---\nb: 2")).toThrow("line 2: a second document");
  });

  test("shares defaults among many workloads", () => {
    const others = Array.from({ length: 500 }, (_, at) => `  - { <<: *first, name: w${at} }\n`).join("");
    expect(read(`workloads:\n  - &first { name: a, cpu: 2s }\n${others}`).workloads[500].cpu).toBe(2);
  });

  test("reads any JSON as JSON.parse does, and fails only with an InputError", () => {
    fc.assert(
      fc.property(fc.json({ maxDepth: 6 }), (text) => {
        expect(parseDocument(text, "any", z.unknown())).toEqual(JSON.parse(text));
      }),
    );
    const noise = fc.string({ unit: fc.constantFrom(..."[]{}:,-&*!|>?#'\"\n\t a1", "<<: "), maxLength: 30 });
    fc.assert(
      fc.property(noise, (text) => void expect(() => read(text)).toThrow(InputError)),
      { numRuns: 500 },
    );
  });

  test("validates a value that has no file", () => {
    expect(() => validate({ workloads: [] }, schema)).toThrow(new InputError("workloads must not be empty."));
    expect(() => validate(3, schema, "the request")).toThrow("the request: the input must be keys with values, not 3.");
    expect(() => validate({ workloads: Array(9).fill({}) }, schema)).toThrow("and 4 more problems");
  });
});

test("more faults than the stack can pass on are still an InputError", () => {
  const schema = z.array(z.array(z.string().min(1)));
  expect(() => validate([Array(130_000).fill("")], schema, "file")).toThrow("file: there are too many faults");
});

describe("a document that is small as text and huge once parsed", () => {
  const many = (item: string, count: number) => `[${`${item},`.repeat(count)}${item}]`;

  test("is refused before it is parsed", () => {
    const parse = vi.spyOn(JSON, "parse");
    expect(() => read(many("{}", 3e6))).toThrow("mix holds more than the limit of 2,100,000 lists and objects");
    expect(() => read(many("0", 13e6))).toThrow("limit of 12,000,000 values");
    expect(() => parseRequestJson(Buffer.from(many("{}", 5e6)))).toThrow(
      "The request holds more than the limit of 250,000",
    );
    expect(() => parseRequestJson(Buffer.from("[".repeat(1e6)))).toThrow("limit of 250,000");
    expect(parse).not.toHaveBeenCalled();
    expect(() => read(`a: ${many("{}", 6e5)}`)).toThrow("limit of 500,000 lists and objects");
  });

  test("is not mistaken for brackets and commas in text", () => {
    const words = ["\\", '"[{,'.repeat(3e5)];
    expect(parseRequestJson(Buffer.from(JSON.stringify(words)))).toEqual(words);
    expect(parseRequestJson(undefined)).toEqual({});
    expect(() => parseRequestJson(Buffer.from("{"))).toThrow(InputError);
  });

  test("is searched only as far as its first fault", () => {
    expect(() => read(`{"workloads":${many("{}", 1e5)}}`)).toThrow(
      /^mix, line 1: workloads\[0\].name is missing. Give text.$/,
    );
  });
});
