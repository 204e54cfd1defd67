// Scripts are written against these names. Lines may be added to the fixture, and none may ever be changed or removed.
import { readdirSync } from "node:fs";
import { Command } from "commander";
import { expect, onTestFinished, test, vi } from "vitest";
import { openApiDocument } from "../src/api/openapi.js";
import { ROUTES } from "../src/monitor/routes.js";

const NAMES = readdirSync(new URL("../src/cli/commands", import.meta.url)).flatMap(
  (file) => /^(.*)\.ts$/.exec(file)?.[1] ?? [],
);

const RUNS = {
  solve: "examples/problem.yaml",
  compare: "three-games --repeat 2 --duration 2s --policies fea,none",
  "simulate sharing": "--hosts 2 --duration 1m",
  "simulate consolidation": "--hosts 10 --duration 1h",
  "simulate queue": "--jobs 50",
  "simulate packing": "--hosts 4",
  advise:
    "--history examples/advise/made-up-runs.csv --prices examples/advise/made-up-prices.csv --job program=aligner input_gb=40",
};

async function commandCalled(name: string, argv: string[]) {
  // Subcommands are loaded by what the command line names.
  const original = process.argv;
  process.argv = ["node", "fairwarp", ...argv];
  const command = new Command("fairwarp").enablePositionalOptions().command(name);
  await (await import(`../dist/cli/commands/${name}.js`)).define(command);
  process.argv = original;
  return command;
}

function flagsOf(command: Command, path: string): string[] {
  const own = command.options.map(({ short, long, argChoices }) =>
    [path, short, long, ...(argChoices ?? [])].filter(Boolean).join(" "),
  );
  return [path, ...own, ...command.commands.flatMap((child) => flagsOf(child, `${path} ${child.name()}`))];
}

function fieldsOf(schema, path: string): string[] {
  const nested = [schema?.items, ...(schema?.anyOf ?? []), ...(schema?.oneOf ?? [])].filter(Boolean);
  return [
    ...Object.entries(schema?.properties ?? {}).flatMap(([key, value]) => [
      `${path}.${key}`,
      ...fieldsOf(value, `${path}.${key}`),
    ]),
    ...nested.flatMap((part) => fieldsOf(part, path)),
  ];
}

function keysOf(value, path: string): string[] {
  if (Array.isArray(value)) return value.flatMap((item) => keysOf(item, path));
  if (typeof value !== "object" || value === null) return [];
  return Object.entries(value).flatMap(([key, item]) => [`${path}.${key}`, ...keysOf(item, `${path}.${key}`)]);
}

function pinned(lines: string[], fixture: string) {
  return expect(`${[...new Set(lines)].sort().join("\n")}\n`).toMatchFileSnapshot(`fixtures/interface/${fixture}.txt`);
}

test("commands and flags", async () => {
  const commands = [];
  for (const name of NAMES) commands.push(...flagsOf(await commandCalled(name, ["completions"]), name));
  await pinned(commands, "commands");
});

test("routes, with the fields of their requests and answers", () => {
  const { paths, components } = openApiDocument(ROUTES);
  const schemaIn = (part) => part?.content?.["application/json"]?.schema;
  const routes = Object.entries(paths).flatMap(([path, operations]) =>
    Object.entries(operations).flatMap(([method, { parameters, requestBody, responses }]) => [
      `${method} ${path}`,
      ...(parameters ?? [])
        .filter((parameter) => parameter.in === "query")
        .map(({ name }) => `${method} ${path} ?${name}`),
      ...fieldsOf(schemaIn(requestBody), `${method} ${path} request`),
      ...fieldsOf(schemaIn(responses[200]), `${method} ${path} answer`),
    ]),
  );
  return pinned(
    [...routes, ...Object.entries(components.schemas).flatMap(([name, schema]) => fieldsOf(schema, name))],
    "api",
  );
});

test("the JSON of the commands that need no daemon", async () => {
  const write = vi.spyOn(process.stdout, "write").mockReturnValue(true);
  onTestFinished(() => write.mockRestore());
  const keys = [];
  for (const [label, rest] of Object.entries(RUNS)) {
    const argv = [...label.split(" "), ...rest.split(" "), "--json"];
    await (await commandCalled(argv[0], argv)).parent.parseAsync(argv, { from: "user" });
    keys.push(...keysOf(JSON.parse(write.mock.lastCall[0]), label));
  }
  await pinned(keys, "json");
});
