// FUZZ_SCALE=100 TEST_SEED=7 npx vitest run test/fuzz searches longer, and elsewhere.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { readMix } from "../../src/cli/submission/mix.js";
import { readBatchScript } from "../../src/cli/submission/sbatch.js";
import { loadConfig } from "../../src/daemon/config.js";
import { parseDocument } from "../../src/input/document.js";
import { problemSchema } from "../../src/input/problem.js";
import { parseTable } from "../../src/input/table.js";
import { parseTime } from "../../src/input/time.js";
import { InputError } from "../../src/model/errors.js";
import { printable } from "../../src/model/text.js";
import { parseDuration, parseSize } from "../../src/model/units.js";
import { parseTrace } from "../../src/sim/queue/traces/read.js";
import { parseArray, parseDependency, parseWarningSignal } from "../../src/slurm/syntax.js";
import { scratchFolder } from "../support/scratch.js";
import { floods, slips } from "./mutations.js";

const SCALE = Number(process.env.FUZZ_SCALE ?? 1);
const FLOOD_LENGTH = 40_000;
/** A flood usually takes milliseconds, and a quadratic parser longer than this. */
const MOST_CPU_SECONDS = 2;
const LONGEST_MESSAGE = 5000;

const folder = scratchFolder();

function saved(text: string): string {
  writeFileSync(join(folder, "input.yaml"), text);
  return join(folder, "input.yaml");
}

function readRuns(text: string) {
  const { rows } = parseTable(text, "runs", { required: ["type", "seconds"], optional: ["done"] });
  return rows.map((row) => [row.text("type"), row.number("seconds"), row.optionalText("done") && row.boolean("done")]);
}

const PARSERS: Record<string, [parse: (text: string) => unknown, ...examples: string[]]> = {
  durations: [(text) => parseDuration(text, 60), "250ms", "1h 30m", "1-12:00:00", "90", "1.5e3 seconds"],
  sizes: [parseSize, "512M", "1.5 GiB", "0", "12b"],
  times: [
    (text) => parseTime(text, 1.9e12, { prefer: "future" }),
    ...["2026-03-01T14:30:05.5+02:00", "Mon, 3rd March 2026 at 2pm", "31/12/2026", "now+2h", "7d ago", "tomorrow noon"],
  ],
  arrays: [parseArray, "0-15:4", "0,6,16-32", "1-100%4"],
  dependencies: [parseDependency, "afterok:a-1:a-2,afterany:7,singleton", "afterok:1?afternotok:2"],
  signals: [parseWarningSignal, "USR1", "B:SIGUSR1@90", "10@5"],
  "#SBATCH lines": [
    (text) => ({ ...readBatchScript(Buffer.from(text), "job.sh"), source: null }),
    `#!/bin/sh\n#SBATCH -J "a b" --mem-per-cpu=2G -c4 # why\n#SBATCH --gres gpu:a100:1 -t 1-0 --qos=low\necho\n`,
    `#SBATCH --array=0-9%2 --signal=B:USR1@30 -b now+1h -o 'o-%j' --requeue\n`,
  ],
  mixes: [
    (text) => readMix(saved(text), {}).map((request) => ({ ...request, bytes: null, environment: null })),
    "defaults: {mem: 1G, env: {A: 1}}\njobs:\n  - {name: a, command: make, time: 2h}\n  - command: [ls, -l]\n    after: a\n",
  ],
  configurations: [
    (text) => loadConfig({}, { path: saved(text), required: true }),
    "port: 0\nmemory: 8G\nadmins: [ann, '@lab']\nkeepLogs: 7d\netcd: 127.0.0.1\npreemptionObjectives: wait=1\n",
  ],
  JSON: [
    (text) => parseDocument(text, "problem", problemSchema()),
    '{"resources": {"cpu": 9}, "beta": 2, "workloads": [{"name": "a\\u0041", "demand": {"cpu": 1}, "minRate": 0.5}]}',
  ],
  YAML: [
    (text) => parseDocument(text, "problem", problemSchema()),
    "resources: {cpu: 9}\nworkloads:\n  - &a\n    name: a # first\n    demand:\n      cpu: 1\n  - <<: *a\n    name: 'b'\n",
  ],
  CSV: [
    readRuns,
    'type,seconds,done\n"a,b",1.5,yes\nc,"1,200.5",\n',
    "Runs\n\nType;Seconds\r\na;1.200,5\r\n",
    "type\tseconds\na\t3\n",
  ],
  SWF: [
    (text) => parseTrace(text, "log"),
    "; MaxProcs: 100\n1 0 5 60 4 -1 -1 4 120 2048 1 7 1 -1 -1 -1 -1 -1\n3 10 0 30 -1 -1 -1 2 -1 -1 1 8 1 -1 -1 -1 -1 -1\n",
  ],
  sacct: [(text) => parseTrace(text, "log"), readFileSync(new URL("../fixtures/sacct.txt", import.meta.url), "utf8")],
};

