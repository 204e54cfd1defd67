import { describe, expect, test } from "vitest";
import { formatLineId, formatLineState, linesOf } from "../../src/cli/arrays.js";
import { formatJobs } from "../../src/cli/commands/ps.js";
import { shellLinesOf } from "../../src/cli/submission/each.js";
import type { Job } from "../../src/model/job.js";

describe("a file of shell lines", () => {
  const read = (text: string) => shellLinesOf(text, "lines");

  test.each(["\n", "\r\n", "\r"])("is read the same with %j between lines", (end) => {
    const lines = ["#!/bin/sh", "", "  a 1 # why", "b \\", "  2", "\t", "# c \\", "d \\\\", "e \\"];
    expect(read(lines.join(end))).toEqual(["a 1 # why", "b   2", "d \\\\", "e "]);
  });

  test.each([
    ["# nothing\n", "lines has no commands"],
    ["a\nb\0", "lines, line 2 holds a NUL"],
    [`a\n${"\\".repeat(200_000)}x`, "lines, line 2 is over 128 KiB"],
    ["a\n".repeat(1001), "limit of 1,000 commands"],
  ])("is refused with its cause (%#)", (text, cause) => {
    expect(() => read(text)).toThrow(cause);
  });
});

describe("an array", () => {
  const task = (arrayIndex: number, state = "queued", more = {}) =>
    ({
      ...{ id: `k-1_${arrayIndex}`, arrayId: "k-1", arrayIndex, name: "sweep", user: "first", state, exitCode: null },
      ...{ rate: null, usage: { memoryBytes: 0 }, ...more },
    }) as Job;
  const running = {
    startedAt: "2030-01-01T00:00:00Z",
    usage: { memoryBytes: 1024 },
    share: { measured: { cpu: 0.25 } },
  };

  test("is one line for a person, with its tasks' states and totals", () => {
    const jobs = [
      task(0, "running", { ...running, runSeconds: 5 }),
      task(1, "running", { ...running, runSeconds: 9 }),
      task(2, "queued", { reason: "It waits." }),
      task(7),
      task(0, "queued", { id: "k-9", arrayId: null, arrayIndex: null }),
    ];
    expect(
      formatJobs(jobs, true)
        .split("\n")
        .map((line) => line.trim().split(/ {2,}/)),
    ).toEqual([
      ["ID", "NAME", "USER", "STATE", "TIME", "CPU", "MEMORY", "REASON"],
      ["k-1_[0-2,7]", "sweep", "first", "2 running, 2 queued", "9s", "50%", "2 KiB", "It waits."],
      expect.arrayContaining(["k-9", "queued"]),
    ]);
    expect(formatJobs(jobs).split("\n")).toHaveLength(6);
  });

  test("with scattered indexes is named by its ends", () => {
    const [line] = linesOf(
      Array.from({ length: 5000 }, (_, at) => task(2 * at, "cancelled")),
      true,
    );
    expect([formatLineId(line!), formatLineState(line!)]).toEqual(["k-1_[0…9998]", "5000 cancelled"]);
  });
});
