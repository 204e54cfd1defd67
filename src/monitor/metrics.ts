import { Counter, Gauge, Registry } from "prom-client";
import type { Ledger } from "../accounts/ledger.js";
import type { OutsideAccounts } from "../accounts/outside.js";
import { stateOf } from "../jobs/record.js";
import type { GpuStatus } from "../model/gpu.js";
import { ACTIVE_STATES, isActive, JOB_STATES, type Job } from "../model/job.js";
import { programLabel } from "../model/outside.js";
import { heldBytesOf } from "../model/overview.js";
import { combineShares, type Portion } from "../model/sample.js";
import { groupBy, sumOf } from "../model/statistics.js";
import { listUsers } from "../queue/user-list.js";
import type { OverviewParts } from "./overview.js";
import type { MetricsTally } from "./tally.js";

type Labels = Record<string, string>;
/** A null is left out, as an unknown is no zero. */
type MetricReading = [labels: Labels, value: number | null];
type ReportMetric = (name: string, help: string, readings: MetricReading[] | number | null) => void;

export interface Scrape {
  parts: OverviewParts & { ledger: Ledger; outside: OutsideAccounts };
  tally: MetricsTally;
  viewers: number;
  /** Job ids are unbounded, so they are labels only when asked for. */
  withJobs: boolean;
}

/** The text that Prometheus scrapes. A name that ends in _total is a counter. */
export async function renderMetrics(scrape: Scrape): Promise<{ contentType: string; text: string }> {
  const registry = new Registry();
  const report: ReportMetric = (name, help, given) => {
    const readings = (Array.isArray(given) ? given : [[{}, given] as MetricReading]).filter(
      ([, value]) => value !== null,
    );
    if (readings.length === 0) return;
    const labelNames = Object.keys(readings[0]![0]);
    const options = { name: `fairwarp_${name}`, help, labelNames, registers: [registry] };
    const metric = name.endsWith("_total") ? new Counter(options) : new Gauge(options);
    for (const [labels, value] of readings) metric.inc(labels, value!);
  };
  for (const part of [
    reportDaemon,
    reportMachine,
    reportUsers,
    reportOutside,
    reportProjects,
    reportIdleJobs,
    reportJobs,
  ])
    part(report, scrape);
  return { contentType: registry.contentType, text: await registry.metrics() };
}

function reportDaemon(report: ReportMetric, { parts, tally, viewers }: Scrape): void {
  const { version, node, cpuControl, simulated, policy, problem } = parts.machine.daemonStatus();
  const { score, bestScore, fairness, gap, iterations } = parts.recorder.latest!;
  const about = { version, node, cpu_control: cpuControl, simulated: String(simulated) };
  report("info", "The daemon's version and machine.", [[about, 1]]);
  report("start_time_seconds", "When the daemon started, since the Unix epoch.", parts.machine.startedAtMs / 1000);
  report("daemon_memory_bytes", "The daemon's own resident memory.", process.memoryUsage.rss());
  report("faulty", "1 while a fault of the machine keeps jobs from starting.", Number(problem !== null));
  report("viewers", "Connections to the stream.", viewers);
  report("control_steps_total", "Turns of the control loop.", tally.steps);
  report(
    "control_late_seconds_total",
    "Time by which turns of the control loop overran its period.",
    tally.lateSeconds,
  );
  report("control_late_steps_total", "Turns of the control loop that were over a tenth late.", tally.lateSteps);
  report("policy_info", "The allocation policy in force.", [[{ policy: policy.name }, 1]]);
  report("policy_beta", "The policy's fairness parameter.", policy.beta);
  report("policy_efficiency", "How much total use counts beside fairness.", policy.efficiency);
  report("score", "The score of the measured shares.", score);
  report("best_score", "The best score that the estimated demands allow.", bestScore);
  report("fairness_ratio", "Jain's index over the jobs that compete.", fairness);
  report("allocator_gap_ratio", "The duality gap of the last solve.", gap);
  report("allocator_iterations", "The iterations of the last solve.", iterations);
}

