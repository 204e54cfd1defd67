import { expect, test } from "vitest";
import { displayWidth, formatFields, formatNumber, formatTable } from "../../src/report/table.js";

test("aligns figures right and text left, around wide and control characters", () => {
  const rows = [
    { name: "視覚", rate: 12.34567, time: "1h5m" },
    { name: "a\x1b", rate: Number.NaN, time: "3s" },
    { name: "a long name", rate: 7, time: null },
  ];
  const text = formatTable(
    [
      { title: "NAME", value: (row) => row.name, maxWidth: 6 },
      { title: "RATE", value: (row) => row.rate },
      { title: "TIME", value: (row) => row.time },
    ],
    rows,
  );
  expect(text.split("\n")).toEqual([
    "NAME     RATE  TIME",
    "視覚    12.35  1h5m",
    "a\\x1b       -    3s",
    "a lon…      7     -",
  ]);
});

test("counts emoji as two cells and combining marks as none", () => {
  expect(["🚀", "✅", "e\u0301", "ｱ", "한"].map(displayWidth)).toEqual([2, 2, 1, 1, 2]);
});

test("lists fields, leaving out the undefined", () => {
  const text = formatFields([
    ["Name", "a\nb"],
    ["Absent", undefined],
    ["Exclusive", true],
  ]);
  expect(text).toBe("Name       a\\x0ab\nExclusive  yes");
});

test("rounds numbers without losing small ones", () => {
  expect([123456.7, 0.1 + 0.2, 0.00001234, 0].map(formatNumber)).toEqual(["123457", "0.3", "1.234e-5", "0"]);
});
