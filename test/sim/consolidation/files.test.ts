import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { Learner } from "../../../src/schedule/consolidation/learner.js";
import { formatLearnedTable, readLearnedTable } from "../../../src/sim/consolidation/model-file.js";
import { readTrace } from "../../../src/sim/consolidation/trace-file.js";
import { scratchFolder } from "../../support/scratch.js";

const root = scratchFolder();

function file(name: string, content: string | Buffer): string {
  const path = join(root, name);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content);
  return path;
}

const EXPECTED = [Float64Array.of(0.1, 0.205), Float64Array.of(0, 1)];

test.each([
  ["clean", "trace,t0,t1\na,10,20.5\nb,0,100\n"],
  ["gzipped", gzipSync("trace,t0,t1\na,10,20.5\nb,0,100\n")],
  ["in another order, with a further column", "t1,note,trace,t0\n100,x,b,0\n20.5,y,a,10\n"],
  ["from a spreadsheet", "\ufeffCPU use\r\n\r\nTrace;T0;T1\r\na;10 %;20,5 %\r\n;;\r\nb;0 %;100 %\r\n"],
])("reads a table that is %s", (_, content) => {
  expect(readTrace(file("day.csv", content))).toEqual(EXPECTED);
});

test("reads the published form, in order of name", () => {
  file("day/b", "0\r\n100\r\n\r\n");
  file("day/.DS_Store", "junk");
  expect(readTrace(dirname(file("day/a", "10\n20.5")))).toEqual(EXPECTED);
});

test.each([
  ["trace,t0,t1\na,1,2\n\nb,1,x\n", /line 4, column t1: "x" is not a number/],
  ["trace,t0,t1\na,1,101\n", /line 2, column t1: 101 is not a percentage/],
  ["trace,t0,t1\na,-1,1\n", /line 2, column t0: -1 is not a percentage/],
  ["trace,t0,t1\na,1\n", /line 2, column t1: there is no value/],
  ["trace,t0,t1\na,1,2,3\n", /line 2: there are 4 cells/],
  ["trace,t0,t1\na,1,2\na,3,4\n", /line 3: "a" is also on line 2/],
  ["trace,t0,t2\na,1,2\n", /exactly one column t1/],
  ["trace,x,y\na,1,2\n", /0 samples for each VM/],
  ["trace,t0,t1\n", /no rows/],
  ["10\n20\n", /lacks the column trace/],
])("refuses %j with its place", (content, message) => {
  expect(() => readTrace(file("bad.csv", content))).toThrow(message);
});

test("names the file and line at fault in a folder", () => {
  expect(() => readTrace(dirname(file("bad/a", "1\n\n2\nhigh\n")))).toThrow(/bad\/a, line 4: "high" is not a number/);
  file("uneven/a", "1\n2\n3\n");
  expect(() => readTrace(dirname(file("uneven/b", "1\n2\n")))).toThrow(/uneven\/b has 2 samples, but .*a has 3/);
  expect(() => readTrace(dirname(dirname(file("days/one/a", "1\n2\n"))))).toThrow(/holds no files/);
});

test("a model is read back exactly, and one of another version or shape is refused", () => {
  const table = new Learner(3).table();
  const text = formatLearnedTable(table);
  const read = (changes: object) => () =>
    readLearnedTable(file("model.json", JSON.stringify({ ...JSON.parse(text), ...changes })));
  expect(read({})()).toEqual(table);
  expect(read({ version: 3, values: "new" })).toThrow(/reads versions up to 2[^\n]*$/);
  expect(read({ format: undefined })).toThrow(/format/);
  expect(read({ visits: [1] })).toThrow(/visits/);
});

test("a model of version 1 keeps its cost, its experience and the limits that it had learnt", () => {
  const path = fileURLToPath(new URL("../../fixtures/consolidation-model-format-1.json.gz", import.meta.url));
  const table = readLearnedTable(path);
  expect(table.saturationCost).toBe(3);
  expect(Math.max(...table.visits)).toBeGreaterThan(100);
  // The limits are those that the release which wrote the file reads from it.
  for (const [trend, spread, limit] of [
    [0, 0.03, 0.925],
    [0, 0.075, 0.875],
    [0, 0.14, 0.775],
    [0.09, 0.14, 0.775],
    [-0.09, 0.14, 0.675],
  ]) {
    expect(Math.abs(new Learner(table).fillLimit({ load: 0, trend, spread }) - limit)).toBeLessThan(0.025);
  }
});
