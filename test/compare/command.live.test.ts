import { mkdirSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { Lab } from "../support/lab.js";

const lab = new Lab();
afterAll(() => lab.close());

test("compare prints the documented JSON, and writes its CSV and report", async () => {
  const flags = "--policies fea,none --repeat 2 --duration 10s --csv runs.csv --report report.html --json";
  const result = JSON.parse(await lab.ok(["compare", "three-games", ...flags.split(" ")]));
  expect(result.optimum.score).toBeCloseTo(0.3234, 4);
  expect(result.policies[1]).toMatchObject({
    policy: "none",
    score: expect.closeTo(0.3333, 3),
    jain: expect.closeTo(1, 3),
    utilization: { gpu0: expect.closeTo(1, 3) },
    targetsMet: 2 / 3,
    workloads: [{ name: "arcade" }, { name: "racer" }, { name: "open-world", rate: expect.closeTo(23.8, 1) }],
  });
  expect(lab.read("runs.csv").trim().split("\n")).toHaveLength(5);
  expect(lab.read("report.html")).toContain("Save as SVG");
});

test("a live run shares real processes by weight, and leaves no file behind", async () => {
  const scratch = join(lab.root, "scratch");
  mkdirSync(scratch);
  const workloads = [
    { name: "wide", cpu: "5ms", threads: 16 },
    { name: "heavy", cpu: "5ms", threads: 4, weight: 3 },
  ];
  const input = JSON.stringify({ host: { cores: 2 }, duration: "2s", workloads });
  const output = await lab.ok(["compare", "-", "--live", "--policies", "fea", "--json"], {
    input,
    env: { TMPDIR: scratch },
  });
  const { simulated, policies, simulation } = JSON.parse(output);
  const [wide, heavy] = policies[0].workloads;
  expect(simulated).toBe(false);
  expect(heavy.rate / wide.rate).toBeGreaterThan(1.8);
  expect(simulation[0].workloads[1].dominantShare).toBeCloseTo(0.75, 1);
  expect(readdirSync(scratch)).toEqual([]);
});

test("a command that fails is named, with its last words", async () => {
  const input = "host: { cores: 2 }\nworkloads: [{ name: broken, command: 'echo no input >&2; exit 7' }]";
  const { status, stderr } = await lab.cli(["compare", "-", "--live"], { input });
  expect(status).toBe(1);
  expect(stderr).toMatch(/"broken" failed.*status 7.*\nno input/);
});