/** Infinity is how a problem says that it has no ceiling. */
function refuseNonsense(key: string, value: unknown): unknown {
  if (typeof value === "number" && !Number.isFinite(value) && key !== "maxRate") throw new Error(`${key} is ${value}`);
  return value instanceof Map ? [...value] : value;
}

/** Returns the error's message, or null for a value. */
async function check(parse: (text: string) => unknown, text: string): Promise<string | null> {
  const before = process.cpuUsage();
  try {
    JSON.stringify(await parse(text), refuseNonsense);
    return null;
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    expect(error.message.length).toBeLessThan(LONGEST_MESSAGE);
    const oneLine = error.message.replaceAll("\n", " ");
    expect(oneLine).toBe(printable(oneLine));
    return error.message;
  } finally {
    expect(process.cpuUsage(before).user / 1e6).toBeLessThan(MOST_CPU_SECONDS);
  }
}

describe.each(Object.entries(PARSERS))("%s", { timeout: 60_000 * SCALE }, (_name, [parse, ...examples]) => {
  test("slips give a sound value or a clear error", async () => {
    for (const example of examples) await parse(example);
    const property = fc.asyncProperty(slips(examples), async (text) => void (await check(parse, text)));
    await fc.assert(property, { numRuns: 60 * SCALE });
  });

  test("floods are answered quickly", async () => {
    const property = fc.asyncProperty(
      floods(examples, FLOOD_LENGTH),
      async (text) => void (await check(parse, text())),
    );
    await fc.assert(property, { numRuns: 2 * SCALE, endOnFailure: true });
  });
});

const json = (value: object) => () => JSON.stringify(value);
const named = (count: number) => Array.from({ length: count }, (_, at) => ({ name: `job${at}`, command: "x" }));

// Each of these once took seconds, or gave a crash, an endless message or a wrong value.
test.for<[parser: string, what: string, text: () => string, message: string | null]>([
  ["sizes", "many digits", () => `1.${"0".repeat(9000)}`, "for example, 1M or 1G."],
  ["arrays", "ranges that overlap", () => `${"0-9999,".repeat(14_000)}1`, "at most 10000 tasks"],
  ["arrays", "an endless limit", () => `1-9%${"9".repeat(400)}`, null],
  ["signals", "an endless time", () => `USR1@${"9".repeat(400)}`, "not a warning signal"],
  ["dependencies", "many spaces", () => `a${" ".repeat(100_000)}b`, null],
  ["#SBATCH lines", "a long GPU type", () => `#SBATCH --gres=gpu:${"a".repeat(90_000)}:x`, "not a GPU request"],
  ["#SBATCH lines", "too many words", () => `#SBATCH ${"-x ".repeat(1e5)}`, "at most 100,000 characters"],
  [
    "mixes",
    "long names alike",
    json({
      jobs: [
        { name: "a".repeat(9000), command: "x" },
        { command: "x", after: `${"a".repeat(8999)}b` },
      ],
    }),
    "not a job above",
  ],
  [
    "mixes",
    "many slips",
    json({ jobs: [...named(999), { command: "x", after: Array(999).fill("job0000") }] }),
    "not a job above",
  ],
  ["mixes", "large defaults", json({ defaults: { env: { A: "x".repeat(2e6) } }, jobs: named(300) }), "limit of 16 MiB"],
  ["mixes", "a NUL in a variable", json({ jobs: [{ command: "x", env: { A: "1\0B=2" } }] }), "NUL"],
  ["mixes", "a variable named A=B", json({ jobs: [{ command: "x", env: { "A=B": 1 } }] }), 'hold "="'],
  ["configurations", "only comments", () => "# port: 1\n\n  # beta: 1\n", null],
  ["configurations", "a pasted space", () => "port: 0\nbeta:\u00a01\n", "line 2: there is a no-break space"],
  ["mixes", "pasted indentation", () => "jobs:\n\u00a0 - command: x\n", "line 2: there is a no-break space"],
  ["SWF", "many digits", () => `1 0 5 ${"1".repeat(90_000)}@${" -1".repeat(14)}\n`, "is not a number"],
])("%s: %s", async ([parser, _what, text, message]) => {
  expect(await check(PARSERS[parser]![0], text())).toEqual(message && expect.stringContaining(message));
});
