import { fileURLToPath } from "node:url";
import { afterAll, expect, it } from "vitest";
import { Lab } from "../support/lab.js";

const example = (name) => fileURLToPath(new URL(`../../examples/advise/made-up-${name}.csv`, import.meta.url));
const lab = new Lab();
afterAll(() => lab.close());

it("records a run and advises from it, with no daemon", async () => {
  const rows = [1, 2, 4, 8, 16].map((count) => `a,compute.4,${count},${1000 / count + 20},true\n`);
  const files = [
    "--history",
    lab.write("runs.csv", `app,instance_type,instance_count,elapsed_s,completed\n${rows.join("")}`),
  ];
  await lab.ok(["advise", "record", ...files, "--job", "app=a", "--instance-type", "general.4", "--elapsed", "20m"]);
  const flags = ["--prices", example("prices"), "--job", "app=a", "--deadline", "6m", "--plot", "plot.svg", "--json"];
  const advice = JSON.parse(await lab.ok(["advise", ...files, ...flags]));
  expect(advice.options[0]).toMatchObject({
    instanceType: "compute.4",
    instanceCount: 4,
    seconds: expect.closeTo(270, -2),
  });
  expect(advice.models.stageTwo.candidates).toHaveLength(5);
  expect(lab.read("plot.svg")).toContain("deadline");
});

it("sets the lab, after its queue, beside the cloud", async () => {
  await lab.serve(["--max-running", "1"]);
  const { runSeconds } = await lab.ended(await lab.submit("sleep 0.2"));
  await lab.reaches(await lab.submit("sleep 600", { timeLimitSeconds: 600 }), "running");
  const flags = ["--prices", example("prices"), "--json"];
  const { here, options } = JSON.parse(await lab.ok(["advise", ...flags, "--", "sh", "-c", "sleep 0.2"]));
  expect(here).toMatchObject({
    seconds: expect.closeTo(runSeconds),
    runCount: 1,
    waitSeconds: expect.closeTo(590, -2),
  });
  expect(options).toHaveLength(8);
  expect(await lab.api.get("/jobs", { all: true })).toHaveLength(2);
  expect(await lab.cli(["advise", "--", "record"])).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/no completed run/),
  });
});
