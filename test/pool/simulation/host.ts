import { EventEmitter } from "node:events";
import type { Executor } from "../../../src/executor/executor.js";
import type { HookRequest } from "../../../src/host/hooks.js";
import { variableIn } from "../../../src/host/linux.js";
import type { ProcessLaunch } from "../../../src/host/processes.js";
import { NO_USAGE } from "../../../src/jobs/record.js";
import type { JobUsage } from "../../../src/model/job.js";
import type { PoolClock } from "../../../src/pool/clock.js";

const FACTS = { simulated: true, cores: 4, gpus: [], gpuProblem: null, policyNames: ["fea"] };
const REPORT_EVERY_MS = 2000;
const EXEC_MS = 5;
const LEAVING_MS = 50;

/** One execution, as it really went. The command `work 3 1` runs for 3 seconds and exits with 1. */
export interface TrueRun {
  id: string;
  machine: string;
  folder: string;
  variable(name: string): string | undefined;
  /** It only holds a place for the tasks of a job that is led from another machine. */
  isPart: boolean;
  paused: boolean;
  startedAtMs: number | null;
  endedAtMs: number | null;
  exitCode: number | null;
  terms: unknown;
}

/** A machine's processes, which outlive its daemon as real ones do. */
export class SimulatedHost {
  readonly live: Map<string, TrueRun> = new Map();
  /** What the control loop says of each job, by id. */
  readonly reports: Map<string, object> = new Map();
  private readonly outcomes: Map<string, object> = new Map();
  private executor: (EventEmitter & { latest: unknown }) | null = null;

  constructor(
    private readonly name: string,
    private readonly clock: PoolClock,
    private readonly onStart: (run: TrueRun) => void,
  ) {}

  /** The executor of a new daemon, which reports for as long as that daemon's clock runs. */
  connect(daemonClock: PoolClock): Executor {
    const executor = Object.assign(new EventEmitter(), {
      facts: FACTS,
      policy: { name: "fea" },
      latest: this.report(),
      start: (launch: ProcessLaunch, _hooks: HookRequest, terms: unknown) => this.start(launch, terms, daemonClock),
      recover: async ({ id, runDirectory }: HookRequest) =>
        this.live.get(id)?.folder === runDirectory
          ? { state: "running", pid: 1000 }
          : (this.outcomes.get(runDirectory) ?? { state: "unstarted" }),
      setTerms: (terms: { id: string }) => Object.assign(this.live.get(terms.id) ?? {}, { terms }),
      setPaused: (id: string, paused: boolean) => Object.assign(this.live.get(id) ?? {}, { paused }),
      terminate: (id: string, signal: string, graceSeconds: number) => {
        const run = this.live.get(id);
        this.clock.after(signal === "SIGTERM" ? LEAVING_MS : graceSeconds * 1000, () => run && this.end(run, 143));
      },
      signal: () => {},
      note: () => {},
    });
    const tick = (): void => {
      executor.latest = this.report();
      if (this.live.size > 0) executor.emit("report", executor.latest);
      daemonClock.after(REPORT_EVERY_MS, tick);
    };
    daemonClock.after(REPORT_EVERY_MS, tick);
    this.executor = executor;
    return executor as unknown as Executor;
  }

  /** The daemon has died. Pauses lift, and runs that had not begun never will. */
  disconnect(): void {
    this.executor = null;
    for (const run of this.live.values()) {
      run.paused = false;
      if (run.startedAtMs === null) this.live.delete(run.id);
    }
  }

  /** With null, nobody sees how it ends. */
  end(run: TrueRun, exitCode: number | null): void {
    if (this.live.get(run.id) !== run) return;
    this.live.delete(run.id);
    Object.assign(run, { exitCode, endedAtMs: this.clock.wallMs() });
    const exit = { exitCode, signal: null, failure: null, memoryKill: null, endedAtMs: run.endedAtMs };
    const outcome = { state: "ended", exit, usage: this.usageOf(run), gpu: { meter: "unused" } };
    this.outcomes.set(run.folder, outcome);
    this.executor?.emit("ended", run.id, outcome);
  }

  private start(
    { id, runDirectory, command, environment }: ProcessLaunch,
    terms: unknown,
    daemonClock: PoolClock,
  ): void {
    const words = command.map(String);
    const variable = (name: string): string | undefined => variableIn(environment, name)?.toString() ?? undefined;
    const times = { startedAtMs: null, endedAtMs: null, exitCode: null };
    const isPart = !words.includes("work");
    const run: TrueRun = {
      id,
      machine: this.name,
      folder: runDirectory,
      variable,
      isPart,
      paused: false,
      terms,
      ...times,
    };
    if (this.live.has(id)) this.onStart({ ...run, folder: "twice at once" });
    this.live.set(id, run);
    this.outcomes.delete(runDirectory);
    daemonClock.after(EXEC_MS, () => {
      if (this.live.get(id) !== run) return;
      run.startedAtMs = this.clock.wallMs();
      this.onStart(run);
      const [seconds, exitCode = 0] = words.slice(words.indexOf("work") + 1).map(Number);
      if (!isPart) this.clock.after(seconds! * 1000, () => this.end(run, exitCode));
      this.executor?.emit("started", id, 1000);
    });
  }

  private usageOf({ startedAtMs }: TrueRun): JobUsage {
    return { ...NO_USAGE, cpuSeconds: (this.clock.wallMs() - (startedAtMs ?? this.clock.wallMs())) / 1000 };
  }

  private report(): object {
    const jobs = [...this.reports].map(([id, report]) => ({ id, ...report }));
    return {
      control: { policy: "fea", resources: {}, jobs, score: null, bestScore: null, fairness: null, gap: 0 },
      elapsedSeconds: REPORT_EVERY_MS / 1000,
      slipsSeconds: [],
      usage: new Map([...this.live].map(([id, run]) => [id, this.usageOf(run)])),
      gpus: [],
      gpuDetails: new Map(),
      loginGpus: new Map(),
    };
  }
}
