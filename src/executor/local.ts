import { EventEmitter } from "node:events";
import { ControlLoop } from "../control/loop.js";
import { Backlog } from "../host/backlog.js";
import type { HookRequest } from "../host/hooks.js";
import type { JobHost, JobHostEvents, RunAdoption, RunOutcome } from "../host/job-host.js";
import { failedStartExit } from "../host/process/run-files.js";
import type { ProcessLaunch } from "../host/processes.js";
import type { JobGpuDetail } from "../model/gpu.js";
import type { JobUsage, SignalScope } from "../model/job.js";
import type { PolicySettings } from "../model/lab.js";
import type { Executor, ExecutorEvents, ExecutorReport, MachineFacts, RunTerms } from "./executor.js";
import { Metronome } from "./metronome.js";
import type { PolicyMenu } from "./policy-menu.js";
import { forgetRun } from "./reports.js";
import { jobTermsOf } from "./terms.js";

/** A run's kernel table is too large to read at every step. */
const GPU_DETAIL_GAP_MS = 1000;
const NO_USAGE: JobUsage = { cpuSeconds: 0, gpuSeconds: 0, memoryBytes: 0, gpuMemoryBytes: 0 };

export type HostOpener = (events: JobHostEvents) => JobHost;

interface ExecutingRun {
  terms: RunTerms;
  /** The commands that came before the host was given the run, or null once it has been. */
  heldCommands: Array<() => void> | null;
  paused: boolean;
  terminated: boolean;
  gpuDetail: JobGpuDetail | null;
  gpuDetailDueAtMs: number;
}

/** An executor on the caller's own thread and timers. It is also what runs inside the executor's thread. */
export class LocalExecutor extends EventEmitter<ExecutorEvents> implements Executor {
  readonly facts: MachineFacts;
  latest: ExecutorReport | null = null;
  policy: PolicySettings;
  private readonly host: JobHost;
  private readonly loop: ControlLoop;
  private readonly metronome: Metronome;
  private readonly runs: Map<string, ExecutingRun> = new Map();
  private readonly backlog: Backlog = new Backlog();
  private steppedAtMs: number = performance.now();
  private closed: boolean = false;

  constructor(
    openHost: HostOpener,
    private readonly policies: PolicyMenu,
  ) {
    super();
    this.policy = policies.initial;
    const policy = policies.create(this.policy);
    this.host = openHost({
      started: (id, pid) => this.emit("started", id, pid),
      ended: (id, outcome) => this.onEnded(id, outcome),
      overGpuMemory: (id, usedBytes, fatal) => this.emit("overGpuMemory", id, usedBytes, fatal),
      outside: (report) => this.emit("outside", report),
      userArrived: (uid) => this.emit("userArrived", uid),
      loginProblem: (message) => this.emit("loginProblem", message),
    });
    this.facts = factsOf(this.host, policies);
    this.loop = new ControlLoop(this.host, policy);
    this.latest = this.step(null);
    this.metronome = new Metronome((slipSeconds) => this.stepAndReport(slipSeconds));
    this.metronome.hurry();
  }

  start(launch: ProcessLaunch, hooks: HookRequest, terms: RunTerms): void {
    if (this.closed) return;
    const run = this.track(terms, []);
    this.backlog.addForSpareTime(() => this.begin(run, launch, hooks));
  }

  async recover(hooks: HookRequest, terms: RunTerms): Promise<RunAdoption> {
    const adoption = this.host.adopt(hooks);
    if (adoption.state === "running") {
      this.track(terms, null);
      this.metronome.hurry();
    }
    return adoption;
  }

  govern(owner: { uid: number; gid: number }, terms: RunTerms, earlier: JobUsage): void {
    if (this.closed || !this.host.outside?.beginLogin(terms.id, owner, earlier)) return;
    this.track(terms, null);
    this.metronome.hurry();
  }

  endLogin(id: string): void {
    if (!this.closed) this.host.outside?.endLogin(id);
  }

  setGoverned(names: readonly string[]): void {
    if (!this.closed) this.host.outside?.setGoverned(names);
  }

  setTerms(terms: RunTerms): void {
    const run = this.runs.get(terms.id);
    if (!run) return;
    run.terms = terms;
    this.metronome.hurry();
  }

  setPaused(id: string, paused: boolean): void {
    this.command(id, (run) => {
      if (run.terminated) return;
      run.paused = paused;
      this.freezeOrThaw(run);
      this.metronome.hurry();
    });
  }

  setGpuSwapped(id: string, away: boolean): void {
    this.command(id, (run) => {
      this.host.hooks.setGpuSwapped(id, away);
      this.readGpuDetail(run);
      this.metronome.hurry();
    });
  }

  signal(id: string, signal: NodeJS.Signals, scope: SignalScope): void {
    this.command(id, () => this.host.processes.signal(id, signal, scope));
  }

  note(id: string, sentence: string): void {
    this.command(id, () => this.host.processes.note(id, sentence));
  }

