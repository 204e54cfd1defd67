import { describe, expect, test } from "vitest";
import { printable } from "../../src/model/text.js";
import { formatDuration, formatSize, GIB, MIB, parseDuration, parseSize } from "../../src/model/units.js";

describe("durations", () => {
  test.for([
    ["250ms", 0.25],
    ["90s", 90],
    [" 2 Hours ", 7200],
    ["1h30m", 5400],
    ["1-12:00:00", 129_600],
    ["1-12", 129_600],
    ["1-12:30", 131_400],
    ["2:30", 150],
    ["1:02:03", 3723],
    ["0", 0],
  ] as const)("%s is %d s", ([text, seconds]) => expect(parseDuration(text)).toBe(seconds));

  test("a bare number needs a unit from the caller", () => {
    expect(() => parseDuration("30")).toThrow(/no unit/);
    expect(parseDuration("30", 60)).toBe(1800);
  });

  test.for(["", "-5s", "5 parsecs", "1:2:3:4", "1e999s", "5s!"])("%j is refused", (text) =>
    expect(() => parseDuration(text)).toThrow(/not a duration/),
  );

  test("are printed in their two largest units", () =>
    expect([0, 0.25, 1.26, 59.7, 3725, 90_000].map(formatDuration)).toEqual([
      "0s",
      "250ms",
      "1.3s",
      "1m",
      "1h2m",
      "1d1h",
    ]));
});

describe("sizes", () => {
  test.for([
    ["512M", 512 * MIB],
    ["8g", 8 * GIB],
    ["1.5GiB", 1.5 * GIB],
    ["2 GB", 2 * GIB],
    ["100B", 100],
  ] as const)("%s is %d bytes", ([text, bytes]) => expect(parseSize(text)).toBe(bytes));

  test("a bare number needs a unit from the caller", () => {
    expect(() => parseSize("4000")).toThrow(/no unit/);
    expect(parseSize("4000", MIB)).toBe(4000 * MIB);
  });

  test("are printed in binary units", () =>
    expect([0, 1536, 8 * GIB].map(formatSize)).toEqual(["0 B", "1.5 KiB", "8 GiB"]));
});

test("control characters are spelt out", () => expect(printable("a\x1b[2J\u202eé")).toBe("a\\x1b[2J\\u202eé"));