function reportMachine(report: ReportMetric, { parts }: Scrape): void {
  const node = parts.machine.status();
  const loads = Object.entries(parts.recorder.latest!.resources);
  const byResource = (figure: "used" | "outside" | "price"): MetricReading[] =>
    loads.map(([resource, load]) => [{ resource }, load[figure]]);
  const byGpu = (figureOf: (gpu: GpuStatus) => number | null): MetricReading[] =>
    node.gpus.map((gpu) => [{ resource: gpu.resource, gpu: String(gpu.index), uuid: gpu.uuid }, figureOf(gpu)]);
  report("draining", "1 while the machine starts no new jobs.", Number(node.state !== "up"));
  report("cpu_cores", "The cores that are shared out.", node.cores);
  report("running_slots", "How many jobs may run at once.", node.maxRunning);
  report("used_slots", "The jobs that are running or paused on this machine.", node.running);
  report("memory_capacity_bytes", "The memory that jobs are admitted against.", node.memoryBytes);
  report("memory_committed_bytes", "The memory promised to jobs.", node.committedMemoryBytes);
  report("memory_used_bytes", "The memory that jobs hold.", node.usedMemoryBytes);
  report("resource_used_ratio", "The part of a resource that jobs use.", byResource("used"));
  report("resource_outside_ratio", "The part of a resource that other programs use.", byResource("outside"));
  report("resource_price", "The allocator's price of a resource, 0 while it has room.", byResource("price"));
  report(
    "gpu_memory_capacity_bytes",
    "The GPU memory that jobs can be promised.",
    byGpu((gpu) => gpu.memoryBytes),
  );
  report(
    "gpu_memory_used_bytes",
    "The GPU memory in use.",
    byGpu((gpu) => gpu.usedMemoryBytes),
  );
  report(
    "gpu_power_watts",
    "The power that a GPU draws.",
    byGpu((gpu) => gpu.powerWatts),
  );
  report(
    "gpu_temperature_celsius",
    "A GPU's temperature.",
    byGpu((gpu) => gpu.temperatureCelsius),
  );
}

function reportPortions<T extends Portion>(
  report: ReportMetric,
  of: string,
  portions: T[],
  labelsOf: (one: T) => Labels,
): void {
  const verbs = { wanted: "wants", allocated: "is allocated", measured: "gets" } as const;
  for (const kind of ["wanted", "allocated", "measured"] as const) {
    const readings = portions.flatMap((portion) =>
      Object.entries(portion[kind]).map(
        ([resource, share]): MetricReading => [{ ...labelsOf(portion), resource }, Math.min(1, share)],
      ),
    );
    report(`${of}_${kind}_ratio`, `The part of a resource that a ${of} ${verbs[kind]}.`, readings);
  }
  const memory = portions.map((portion): MetricReading => [labelsOf(portion), portion.memoryBytes]);
  report(`${of}_memory_bytes`, `The memory that a ${of} holds.`, memory);
}

function reportUsers(report: ReportMetric, { parts }: Scrape): void {
  const { recorder, ledger } = parts;
  const charged = (amount: "cpuSeconds" | "gpuSeconds"): MetricReading[] =>
    [...ledger.sinceStart].map(([user, amounts]) => [{ user }, amounts[amount]]);
  reportPortions(report, "user", recorder.latest!.users, ({ name }) => ({ user: name }));
  report(
    "user_weight",
    "A user's weight.",
    listUsers(parts).map(({ name, weight }) => [{ user: name }, weight]),
  );
  report("user_cpu_seconds_total", "The CPU time of a user's jobs.", charged("cpuSeconds"));
  report("user_gpu_seconds_total", "The GPU time of a user's jobs.", charged("gpuSeconds"));
}

