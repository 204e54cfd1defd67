import fc from "fast-check";
import { expect, test } from "vitest";
import { parseTable } from "../../src/input/table.js";
import { InputError } from "../../src/model/errors.js";
import { formatCsv } from "../../src/report/csv.js";

const options = { required: ["instance_type", "elapsed_s"], optional: ["completed"] };
const read = (text: string) =>
  parseTable(text, "runs", options).rows.map((row) => [
    row.text("instance_type"),
    row.number("elapsed_s", { min: 0 }),
    row.optionalText("completed") && row.boolean("completed"),
  ]);

test.each([
  "instance_type,elapsed_s,completed\na,1234.5,true\nb,2000,\n",
  "Instance Type;Elapsed-S;COMPLETED\r\na;1.234,5;WAHR\r\nb;2.000;NA\r\n",
  "sep=|\ninstanceType | elapsed_s | completed |\n a | 1 234.5 | Yes |\n b | 2e3\n",
  "Runs, by date; 2026\n\n\tinstance_type\t\telapsed_s\tcompleted\n0\ta\t\t1234,5\t1\n\t\t\t\t\n1\tb\t\t2000\t-",
  'Runs,,\rinstance_type, elapsed_s, completed\ra, "$1,234.50", Y\rb, "$2,000", #N/A',
  "instance_type,elapsed_s,completed\n# first batch\na,1234.5,true\ninstance_type,elapsed_s,completed\nb,2000,\n",
  "```csv\ninstance_type,elapsed_s,completed\na,1234.5,true\nb,2000,\nTotal,3234.5,\n```",
])("reads %j", (text) => {
  expect(read(text)).toEqual([
    ["a", 1234.5, true],
    ["b", 2000, undefined],
  ]);
});

test("finds the header with no names to go by", () => {
  const table = parseTable("Load, in percent\n\nvm;t0;t1\n__proto__;1,5;2,5\nb;3,5;NA\n", "load");
  expect(table.columns).toEqual(["vm", "t0", "t1"]);
  expect(table.rows.map((row) => [row.line, row.text(0), row.optionalNumber(2)])).toEqual([
    [4, "__proto__", 2.5],
    [5, "b", undefined],
  ]);
  expect([table.holdsNumbers("vm"), table.holdsNumbers("T1"), table.has("constructor")]).toEqual([false, true, false]);
});

test("reads a doubtful number only when the file settles its meaning", () => {
  expect(read("instance_type,elapsed_s\na,1.500")[0][1]).toBe(1.5);
  expect(read("instance_type;elapsed_s;price\na;1.500;0,5")[0][1]).toBe(1500);
  expect(read("instance_type;elapsed_s;price\na;1.500;0.5")[0][1]).toBe(1.5);
  expect(() => read("instance_type;elapsed_s\na;1,500")).toThrow("could mean 1500 or 1.5");
});

test.each([
  ["", "runs is empty"],
  ["instance_type,elapsed\na,1", 'lacks the column elapsed_s. It has: instance_type, elapsed. Should "elapsed" be'],
  ["instance_type,elapsed_s,Elapsed S\na,1,2", 'two columns are called "elapsed_s"'],
  ['instance_type,elapsed_s\n"a\nb",1\n\nc,0x10', 'runs, line 5, column elapsed_s: "0x10" is not a number'],
  ["instance_type,elapsed_s\na,-1", "line 2, column elapsed_s: -1 is too low"],
  ["instance_type,elapsed_s\na", "line 2, column elapsed_s: there is no value"],
  ["instance_type,elapsed_s\na,1,5", "line 2: there are 3 cells"],
  ['instance_type,elapsed_s\na,1\n"b,2\nc,3', "line 3 or later: a quote is never closed"],
  ["instance_type,elapsed_s,completed\na,1,maybe", "neither true nor false"],
])("names the fault in %j", (text, message) => {
  expect(() => read(text)).toThrow(message);
});

test("reads back what formatCsv writes", () => {
  const name = fc.string({ unit: fc.constantFrom(...'a,;|"\n\t é') }).map((text) => `x${text}x`);
  const value = fc.double({ noNaN: true, noDefaultInfinity: true }).map((number) => number + 0);
  const columns = options.required.map((title, at) => ({ title, value: (row: [string, number]) => row[at] }));
  fc.assert(
    fc.property(fc.array(fc.tuple(name, value)), (rows) => {
      const table = parseTable(formatCsv(columns, rows), "runs", options);
      expect(table.rows.map((row) => [row.text(0), row.number(1)])).toEqual(rows);
    }),
  );
});

test("fails only with an InputError", () => {
  const noise = fc.string({ unit: fc.constantFrom(...',;|"\n\r\t a1#', "sep="), maxLength: 30 });
  fc.assert(
    fc.property(noise, (text) => void expect(() => read(text)).toThrow(InputError)),
    { numRuns: 500 },
  );
});

test.each(['a,b\n\n1,"x\n\ny"\n \n,\n\n2,z\n', 'a, "b"\n\n1, "x\n\ny"\n \n,\n\n2,z\n'])(
  "numbers rows by their first line, past empty lines and cells of several: %j",
  (text) => {
    expect(parseTable(`Title\n\n${text}`, "t.csv").rows.map(({ line }) => line)).toEqual([5, 11]);
  },
);
