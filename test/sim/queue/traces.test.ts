import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { GIB, MIB } from "../../../src/model/units.js";
import { parseTrace } from "../../../src/sim/queue/traces/read.js";

const parse = (text: string) => parseTrace(text, "log");

describe("SWF", () => {
  const log = [
    "; MaxProcs: 100",
    "1 0 5 60 4 -1 -1 4 120 2048 1 7 1 -1 -1 -1 -1 -1",
    "2 9 -1 -1 4 -1 -1 4 120 -1 5 7 1 -1 -1 -1 -1 -1",
    "3 10 0 30 -1 -1 -1 2 -1 -1 1 8 1 -1 -1 -1 -1 -1",
  ].join("\n");

  test("takes the machine from the header, and skips a job with no run time", () => {
    expect(parse(log)).toMatchObject({
      format: "swf",
      cores: 100,
      skippedJobs: 1,
      jobs: [
        { user: "user7", runSeconds: 60, timeLimitSeconds: 120, needs: { cores: 4, memoryBytes: 8 * MIB } },
        { submitSeconds: 10, timeLimitSeconds: null, knowsMemory: false, needs: { cores: 2 } },
      ],
    });
    expect(parse(log.replace(/(?<=\d) /g, "\t").replaceAll("\n", "\r\n\r\n"))).toEqual(parse(log));
  });

  test.each([
    ["4 11 0 soon 1 -1 -1 1 -1 -1 1 8 1 -1 -1 -1 -1 -1", 'line 5, field 4: "soon" is not a number'],
    ["4 11 0 30", "line 5: an SWF record has 18 fields, and this has 4"],
    ["4 11 0 -7 1 -1 -1 1 -1 -1 1 8 1 -1 -1 -1 -1 -1", "line 5, field 4: -7 is out of range for the run time"],
  ])("gives the line of %s", (row, message) => {
    expect(() => parse(`${log}\n${row}`)).toThrow(message);
  });
});

describe("sacct", () => {
  const log = readFileSync(new URL("../../fixtures/sacct.txt", import.meta.url), "utf8");

  test("leaves out steps and jobs that never started, and counts GPUs once", () => {
    expect(parse(log)).toMatchObject({
      format: "sacct",
      skippedJobs: 1,
      jobs: [
        { runSeconds: 95_400, timeLimitSeconds: 172_800, needs: { cores: 8, memoryBytes: 64 * GIB, gpus: 2 } },
        { waitSeconds: 300, runSeconds: 750, timeLimitSeconds: null, needs: { memoryBytes: 16_000 * MIB } },
        { user: "user3", runSeconds: 11_700, needs: { cores: 16 } },
      ],
    });
  });

  test("tells step 0 from an id that was saved with a decimal point", () => {
    expect(parse(log.replace("101.batch", "101.0"))).toEqual(parse(log));
    expect(parse(log.replace(/^104\|/m, "104.0|"))).toEqual(parse(log));
  });

  test("reads -p as it reads -P", () => {
    expect(parse(log.replaceAll("\n", "|\n"))).toEqual(parse(log));
  });

  test.each([
    [log.replace("03:15:00", "ages"), "line 7, column Elapsed"],
    [`${log}105|user3|2026-03-02T10:00:00\n`, "line 8: there are 3 cells"],
    ["JobName|NCPUS|Elapsed|Submit|JobID\nsweep|4|00:12:30|2026-03-02T09:05:00|102|lr=0.1", "line 2, column Elapsed"],
    [log.replace("Submit", "Sent"), "the header lacks Submit"],
    [log.slice(log.indexOf("\n")), "without its header"],
    ["JobID   User   Submit   Elapsed\n-----   ----   ------   -------", "padded columns"],
  ])("says what is wrong, and where (%#)", (text, message) => {
    expect(() => parse(text)).toThrow(message);
  });
});

describe("Fairwarp's history", () => {
  const ran = {
    user: "a",
    submittedAt: "2026-03-01T10:00:00.000Z",
    startedAt: "2026-03-01T10:00:02.500Z",
    endedAt: "2026-03-01T10:01:00.000Z",
    runSeconds: 40,
    gpus: null,
    gpuMemoryBytes: GIB,
    preempt: "requeue",
    priority: 3,
    command: ["true"],
  };
  const history = (...jobs: object[]) => JSON.stringify(jobs, null, 2);

  test("replays the time that a job ran, with its own settings", () => {
    expect(parse(history(ran, { ...ran, startedAt: null }))).toMatchObject({
      format: "fairwarp",
      skippedJobs: 1,
      jobs: [{ waitSeconds: 2.5, runSeconds: 40, priority: 3, preempt: "requeue", needs: { gpus: 1 } }],
    });
  });

  test("counts no slot for a job that was preempted, and no wait before --begin", () => {
    expect(parse(history(ran, ran, { ...ran, preemptions: 1 })).cores).toBe(2);
    expect(parse(history({ ...ran, beginAt: "2026-03-01T10:00:02.000Z" })).jobs[0]!.waitSeconds).toBe(0.5);
  });

  test.each(["ID  NAME   USER  STATE\nk-1  sleep  a  completed", "resources: { cpu: 9 }", "program,size\nsolver,4"])(
    "names the formats when given some other file (%#)",
    (text) => expect(() => parse(text)).toThrow("Give an SWF log, the output of sacct -P, or that of fairwarp ps"),
  );

  test("gives the line of a bad field, and says when there is nothing to replay", () => {
    expect(() => parse(history({ ...ran, runSeconds: -1 }))).toThrow(/line 7.*runSeconds/);
    expect(() => parse("[]")).toThrow("has no job to replay");
  });
});
