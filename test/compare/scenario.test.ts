import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { fitToMachine } from "../../src/compare/live/fit.js";
import { Assessor } from "../../src/compare/metrics.js";
import { epochsOf } from "../../src/compare/scenario.js";
import { exampleNames, loadScenario } from "../../src/compare/scenario-file.js";
import { DEFAULT_POLICY_OPTIONS } from "../../src/control/policies.js";
import { InputError } from "../../src/model/errors.js";
import { expectNear } from "../support/near.js";
import { scratchFolder } from "../support/scratch.js";

const folder = scratchFolder();

function read(text: string, live = false) {
  writeFileSync(join(folder, "mix.yaml"), text);
  return loadScenario(join(folder, "mix.yaml"), live);
}

const withSecond = (fields: string, top = "host: { cores: 4, gpus: 1 }") =>
  `${top}\nworkloads:\n  - { name: first, cpu: 1ms }\n  - { ${fields} }\n`;

describe("scenario files", () => {
  test.each(exampleNames())("the example %s loads by name", (name) => {
    expect(loadScenario(name, true).name).toBe(name);
  });

  test("a mistyped name gets a suggestion", () => {
    expect(() => loadScenario("three-gmes")).toThrow(/three-games/);
  });

  test("a phase keeps what it does not name, and cuts the run into epochs", () => {
    const scenario = read(
      withSecond("name: b, cpu: 3ms, gpu: 2ms, start: 5s, stop: 40, phases: [{ at: 20s, gpu: 0 }]"),
    );
    expect(scenario.workloads[1]!.phases[1]!.model).toMatchObject({ cpuSeconds: 0.003, gpuSeconds: 0 });
    const epochs = epochsOf(scenario).map(({ endSeconds, running }) => `${running} to ${endSeconds}`);
    expect(epochs).toEqual(["0 to 5", "0,1 to 20", "0,1 to 40", "0 to 60"]);
  });

  test("GPU workloads are dealt to the GPUs in turn", () => {
    const text = `${withSecond("name: b, gpu: 1ms", "host: { cores: 4, gpus: 2 }")}  - { name: c, gpu: 1ms }\n`;
    expect(read(text).workloads.map(({ device }) => device)).toEqual([null, 0, 1]);
  });

  test.each([
    ["name: b, cpu: fast", "workloads[1].cpu"],
    ["name: b, cpu: -1ms", "workloads[1].cpu"],
    ["name: b, cpu: 1ms, thread: 2", "threads"],
    ["name: b, cpu: 1ms, threads: 1.5", "workloads[1].threads"],
    ["name: b, cpu: 1ms, weight: 0", "workloads[1].weight"],
    ["name: first, cpu: 1ms", "workloads[1].name"],
    ["name: b", "must give cpu or gpu"],
    ["name: b, command: make", "Add --live"],
    ["name: b, gpu: 1ms, device: 1", "workloads[1].device"],
    ["name: b, cpu: 1ms, targetRate: 50, maxRate: 40", "workloads[1].targetRate"],
    ["name: b, cpu: 1ms, start: 2m", "workloads[1].start"],
    ["name: b, cpu: 1ms, start: 9s, stop: 8s", "workloads[1].stop"],
    ["name: b, cpu: 1ms, phases: [{ at: 9s }, { at: 8s }]", "workloads[1].phases[1].at"],
    ["name: b, cpu: 1ms, phases: [{ at: 9s, cpu: 0 }]", "workloads[1].phases[0]"],
  ])("{ %s } is refused with its line and field", (fields, named) => {
    const attempt = () => read(withSecond(fields));
    expect(attempt).toThrow(InputError);
    expect(attempt).toThrow(/mix\.yaml(:|, line )4\b/);
    expect(attempt).toThrow(named);
  });

  test("mistakes that involve the host or the users are placed too", () => {
    expect(() => read(withSecond("name: b, gpu: 1ms", "host: { cores: 4 }"))).toThrow(/4\b.*workloads\[1\]\.gpu/);
    const users = "host: { cores: 4 }\nusers: { vision: 2 }";
    expect(() => read(withSecond("name: b, cpu: 1ms, user: visoin", users))).toThrow(/5\b.*user.*vision/);
  });
});

describe("fitting a scenario to the machine", () => {
  test("scaling to fewer cores keeps the best rates and shares", () => {
    const asked = loadScenario("games-and-compute");
    const { scenario, notes } = fitToMachine(asked, { cores: 2, gpus: 1, gpuProblem: null });
    const [before, after] = [asked, scenario].map((each) => new Assessor(each, DEFAULT_POLICY_OPTIONS).best);
    for (const [at, { rate }] of before!.workloads.entries()) expectNear(after!.workloads[at]!.rate, rate, 0.002);
    expect(notes[0]).toContain("scaled by 2/4");
  });

  test("GPU work is refused where there is no GPU", () => {
    const machine = { cores: 2, gpus: 0, gpuProblem: "No driver was found." };
    expect(() => fitToMachine(loadScenario("three-games"), machine)).toThrow(/needs 1 GPU.*No driver/);
  });
});
