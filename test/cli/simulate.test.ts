import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { CLI } from "../support/lab.js";
import { scratchFolder } from "../support/scratch.js";

const folder = scratchFolder();

function simulate(line: string) {
  return spawnSync(process.execPath, [CLI, "simulate", ...line.split(" ")], { cwd: folder, encoding: "utf8" });
}

const read = (name: string) => readFileSync(join(folder, name), "utf8");
const numbers = (...keys: string[]) => Object.fromEntries(keys.map((key) => [key, expect.any(Number)]));

test("consolidation writes every output, and a later run goes on from its model", () => {
  const small = "consolidation --hosts 20 --duration 2h";
  const { stdout } = simulate(
    `${small} --parameter 3 --against thr --json --csv c.csv --report c.html --save-model m.json`,
  );
  const figures = numbers("energyKwh", "migrations", "slatah", "pdm", "slav", "messages");
  expect(JSON.parse(stdout)).toMatchObject({ ...figures, policy: "rl", against: [{ ...figures, parameter: 0.8 }] });
  expect(read("c.csv").trim().split("\n")).toHaveLength(1 + 2 * 24);
  expect(read("c.html")).toMatch(/simulated[\s\S]*<svg[\s\S]*What was learnt/);
  expect(simulate(`${small} --model m.json --freeze --save-model again.json`).stdout).toMatch(
    /saved model[\s\S]*Parameter +3/,
  );
  expect(JSON.parse(read("again.json")).visits).toEqual(JSON.parse(read("m.json")).visits);
});

test("sharing writes every output", () => {
  const { stdout } = simulate("sharing --hosts 3 --duration 4s --policy vgasa-fsa --json --csv s.csv --report s.html");
  expect(JSON.parse(stdout)).toMatchObject({ ...numbers("score", "jain"), utilization: numbers("cpu", "gpu") });
  expect(read("s.csv")).toMatch(/^policy,host,.*\nvgasa-fsa,0,/);
  expect(read("s.html")).toContain("<svg");
});

test.each([
  ["consolidation --policy thr --parameter 80", "For thr, --parameter is the threshold of load"],
  ["consolidation --hosts 2 --vms 500", "500 VMs cannot be placed on 2 hosts"],
  ["consolidation --hosts 100000 --report nowhere/r.html", "its folder does not exist"],
])("%s is refused before it runs", (line, message) => {
  expect(simulate(line)).toMatchObject({ status: 2, stdout: "", stderr: expect.stringContaining(message) });
});