function reportOutside(report: ReportMetric, { parts: { outside } }: Scrape): void {
  const used = (amount: "cpuSeconds" | "gpuSeconds"): MetricReading[] =>
    [...outside.sinceStart.values()].map((use) => [{ user: use.user, program: use.program }, use[amount]]);
  const held = (amount: "memoryBytes" | "gpuMemoryBytes"): MetricReading[] =>
    outside.programs.map((each) => [{ user: each.user, program: programLabel(each) }, each[amount]]);
  report("memory_outside_bytes", "The memory that all but jobs hold.", outside.memoryBytes);
  report("outside_cpu_seconds_total", "The CPU time of a program outside jobs and logins.", used("cpuSeconds"));
  report("outside_gpu_seconds_total", "The GPU time of a program outside jobs and logins.", used("gpuSeconds"));
  report("outside_memory_bytes", "The memory that a program outside jobs and logins holds.", held("memoryBytes"));
  report("outside_gpu_memory_bytes", "The GPU memory that such a program holds.", held("gpuMemoryBytes"));
}

function reportProjects(report: ReportMetric, { parts: { jobs, recorder } }: Scrape): void {
  const byProject = groupBy(recorder.latest!.jobs, ({ id }) => jobs.active.get(id)?.settings.project ?? null);
  const readings = [...byProject].flatMap(([project, own]) =>
    project === null
      ? []
      : Object.entries(combineShares(own, ({ measured }) => measured)).map(
          ([resource, share]): MetricReading => [{ project, resource }, share],
        ),
  );
  report("project_measured_ratio", "The part of a resource that a project's jobs get.", readings);
}

function reportIdleJobs(report: ReportMetric, { parts: { jobs, views } }: Scrape): void {
  const idle = [...jobs.placed.values()].filter(({ phase }) => phase.run.idleSinceMs !== undefined);
  const byUser = [...groupBy(views.list(idle, null), ({ user }) => user)];
  const total = (amountOf: (job: Job) => number): MetricReading[] =>
    byUser.map(([user, own]) => [{ user }, sumOf(own, amountOf)]);
  const held = (kind: "memoryBytes" | "gpuMemoryBytes"): MetricReading[] => total((job) => heldBytesOf(job, kind));
  report(
    "idle_jobs",
    "Jobs that have done no work for longer than --idle-after.",
    total(() => 1),
  );
  report("idle_memory_bytes", "The memory that idle jobs keep from others.", held("memoryBytes"));
  report("idle_gpu_memory_bytes", "The GPU memory that idle jobs keep from others.", held("gpuMemoryBytes"));
}

function reportJobs(report: ReportMetric, { parts: { jobs, recorder }, tally, withJobs }: Scrape): void {
  const byState = groupBy(jobs.active.values(), stateOf);
  const endStates = JOB_STATES.filter((state) => !isActive({ state }));
  const oldestMs = byState.get("queued")?.[0]?.submission.submittedAtMs;
  report(
    "jobs",
    "Jobs that have not ended.",
    ACTIVE_STATES.map((state) => [{ state }, byState.get(state)?.length ?? 0]),
  );
  report(
    "jobs_ended_total",
    "Jobs that have ended.",
    endStates.map((state) => [{ state }, tally.ended[state] ?? 0]),
  );
  report("preemptions_total", "Jobs displaced for others.", tally.preemptions);
  report("queue_oldest_seconds", "The age of the oldest queued job.", oldestMs ? (Date.now() - oldestMs) / 1000 : 0);
  if (!withJobs) return;
  // Prometheus keeps the label "job" for itself.
  const labelsOf = ({ id, user }: { id: string; user: string }): Labels => ({ job_id: id, user });
  const running = recorder.latest!.jobs;
  reportPortions(report, "job", running, labelsOf);
  report(
    "job_rate",
    "A job's frames or units of work in a second.",
    running.map((job) => [labelsOf(job), job.rate]),
  );
}
