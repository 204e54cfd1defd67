// Files as other tools and papers publish them.
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { describe, expect, test } from "vitest";
import { RUN_COLUMNS, readHistory } from "../../src/advise/history.js";
import { readPrices } from "../../src/advise/prices.js";
import { recordRun } from "../../src/advise/record.js";
import { ColumnNames } from "../../src/input/columns.js";
import { readTrace as readVms, TRACE_COLUMNS } from "../../src/sim/consolidation/trace-file.js";
import { JOB_COLUMNS } from "../../src/sim/queue/traces/job-table.js";
import { parseTrace, readTrace } from "../../src/sim/queue/traces/read.js";
import { scratchFolder } from "../support/scratch.js";

const root = scratchFolder();
const fixture = (name) => fileURLToPath(new URL(`../fixtures/files/${name}`, import.meta.url));
function file(name, text) {
  const path = join(root, name);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text);
  return path;
}

describe("raw sacct output", () => {
  test.each(["sacct-multiline.txt", "sacct-submitline-bar.txt"])("%s holds one job", (name) => {
    expect(readTrace(fixture(name))).toMatchObject({
      format: "sacct",
      skippedJobs: 0,
      jobs: [{ runSeconds: 56, waitSeconds: 0, needs: { cores: 2 } }],
    });
  });

  const texts = ["a|b", "a\nb", "a|b|c|d|e|f|g|h|i\n\n# note\nj|k\n", 'say "x\nsort|y', "|\n|"];
  const orders = [
    "JobID JobName Submit SubmitLine Elapsed NCPUS User",
    "JobID User Submit Elapsed NCPUS JobName SubmitLine",
    "JobName JobID User WorkDir SubmitLine Submit Elapsed NCPUS",
  ];
  test.each(orders.flatMap((order) => texts.flatMap((text) => ["", "|"].map((end) => [text, order, end]))))(
    "a command of %j under %s%s changes no job",
    (SubmitLine, order, end) => {
      const names = order.split(" ");
      const rows = [1, 2, 3].map((id) => {
        const job = {
          JobID: id,
          User: `u${id}`,
          Submit: "2026-03-02T09:00:00",
          Elapsed: `00:00:0${id}`,
          NCPUS: 2 * id,
        };
        return names.map((name) => ({ ...job, JobName: "x|y", WorkDir: "/w", SubmitLine })[name]);
      });
      const text = [names, ...rows].map((cells) => `${cells.join("|")}${end}\n`).join("");
      expect(
        parseTrace(text, "log").jobs.map(({ user, runSeconds, needs }) => [user, runSeconds, needs.cores]),
      ).toEqual([
        ["u1", 1, 2],
        ["u2", 2, 4],
        ["u3", 3, 6],
      ]);
    },
  );
});

describe("logs of GPU clusters", () => {
  const helios = readFileSync(fixture("gpu-cluster-log.csv"), "utf8");

  test("Helios keeps its GPUs", () => {
    expect(parseTrace(helios, "log")).toMatchObject({
      warnings: [],
      jobs: [{ user: "u", runSeconds: 3600, needs: { cores: 4, gpus: 8 } }],
    });
  });

  test("a duration with a thousands mark is read, or refused where it is ambiguous", () => {
    expect(parseTrace(helios.replace("3600", "3 600"), "log")).toEqual(parseTrace(helios, "log"));
    expect(() => parseTrace(helios.replaceAll(",", ";").replace("3600", "3.600"), "log")).toThrow(/could mean/);
  });

  test("GPUs under an unknown name are pointed out, and read once they are named", () => {
    const text = helios.replace("gpu_num", "gpu_cards");
    expect(parseTrace(text, "log").warnings[0]).toContain("--column gpus=gpu_cards");
    expect(parseTrace(text, "log", new ColumnNames(["GPUs=gpu_cards"], JOB_COLUMNS))).toEqual(
      parseTrace(helios, "log"),
    );
  });

  test("Philly's attempts add up, and those without times are left out", () => {
    const detail = [0, 1].map((ip) => ({ ip: `m${ip}`, gpus: ["gpu0", "gpu1"] }));
    const at = (time) => `2017-10-07 01:${time}`;
    const attempts = [
      { start_time: at("02:00"), end_time: at("03:00"), detail },
      { start_time: at("04:00"), end_time: at("04:30"), detail },
      { start_time: at("05:00"), end_time: "None", detail },
    ];
    const job = { status: "Pass", vc: "v", jobid: "a", attempts, submitted_time: at("00:00"), user: "u" };
    expect(parseTrace(JSON.stringify([job, { ...job, attempts: [] }]), "log")).toMatchObject({
      format: "philly",
      skippedJobs: 1,
      jobs: [{ waitSeconds: 120, runSeconds: 90, needs: { gpus: 4 } }],
    });
  });

  test("any table is read through --column, with times from its own start", () => {
    const names = new ColumnNames(["submit=arrival", "elapsed=length", "gpus=cards", "limit=wall"], JOB_COLUMNS);
    expect(parseTrace("arrival,length,cards,wall\n0,60,2,90\n12.5,30,1,90\n", "log", names).jobs).toMatchObject([
      { submitSeconds: 0, runSeconds: 60, timeLimitSeconds: 90, needs: { cores: 2, gpus: 2 } },
      { submitSeconds: 12.5 },
    ]);
  });
});

