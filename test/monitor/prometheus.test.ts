import { spawnSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeEach, expect, it, onTestFinished } from "vitest";
import { parse } from "yaml";
import { packagePath } from "../../src/host/install.js";
import { renderMetrics } from "../../src/monitor/metrics.js";
import { MetricsTally } from "../../src/monitor/tally.js";
import { scratchFolder } from "../support/scratch.js";
import { needPrograms } from "../support/tools.js";
import { member, virtualLab } from "../support/virtual-lab.js";

const ALERTS = packagePath("packaging/monitoring/alerts.yml");
const { rules } = parse(readFileSync(ALERTS, "utf8")).groups[0];
const { panels } = JSON.parse(readFileSync(packagePath("packaging/monitoring/grafana-dashboard.json"), "utf8"));
const queries = panels
  .flatMap(({ targets = [] }) => targets)
  .map(({ expr }) => expr.replaceAll("$instance", ".*").replaceAll("$__rate_interval", "5m"));

/** For each alert, its series by minute on a machine that is well and on one that is not, and when to look. */
const CASES: Record<string, [series: Record<string, [well: string, unwell: string]>, at: string]> = {
  FairwarpDown: [{ 'up{job="fairwarp"}': ["1 1 1 1 1 0", "0x5"] }, "5m"],
  FairwarpCannotStartJobs: [{ fairwarp_faulty: ["0x10", "1x10"] }, "10m"],
  FairwarpRestarting: [{ fairwarp_start_time_seconds: ["1 1 2 2 2", "1+1x4"] }, "4m"],
  FairwarpJobsLost: [{ 'fairwarp_jobs_ended_total{state="lost"}': ["3x4", "0 0 1 1 1"] }, "4m"],
  FairwarpControlLate: [
    {
      fairwarp_control_late_steps_total: ["0+10x20", "0+100x20"],
      fairwarp_control_steps_total: ["0+240x20", "0+240x20"],
    },
    "20m",
  ],
  FairwarpUnfair: [{ fairwarp_score: ["1.9x20", "1x20"], fairwarp_best_score: ["2x20", "2x20"] }, "20m"],
  FairwarpMemoryNearlyFull: [
    { fairwarp_memory_used_bytes: ["80x15", "99x15"], fairwarp_memory_capacity_bytes: ["100x15", "100x15"] },
    "15m",
  ],
  FairwarpGpuHot: [{ fairwarp_gpu_temperature_celsius: ["70x15", "92x15"] }, "15m"],
  FairwarpOutsideLoad: [{ fairwarp_resource_outside_ratio: ["0.1x40", "0.9x40"] }, "40m"],
  FairwarpIdleGpuMemory: [{ fairwarp_idle_gpu_memory_bytes: ["1e6x70", "8e9x70"] }, "70m"],
  FairwarpLongWait: [{ fairwarp_queue_oldest_seconds: ["3600x2", "200000x2"] }, "2m"],
  FairwarpLeftDrained: [{ fairwarp_draining: ["0x100 1x1400", "1x1500"] }, "25h"],
};

function promtool(verb: string, document: object) {
  const file = join(scratchFolder(onTestFinished), "rules.yml");
  writeFileSync(file, JSON.stringify(document));
  const { status, stdout, stderr } = spawnSync("promtool", [verb, "rules", file], { encoding: "utf8" });
  expect(status, stdout + stderr).toBe(0);
}

beforeEach((context) => needPrograms(context, "promtool"));

it("fires each alert for a machine that has its fault, and for no other", () => {
  expect(Object.keys(CASES)).toEqual(rules.map(({ alert }) => alert));
  const tests = Object.entries(CASES).map(([alert, [series, at]]) => ({
    interval: "1m",
    input_series: Object.entries(series).flatMap(([name, both]) =>
      ["well", "unwell"].map((instance, index) => ({
        series: name.includes("{") ? name.replace("{", `{instance="${instance}",`) : `${name}{instance="${instance}"}`,
        values: both[index],
      })),
    ),
    promql_expr_test: [
      {
        expr: `count by (instance) (ALERTS{alertname="${alert}",alertstate="firing"})`,
        eval_time: at,
        exp_samples: [{ labels: '{instance="unwell"}', value: 1 }],
      },
    ],
  }));
  promtool("test", { rule_files: [ALERTS], tests });
});

it("has valid rules and dashboard queries, which name only metrics that the daemon has", async () => {
  const recorded = queries.map((expr, at) => ({ record: `panel:${at}`, expr }));
  promtool("check", { groups: [{ name: "all", rules: [...rules, ...recorded] }] });

  const { services, submit, pass, call } = await virtualLab({ gpus: 1, idleAfter: "3s" });
  const tally = new MetricsTally(services);
  await call("changeProject", { id: "vision", body: { weight: 2 } });
  submit("trainer", { project: "vision" }, member("first"));
  submit("idle", { memoryBytes: 2 ** 30, gpuMemoryBytes: 2 ** 31 }, member("second"));
  pass(8);
  // The simulated machine has no thermometer, and nothing outside its jobs.
  services.executor.latest.gpus[0].temperatureCelsius = 60;
  services.outside.sinceStart.set("vim", { user: "first", program: "vim", cpuSeconds: 1, gpuSeconds: 0 });
  const { text } = await renderMetrics({ parts: services, tally, viewers: 0, withJobs: false });
  expect(text).toContain(`fairwarp_idle_memory_bytes{user="second"} ${2 ** 30}\n`);
  expect(text).toContain(`fairwarp_idle_gpu_memory_bytes{user="second"} ${2 ** 31}\n`);
  expect(text).toMatch(/^fairwarp_project_measured_ratio\{project="vision",resource="gpu0"\} (1|0\.9)/m);
  const named = new Set([...queries, ...rules.map(({ expr }) => expr)].join(" ").match(/fairwarp_\w+/g));
  expect([...named].filter((name) => !text.includes(`# TYPE ${name} `))).toEqual([]);
});
