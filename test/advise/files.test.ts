import { readFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { driftingCsv, PRICES_CSV, steadyCsv } from "../../bench/support/made-up-cloud.js";
import { readHistory } from "../../src/advise/history.js";
import { readPrices } from "../../src/advise/prices.js";
import { queryOf } from "../../src/advise/query.js";
import { recordRun } from "../../src/advise/record.js";
import { adviceFiles } from "./support.js";

const { file, historyOf, prices } = adviceFiles();
const csv = steadyCsv(90, 1);
const [header, ...rows] = csv.trim().split("\n");
const spreadsheet = `\uFEFFMy runs\r\n\r\n${csv
  .replaceAll(",", ";")
  .replace(/\.(\d;)(?=true|false)/g, ",$1")
  .toUpperCase()
  .replaceAll("\n", "\r\n")}`;
const withColumn = (name, cellOf) =>
  [`${header},${name}`, ...rows.map((row, at) => `${row},${cellOf(row, at)}`)].join("\n");

it("ships the examples that the made-up cloud gives", () => {
  const example = (name) => readFileSync(new URL(`../../examples/advise/made-up-${name}.csv`, import.meta.url), "utf8");
  expect(["prices", "runs", "drift"].map(example)).toEqual([PRICES_CSV, csv, driftingCsv(1)]);
});

describe("a history", () => {
  it("reads the same as a spreadsheet saves it", () => {
    const plain = ({ runs }) => runs.map(({ job, ...run }) => run);
    expect(plain(historyOf(spreadsheet))).toEqual(plain(historyOf(csv)));
  });

  it("matches a name however its accents are stored", () => {
    const history = historyOf(csv.replace("solver", "re\u0301sout").replaceAll("solver", "r\u00e9sout"));
    expect(new Set(history.runs.map(({ job }) => job.get("program")))).not.toContain("re\u0301sout");
    expect(queryOf(["program=RE\u0301SOUT", "input_gb=20"], history).warnings).toEqual([]);
  });

  it.each([
    ["a missing column", csv.replace("elapsed_s", "elapsed"), /lacks the column elapsed_s/],
    ["too few runs", [header, ...rows.slice(0, 3)].join("\n"), /too small a history.*at least 6/],
    ["no priced type", csv.replace(/compute|general|memory/g, "old"), /too small.*no price for.*old\./],
    ["a run that took no time", `${csv}solver,10,compute.4,1,0,true`, /line 92, column elapsed_s/],
    ["half an instance", `${csv}solver,10,compute.4,1.5,9,true`, /instance_count: 1.5 must be a whole/],
  ])("names the cause of %s", (_, text, message) => {
    expect(() => historyOf(text)).toThrow(message);
  });

  it("leaves out a type with no price, and says so", () => {
    const { runs, warnings } = historyOf(`${csv}solver,10,old.1,1,9,true`);
    expect(runs).toHaveLength(90);
    expect(warnings).toEqual([expect.stringMatching(/no price for.*old\.1.*1 run/)]);
  });

  it.each([
    ["gives away failure", (row) => (row.endsWith("false") ? -1 : 5), /gives away the outcome/],
    ["names each run", (_, at) => `run-${at}`, /differs on every row/],
  ])("ignores a column that %s", (_, cellOf, message) => {
    const { columns, warnings } = historyOf(withColumn("extra", cellOf));
    expect(columns).toEqual(["program", "input_gb"]);
    expect(warnings[0]).toMatch(message);
  });

  it("warns when units turn amounts into names", () => {
    expect(historyOf(withColumn("size", (_, at) => `${at % 3} GB`)).warnings[0]).toMatch(/size is read as names/);
  });

  it("is put in order by a column of dates", () => {
    const { runs, newestMs } = historyOf(withColumn("when", (_, at) => new Date(1e12 - at * 1e6).toISOString()));
    expect(runs.map(({ seconds }) => seconds)).toEqual(
      historyOf(csv)
        .runs.map(({ seconds }) => seconds)
        .reverse(),
    );
    expect(newestMs).toBe(1e12);
  });
});

it("refuses a type with two prices", () => {
  expect(() => readPrices(file("twice.csv", `${PRICES_CSV}compute.4,made-up,4,8,3400,9\n`))).toThrow(/listed twice/);
});

describe("--job", () => {
  const history = historyOf(csv);
  const jobsOf = (...pairs) => queryOf(pairs, history).jobs.map((job) => [...job.values()].join(" "));

  it("takes any spelling, and commas between pairs", () => {
    expect(jobsOf("Program=Solver,Input GB=20.0")).toEqual(["solver 20"]);
    expect(jobsOf("program=a,b=c", "input_gb=20")).toEqual(["a,b=c 20"]);
  });

  it("fills in what is left out from the history", () => {
    expect(jobsOf("program=solver").sort()).toEqual(["solver 10", "solver 20", "solver 40"]);
  });

  it("points out slips", () => {
    expect(() => jobsOf("progam=solver")).toThrow(/Did you mean.*program/);
    expect(() => jobsOf("input_gb=big")).toThrow(/holds numbers/);
    expect(queryOf(["program=solvr", "input_gb=900"], history).warnings.join()).toMatch(/"solver".*extrapolated/);
  });
});

describe("recording a run", () => {
  const run = {
    job: ["program=-O3; x", "input_gb=2.5"],
    instanceType: "compute.4",
    instanceCount: 2,
    seconds: 1.25,
    completed: true,
  };

  it.each([
    ["a plain file with no final newline", csv.trim()],
    ["a spreadsheet's file", spreadsheet],
  ])("appends to %s what then reads back", (_, text) => {
    const path = file("record.csv", text);
    expect(recordRun(path, run, 0)).toEqual({ runCount: 91, blankColumns: [] });
    expect(readFileSync(path, "utf8").startsWith(text)).toBe(true);
    expect(readHistory(path, prices).runs.at(-1)).toMatchObject({
      jobKey: '["-o3; x","2.5"]',
      count: 2,
      seconds: 1.25,
    });
  });

  it("starts a history, with dates", () => {
    for (let day = 0; day < 6; day++) recordRun(file("new.csv"), run, 1e12 + day * 864e5);
    expect(readHistory(file("new.csv"), prices)).toMatchObject({
      columns: ["program", "input_gb"],
      newestMs: 1e12 + 5 * 864e5,
    });
  });

  it.each([{ job: ["colour=red"] }, { job: ["input_gb=big"] }, { seconds: 0 }])("changes nothing for %j", (bad) => {
    const path = file("record.csv", csv);
    expect(() => recordRun(path, { ...run, ...bad }, 0)).toThrow(/^--/);
    expect(readFileSync(path, "utf8")).toBe(csv);
  });
});