describe("--column", () => {
  test.each([
    ["gpus", /not OURS=THEIRS/],
    ["gpsu=x", /Did you mean "gpus"/],
    ["gpus=absent", /no file that was read has a column "absent"/],
  ])("refuses %s", (pair, message) => {
    expect(() => {
      const names = new ColumnNames([pair], JOB_COLUMNS);
      readTrace(fixture("gpu-cluster-log.csv"), names);
      names.checkAllFound();
    }).toThrow(message);
  });

  test("wins over a column of our own name", () => {
    const names = new ColumnNames(["user=vc"], JOB_COLUMNS);
    expect(readTrace(fixture("gpu-cluster-log.csv"), names).jobs[0].user).toBe("v");
  });
});

describe("traces of VMs", () => {
  const percents = (trace) => trace.map((series) => Array.from(series, (value: number) => +(100 * value).toFixed(6)));

  test.each(["vm-trace", "vm-trace/1.csv"])("Bitbrains' %s", (name) => {
    expect(percents(readVms(fixture(name)))).toEqual([[0.7, 0.9]]);
  });

  test("VMs are lined up by time, through gaps, a wandering clock and readings past 100%", () => {
    const header = "Timestamp [ms];\tCPU usage [%]\n";
    file("bitbrains/1.csv", `${header}1376314846;\t10\n1376315145;\t104.5\n1376315747;\t30\n`);
    const folder = dirname(file("bitbrains/2.csv", `${header}1376315146;\t40\n1376315446;\t50\n`));
    expect(percents(readVms(folder))).toEqual([
      [10, 100, 100, 30],
      [0, 40, 50, 0],
    ]);
  });

  test("Azure's readings have no header", () => {
    const text = "0,b+/=,1,9,5\n0,a,1,9,2.5\n300,a,1,9,3\n300,b+/=,1,9,6\n";
    expect(percents(readVms(file("azure.csv", text)))).toEqual([
      [2.5, 3],
      [5, 6],
    ]);
    expect(() => readVms(file("azure.csv", `${text}600,a,1,9,x\n`))).toThrow(/line 5, column cpu/);
  });

  test.each([
    ["semicolons and decimal commas", "0;a;1;9;2,5\n300;a;1;9;3\n"],
    ["a title, tabs and an empty last column", "Readings\n\n0\ta\t1\t9\t2.5\t\n300\ta\t1\t9\t3\t\n"],
    ["quotes and times written as 300.0", '"0.0","a","1","9","2.5"\r"300.0","a","1","9","3"\r'],
  ])("Azure's readings, saved with %s", (_, text) => {
    expect(percents(readVms(file("saved.csv", text)))).toEqual([[2.5, 3]]);
  });

  test("Philly's minutes are averaged, and other names go through --column", () => {
    const rows = [10, 20, "NA", 30, 20, 70]
      .map((use, minute) => `2017-11-27 00:0${minute}:00 PST,m1,${use}\n`)
      .join("");
    expect(percents(readVms(file("philly.csv", `time,machine_id,cpu_util\n${rows}`)))).toEqual([[20, 70]]);
    const names = new ColumnNames(["time=when", "vm=who", "cpu=busy"], TRACE_COLUMNS);
    expect(percents(readVms(file("own.csv", `when,who,busy\n${rows}`), names))).toEqual([[20, 70]]);
  });
});

describe("histories of runs", () => {
  const prices = readPrices(fixture("prices.csv"));
  const plain = readFileSync(fixture("no-completed.csv"), "utf8");
  const runsOf = (path, names?) =>
    readHistory(path, prices, names).runs.map(({ count, seconds, completed }) => [count, seconds, completed]);
  const RUNS = [
    [2, 200],
    [2, 201],
    [4, 110],
    [4, 111],
    [8, 70],
    [8, 71],
  ].map((run) => [...run, true]);

  test("with no column for the outcome, every run completed, and a failure cannot be recorded", () => {
    expect(runsOf(fixture("no-completed.csv"))).toEqual(RUNS);
    const run = { job: [], instanceType: "a", instanceCount: 2, seconds: 9, completed: false };
    expect(() => recordRun(file("runs.csv", plain), run, 0)).toThrow(/no column completed/);
  });

  test("other names are read and recorded under", () => {
    const path = file("named.csv", plain.replace(/.*/, "machine_type,nodes,gross_runtime"));
    const names = new ColumnNames(["elapsed_s=gross_runtime"], RUN_COLUMNS);
    expect(() => runsOf(path, new ColumnNames())).toThrow("--column elapsed_s=NAME");
    recordRun(path, { job: [], instanceType: "a", instanceCount: 3, seconds: 9, completed: true }, 0, names);
    expect(runsOf(path, names)).toEqual([...RUNS, [3, 9, true]]);
  });

  test("a column that describes the setup does not split the jobs", () => {
    const { columns, runs, warnings } = readHistory(fixture("setup-column.csv"), prices);
    expect([columns, new Set(runs.map(({ jobKey }) => jobKey)).size]).toEqual([["job"], 2]);
    expect(warnings).toEqual([expect.stringMatching(/memory is ignored.*describes the setup/)]);
  });

  test.each([
    ["cores", (count) => 8 * count, []],
    ["cost", (count, seconds) => (count * seconds) / 9000, []],
    ["input_gb", (count) => 10 * count, ["input_gb"]],
  ])("a sole further column %s", (name, cellOf, columns) => {
    const rows = RUNS.map(([count, seconds]) => `a,${count},${seconds},${cellOf(count, seconds)}`);
    const path = file("extra.csv", [`instance_type,instance_count,elapsed_s,${name}`, ...rows].join("\n"));
    expect(readHistory(path, prices).columns).toEqual(columns);
  });
});