  terminate(id: string, signal: NodeJS.Signals, graceSeconds: number, note?: string): void {
    this.command(id, (run) => {
      run.paused = false;
      run.terminated = true;
      this.host.processes.terminate(id, signal, graceSeconds, note);
      this.metronome.hurry();
    });
  }

  setPolicy(policy: PolicySettings): void {
    this.loop.setPolicy(this.policies.create(policy));
    this.policy = policy;
    this.metronome.hurry();
  }

  async close(): Promise<void> {
    if (this.closed) return;
    this.closed = true;
    this.metronome.stop();
    this.backlog.finish();
    this.runs.clear();
    this.host.close();
  }

  private track(terms: RunTerms, heldCommands: ExecutingRun["heldCommands"]): ExecutingRun {
    const run = { terms, heldCommands, paused: false, terminated: false, gpuDetail: null, gpuDetailDueAtMs: 0 };
    this.runs.set(terms.id, run);
    return run;
  }

  /** Commands for runs that have begun overtake the starts that are waiting. */
  private command(id: string, obey: (run: ExecutingRun) => void): void {
    const run = this.runs.get(id);
    if (!run) return;
    const task = (): void => {
      if (this.runs.get(id) === run) obey(run);
    };
    if (run.heldCommands) run.heldCommands.push(task);
    else this.backlog.add(task);
  }

  private begin(run: ExecutingRun, launch: ProcessLaunch, hooks: HookRequest): void {
    let streams: ReturnType<JobHost["start"]>;
    try {
      streams = this.host.start(launch, hooks);
    } catch (error) {
      this.onEnded(launch.id, {
        exit: failedStartExit(error),
        usage: NO_USAGE,
        gpu: this.host.hooks.detail(launch.id),
      });
      return;
    }
    for (const task of run.heldCommands!) this.backlog.add(task);
    run.heldCommands = null;
    this.metronome.hurry();
    if (streams) this.emit("attached", launch.id, streams);
  }

  private onEnded(id: string, outcome: RunOutcome): void {
    if (this.closed) return;
    this.runs.delete(id);
    forgetRun(this.latest, id);
    this.metronome.hurry();
    this.emit("ended", id, outcome);
  }

  private stepAndReport(slipSeconds: number | null): void {
    try {
      this.latest = this.step(slipSeconds);
    } catch (error) {
      void this.close();
      this.emit("failed", error as Error);
      return;
    }
    this.emit("report", this.latest);
  }

  private step(slipSeconds: number | null): ExecutorReport {
    const nowMs = performance.now();
    const elapsedSeconds = (nowMs - this.steppedAtMs) / 1000;
    this.steppedAtMs = nowMs;
    const begun = [...this.runs.values()].filter((run) => run.heldCommands === null);
    const sharing = begun.filter((run) => !run.paused).map((run) => run.terms);
    const control = this.loop.step(jobTermsOf(sharing, this.latest?.control, this.facts.cores));

    const usage = new Map<string, JobUsage>();
    const gpuDetails = new Map<string, JobGpuDetail>();
    for (const run of begun) {
      const { id } = run.terms;
      const totals = this.host.usageOf(id);
      if (totals) usage.set(id, totals);
      if (run.gpuDetail) gpuDetails.set(id, run.gpuDetail);
      if (this.facts.gpus.length > 0 && nowMs >= run.gpuDetailDueAtMs) this.readGpuDetailSoon(run);
    }
    const slipsSeconds = slipSeconds === null ? [] : [slipSeconds];
    const loginGpus = this.host.outside?.loginGpus ?? new Map();
    return { control, elapsedSeconds, slipsSeconds, usage, loginGpus, gpus: this.host.hooks.gpuStatus(), gpuDetails };
  }

  private readGpuDetailSoon(run: ExecutingRun): void {
    run.gpuDetailDueAtMs = performance.now() + GPU_DETAIL_GAP_MS;
    this.command(run.terms.id, () => this.readGpuDetail(run));
  }

  private readGpuDetail(run: ExecutingRun): void {
    const wasLeaving = isLeavingGpu(run);
    const detail = this.host.hooks.detail(run.terms.id);
    run.gpuDetail = this.host.outside?.amendDetail(run.terms.id, detail) ?? detail;
    if (run.paused && isLeavingGpu(run) !== wasLeaving) this.freezeOrThaw(run);
  }

  /** A thread of the job's own copies its GPU memory out, so a paused job has to be awake for that. */
  private freezeOrThaw(run: ExecutingRun): void {
    this.host.processes.setPaused(run.terms.id, run.paused && !isLeavingGpu(run));
  }
}

function isLeavingGpu({ gpuDetail }: ExecutingRun): boolean {
  return gpuDetail?.swap?.state === "leaving";
}

function factsOf({ simulated, capacity, processes, hooks }: JobHost, policies: PolicyMenu): MachineFacts {
  const { cores, mechanism, mechanismReason } = processes;
  const { gpus, gpuProblem } = hooks;
  return { simulated, cores, capacity, mechanism, mechanismReason, gpus, gpuProblem, policyNames: policies.names };
}
