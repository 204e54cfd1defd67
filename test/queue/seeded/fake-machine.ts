import { EventEmitter } from "node:events";
import { GIB } from "../../../src/model/units.js";

export const CORES = 4;
export const GPUS = [0, 1].map((index) => ({
  resource: `gpu${index}`,
  index,
  uuid: `GPU-${index}`,
  name: "Fake",
  memoryBytes: 16 * GIB,
}));
const FACTS = { simulated: true, cores: CORES, gpus: GPUS, gpuProblem: null, policyNames: ["fea"] };
const GPU_STATUS = GPUS.map((gpu) => ({ ...gpu, outsideMemoryBytes: 0 }));

/** Runs that do only what the test tells them to, and that outlive a daemon as real ones do. */
export class FakeMachine {
  /** By job id: the runs that have been handed over and have not ended. */
  readonly live = new Map();
  /** By job id: what all its runs have really used, and how many began. */
  readonly truth = new Map();
  /** By folder: how the runs ended that no daemon has been told of, or that one may have failed to store. */
  private readonly outcomes = new Map();
  private executor: EventEmitter | null = null;

  constructor(private readonly onStart: (id: string) => void) {}

  /** The executor of a new daemon. */
  connect() {
    const command =
      (obey) =>
      (id, ...args) =>
        this.live.has(id) && obey(this.live.get(id), ...args);
    const executor = Object.assign(new EventEmitter(), {
      facts: FACTS,
      policy: { name: "fea" },
      latest: this.reportOf(0),
      start: (launch, hooks) => this.start(launch, hooks),
      recover: async ({ id, runDirectory }) => {
        const run = this.live.get(id);
        if (run?.folder === runDirectory) return { state: "running", pid: run.pid };
        return this.outcomes.get(runDirectory) ?? { state: "unstarted" };
      },
      setTerms: () => {},
      signal: () => {},
      note: () => {},
      setPaused: command((run, paused) => (run.paused = paused && run.killAtMs === Infinity)),
      terminate: command((run, _signal, graceSeconds) => {
        run.paused = false;
        run.killAtMs = Math.min(run.killAtMs, Date.now() + graceSeconds * 1000);
      }),
    });
    this.executor = executor;
    return executor;
  }

  /** The daemon has died. Pauses lift, and runs that had not begun never will. */
  disconnect() {
    this.executor = null;
    for (const run of this.live.values()) {
      run.paused = false;
      if (run.pid === null) this.live.delete(run.id);
    }
  }

  execute(run) {
    run.pid = 1000 + this.truth.size;
    const truth = this.truth.get(run.id) ?? { cpuSeconds: 0, runs: 0 };
    this.truth.set(run.id, { ...truth, runs: truth.runs + 1 });
    this.executor?.emit("started", run.id, run.pid);
  }

  end(run, status) {
    const exit = { exitCode: 0, signal: null, failure: null, memoryKill: null, endedAtMs: Date.now(), ...status };
    const outcome = { state: "ended", exit, usage: run.usage, gpu: { meter: "unused" } };
    this.live.delete(run.id);
    if (!exit.unstarted) this.outcomes.set(run.folder, outcome);
    this.executor?.emit("ended", run.id, outcome);
  }

  /** Lets every run that is not paused work for this long, and kills those whose grace is over. */
  work(seconds: number) {
    for (const run of this.live.values()) {
      if (run.pid === null) continue;
      const cpuSeconds = run.paused ? 0 : seconds * run.cores;
      run.usage = { ...run.usage, cpuSeconds: run.usage.cpuSeconds + cpuSeconds };
      this.truth.get(run.id).cpuSeconds += cpuSeconds;
      if (Date.now() >= run.killAtMs) this.end(run, { exitCode: 137, signal: "SIGKILL" });
    }
    if (!this.executor) return;
    this.executor.latest = this.reportOf(seconds);
    this.executor.emit("report", this.executor.latest);
  }

  private start({ id, runDirectory }, { gpuUuids }) {
    if (this.live.has(id)) throw new Error(`${id} was started while it was running`);
    if (this.outcomes.has(runDirectory)) throw new Error(`${runDirectory} was used for a second run`);
    this.onStart(id);
    const usage = { cpuSeconds: 0, gpuSeconds: 0, memoryBytes: 0, gpuMemoryBytes: 0 };
    const cores = (this.truth.size % 4) / 4;
    this.live.set(id, {
      id,
      folder: runDirectory,
      gpuUuids,
      pid: null,
      paused: false,
      killAtMs: Infinity,
      usage,
      cores,
    });
  }

  private reportOf(elapsedSeconds: number) {
    const control = { policy: "fea", resources: {}, jobs: [], score: null, bestScore: null, fairness: null, gap: 0 };
    const usage = new Map([...this.live].map(([id, run]) => [id, run.usage]));
    return { control, elapsedSeconds, slipsSeconds: [], usage, gpus: GPU_STATUS, gpuDetails: new Map() };
  }
}
