import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { formatCsv } from "../../src/report/csv.js";
import { checkWritable, writeOutput } from "../../src/report/files.js";
import { meanInterval } from "../../src/report/interval.js";
import { Progress } from "../../src/report/progress.js";
import { scratchFolder } from "../support/scratch.js";

test("CSV keeps formulas as text and numbers as numbers", () => {
  const cells = ["=1+1", " @x", "-2+3", "-2.5", -1, 'a;"b"', null, Number.NaN, true];
  const lines = formatCsv([{ title: "+t", value: (cell) => cell }], cells).split("\n");
  expect(lines).toEqual(["'+t", "'=1+1", "' @x", "'-2+3", "-2.5", "-1", '"a;""b"""', "", "", "true", ""]);
});

test("an output path is checked without being touched", () => {
  const folder = scratchFolder(onTestFinished);
  const path = join(folder, "report.html");
  checkWritable(path);
  expect(existsSync(path)).toBe(false);
  writeOutput(path, "kept");
  checkWritable(path);
  expect(readFileSync(path, "utf8")).toBe("kept");
  expect(() => checkWritable(folder)).toThrow("it is a folder");
  expect(() => checkWritable(join(path, "x"))).toThrow("not a folder");
  expect(() => checkWritable(join(folder, "absent", "x"))).toThrow("folder does not exist");
  expect(() => writeOutput("/dev/full", "x")).toThrow("disk is full");
});

test.each([
  [2, 12.706],
  [10, 2.262],
  [11, 2.228],
  [31, 2.042],
  [121, 1.98],
])("the interval of %i values uses t = %f", (count, t) => {
  // One value of `count` among zeros has a mean of 1 and a standard error of 1.
  const interval = meanInterval([count, ...Array(count - 1).fill(0)]);
  expect(interval.margin).toBeCloseTo(t, 2);
  expect(interval.high).toBeCloseTo(1 + t, 2);
});

test("an interval is shown only when there is a spread", () => {
  expect(meanInterval([1, 2, 3])).toMatchObject({ mean: 2, margin: expect.closeTo(2.484, 3) });
  expect(meanInterval([0.1, 0.1, 0.1]).margin).toBeCloseTo(0, 12);
});

function progressOver(seconds: number, isTTY: boolean) {
  vi.useFakeTimers();
  const written: string[] = [];
  const progress = new Progress("Simulating", seconds * 10, { isTTY, write: (text) => written.push(text) });
  for (let step = 0; step < seconds * 10; step++) {
    vi.advanceTimersByTime(100);
    progress.advance();
  }
  progress.finish();
  return written;
}

test("progress is silent in a short run, sparse in a log and erased from a terminal", () => {
  expect(progressOver(0.5, true)).toEqual([]);
  expect(progressOver(20, false)).toEqual(["Simulating: 5%, about 19s left\n", "Simulating: 55%, about 9s left\n"]);
  expect(progressOver(200, false).slice(0, 2)).toEqual(["Simulating: 0%\n", "Simulating: 5%, about 3m9s left\n"]);
  expect(progressOver(3, true).at(-1)).toBe("\r\x1b[K");
});
