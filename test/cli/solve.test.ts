import { spawnSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";

const ROOT = fileURLToPath(new URL("../..", import.meta.url));
const PAIR = `resources: { cpu: 9, memory: 18 }
workloads:
  - { name: a, demand: { cpu: 1, memory: 4 } }
  - { name: b, demand: { cpu: 3, memory: 1 } }
`;

function solve(input: string, ...words: string[]) {
  return spawnSync(process.execPath, ["bin/fairwarp.js", "solve", ...words], { cwd: ROOT, input, encoding: "utf8" });
}

test("prints JSON for standard input, with flags over the file's settings", () => {
  const { stdout, stderr } = solve(`${PAIR}beta: 5\nlambda: -9`, "-", "--json", "--beta", "1", "--efficiency", "0");
  const result = JSON.parse(stdout);
  expect(Object.keys(result)).toEqual(["score", "gap", "iterations", "prices", "workloads"]);
  expect(result.workloads[0]).toEqual({
    name: "a",
    rate: expect.closeTo(45 / 11),
    dominantShare: expect.closeTo(10 / 11),
  });
  expect(stderr).toBe("");
});

test("says what holds each workload of the example back", () => {
  const { stdout } = solve("", "examples/problem.yaml", "--policy", "drf");
  expect(stdout).toMatch(/viewer +vision +30 +9.00% +maxRate/);
  expect(stdout).toMatch(/server +nlp .* cpu\n/);
});

test("warns of a workload with no demand and of an unlisted group", () => {
  const { status, stderr } = solve(`${PAIR}  - { name: c, demand: {}, group: nlp }\ngroups: { npl: 2 }`, "-");
  expect(status).toBe(0);
  expect(stderr).toMatch(/no demand: c\.\n.*not being listed in groups: nlp\./);
});

test("names a code fence that was pasted with the problem", () => {
  expect(solve(`\`\`\`yaml\n${PAIR}\`\`\`\n`, "-").stderr).toMatch(/line 1: a code fence/);
});

test.each([
  ["{ name: c, demand: { memroy: 1 } }", /line 5.*"memroy" is not among the resources. Did you mean "memory"/],
  ["{ name: c, demand: { memory: 1 }, minRate: 27 }", /standard input: .*150% of "memory"\. Lower/],
])("exits with 2 for the workload %s", (workload, message) => {
  const { status, stdout, stderr } = solve(`${PAIR}  - ${workload}\n`, "-", "--json");
  expect({ status, stdout }).toEqual({ status: 2, stdout: "" });
  expect(stderr).toMatch(message);
});
