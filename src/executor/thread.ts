import { EventEmitter } from "node:events";
import { serialize } from "node:v8";
import { Worker } from "node:worker_threads";
import type { HookRequest } from "../host/hooks.js";
import { packagePath } from "../host/install.js";
import type { RunAdoption } from "../host/job-host.js";
import { AttachedPipes } from "../host/process/supervisor-link.js";
import type { ProcessLaunch } from "../host/processes.js";
import type { JobUsage, SignalScope } from "../model/job.js";
import type { PolicySettings } from "../model/lab.js";
import type { Executor, ExecutorEvents, ExecutorReport, MachineFacts, RunTerms } from "./executor.js";
import { type Command, type FromThread, type ThreadOptions, type ToThread, unpackError } from "./messages.js";
import { checkPolicyName } from "./policy-menu.js";
import { forgetRun } from "./reports.js";

interface Pending<Value> {
  resolve(value: Value): void;
  reject(error: Error): void;
}

/** This machine, with its control loop on a thread of its own, which nothing that the caller does can stall. */
export function openThreadExecutor(options: ThreadOptions): Promise<Executor> {
  return new Promise((resolve, reject) => void new ThreadExecutor(options, { resolve, reject }));
}

class ThreadExecutor extends EventEmitter<ExecutorEvents> implements Executor {
  facts!: MachineFacts;
  policy!: PolicySettings;
  latest: ExecutorReport | null = null;
  private readonly worker: Worker;
  private readonly exited: Promise<void>;
  private readonly recoveries: Map<string, Pending<RunAdoption>> = new Map();
  private stoppedBy: Error | null = null;
  private closing: boolean = false;

  constructor(
    { cpuControl, stateDirectory, govern, policy, beta, efficiency }: ThreadOptions,
    private opening: Pending<Executor> | null,
  ) {
    super();
    this.worker = new Worker(packagePath("dist/executor/worker.js"), {
      workerData: { cpuControl, stateDirectory, govern, policy, beta, efficiency } satisfies ThreadOptions,
      // The addon opens descriptors too, and Node would warn of each that it saw closed but not opened.
      trackUnmanagedFds: false,
      // The loop's garbage is small and short-lived, and V8 would otherwise grow its young generation to 48 MiB.
      resourceLimits: { maxYoungGenerationSizeMb: 3 },
    });
    this.worker.on("message", (message: FromThread) => this.receive(message));
    this.worker.on("error", (error) => this.onStopped(error));
    this.exited = new Promise((resolve) => {
      this.worker.on("exit", () => {
        this.onStopped(new Error("The control loop's thread has ended."));
        resolve();
      });
    });
  }

  start(launch: ProcessLaunch, hooks: HookRequest, terms: RunTerms): void {
    this.send("start", launch, hooks, terms);
  }

  recover(hooks: HookRequest, terms: RunTerms): Promise<RunAdoption> {
    if (this.stoppedBy) return Promise.reject(this.stoppedBy);
    this.send("recover", hooks, terms);
    return new Promise((resolve, reject) => this.recoveries.set(hooks.id, { resolve, reject }));
  }

  govern(owner: { uid: number; gid: number }, terms: RunTerms, earlier: JobUsage): void {
    this.send("govern", owner, terms, earlier);
  }

  endLogin(id: string): void {
    this.send("endLogin", id);
  }

  setGoverned(names: readonly string[]): void {
    this.send("setGoverned", names);
  }

  setTerms(terms: RunTerms): void {
    this.send("setTerms", terms);
  }

  setPaused(id: string, paused: boolean): void {
    this.send("setPaused", id, paused);
  }

  setGpuSwapped(id: string, away: boolean): void {
    this.send("setGpuSwapped", id, away);
  }

  signal(id: string, signal: NodeJS.Signals, scope: SignalScope): void {
    this.send("signal", id, signal, scope);
  }

  note(id: string, sentence: string): void {
    this.send("note", id, sentence);
  }

  terminate(id: string, signal: NodeJS.Signals, graceSeconds: number, note?: string): void {
    this.send("terminate", id, signal, graceSeconds, note);
  }

  setPolicy(policy: PolicySettings): void {
    checkPolicyName(policy.name, this.facts.policyNames);
    this.policy = policy;
    this.send("setPolicy", policy);
  }

  close(): Promise<void> {
    this.send("close");
    this.closing = true;
    return this.exited;
  }

  private send(...command: Command): void {
    if (!this.closing) this.worker.postMessage(serialize(command) satisfies ToThread);
  }

  private receive(message: FromThread): void {
    switch (message[0]) {
      case "opened":
        [, this.facts, this.policy, this.latest] = message;
        this.opening?.resolve(this);
        this.opening = null;
        break;
      case "report":
        this.latest = message[1];
        // Once the listeners are done, so that a slow one is sent fewer reports.
        setImmediate(() => this.worker.postMessage("report-read" satisfies ToThread));
        if (!this.closing) this.emit("report", message[1]);
        break;
      case "attached":
        this.emit("attached", message[1], new AttachedPipes(message[2]));
        break;
      case "ended":
        forgetRun(this.latest, message[1]);
        this.emit("ended", message[1], message[2]);
        break;
      case "recovered":
        this.takeRecovery(message[1])?.resolve(message[2]);
        break;
      case "unrecoverable":
        this.takeRecovery(message[1])?.reject(unpackError(message[2]));
        break;
      case "failed":
        this.onStopped(unpackError(message[1]));
        break;
      default:
        Reflect.apply(this.emit, this, message);
    }
  }

  private takeRecovery(id: string): Pending<RunAdoption> | undefined {
    const recovery = this.recoveries.get(id);
    this.recoveries.delete(id);
    return recovery;
  }

  private onStopped(error: Error): void {
    if (this.stoppedBy) return;
    this.stoppedBy = error;
    for (const recovery of this.recoveries.values()) recovery.reject(error);
    if (this.opening) this.opening.reject(error);
    else if (!this.closing) this.emit("failed", error);
  }
}
