import type { HostSample, JobControl, JobCounters } from "../control/host.js";
import { bytesOf } from "../model/bytes.js";
import type { JobUsage } from "../model/job.js";
import { CPU, type PerResource } from "../model/resources.js";
import { sum } from "../model/statistics.js";
import { commandInImage } from "./containers/image.js";
import { openProcesses } from "./cpu/open.js";
import type { HookCounters, HookRequest, Hooks } from "./hooks.js";
import { openHooks } from "./job-hooks.js";
import type { JobHost, JobHostEvents, RunAdoption, RunOutcome } from "./job-host.js";
import { OutsideWork } from "./outside/outside-work.js";
import type {
  AttachedStreams,
  CpuControl,
  CpuControlChoice,
  ProcessExit,
  Processes,
  ProcessLaunch,
} from "./processes.js";

export interface LinuxHostOptions {
  cpuControl: CpuControlChoice;
  stateDirectory: string;
  /** The users and @groups whose logins may be governed. */
  govern?: readonly string[];
  events: JobHostEvents;
}

/** This machine: jobs' process trees and the hooks inside them, measured and controlled as one. */
export class LinuxHost implements JobHost {
  readonly simulated: boolean = false;
  readonly dividesGpusExactly: boolean = true;
  readonly processes: Processes;
  readonly hooks: Hooks;
  readonly outside: OutsideWork;
  readonly capacity: PerResource;
  private usage: Map<string, JobUsage> = new Map();

  constructor({ cpuControl, stateDirectory, govern = [], events }: LinuxHostOptions) {
    this.processes = openProcesses({
      cpuControl,
      needsCgroups: govern.length > 0,
      stateDirectory,
      events: { started: events.started, ended: (id, exit) => events.ended(id, this.conclude(id, exit)) },
    });
    this.hooks = openHooks({ events });
    this.outside = new OutsideWork({
      stateDirectory,
      governed: govern,
      processes: this.processes,
      hooks: this.hooks,
      events,
    });
    this.capacity = { [CPU]: this.processes.cores };
    for (const gpu of this.hooks.gpus) this.capacity[gpu.resource] = 1;
  }

  start(launch: ProcessLaunch, hooks: HookRequest): AttachedStreams | null {
    const variables = this.hooks.prepare(hooks, (name) => variableIn(launch.environment, name));
    try {
      const { image, runDirectory } = launch;
      const inImage = {
        runDirectory,
        command: launch.command,
        hasGpus: hooks.gpuUuids.length > 0,
        hookVariables: variables,
      };
      const command = image === undefined ? launch.command : commandInImage({ image, ...inImage });
      const environment = withVariables(launch.environment, variables);
      const streams = this.processes.start({ ...launch, command, environment });
      this.outside.adopted.add(hooks);
      return streams;
    } catch (error) {
      this.hooks.release(launch.id);
      throw error;
    }
  }

  adopt(hooks: HookRequest): RunAdoption {
    const adoption = this.processes.adopt(hooks.id, hooks.runDirectory);
    if (adoption.state === "unstarted") return adoption;
    this.hooks.adopt(hooks);
    this.outside.adopted.add(hooks);
    return adoption.state === "running" ? adoption : { state: "ended", ...this.conclude(hooks.id, adoption.exit) };
  }

  measure(): HostSample {
    const cpu = this.processes.measure();
    const logins = this.outside.measure(performance.now() / 1000);
    const hooked = this.hooks.measure((id) => this.outside.gpuPidsOf(id));
    const jobs = new Map<string, JobCounters>();
    this.usage = new Map();
    for (const [id, tree] of [...cpu.jobs, ...logins]) {
      const inside = hooked.jobs.get(id);
      jobs.set(id, {
        usedSeconds: { [CPU]: tree.cpuSeconds, ...inside?.gpuSeconds },
        waitedSeconds: { [CPU]: tree.cpuWaitedSeconds, ...inside?.gpuWaitedSeconds },
        spinSeconds: inside?.spinSeconds ?? 0,
        units: inside?.units ?? 0,
        unitKind: inside?.unitKind ?? null,
        sleptSeconds: inside?.sleptSeconds ?? 0,
        takesLongTurns: inside?.takesLongTurns,
      });
      // A copy of its GPU memory is not the job's doing, and must not take its user past a limit.
      const ownBytes = Math.max(0, tree.memoryBytes - (inside?.swappedBytes ?? 0));
      this.usage.set(id, this.outside.amendUsage(id, usageFrom(tree.cpuSeconds, ownBytes, inside)));
    }
    const outsideSeconds = { [CPU]: cpu.outsideCpuSeconds - this.outside.loginCpuSeconds, ...hooked.outsideGpuSeconds };
    return { atSeconds: performance.now() / 1000, outsideSeconds, jobs, cpuWeightsLag: this.outside.weightsLag };
  }

  usageOf(id: string): JobUsage | undefined {
    return this.usage.get(id);
  }

  enforce(controls: ReadonlyMap<string, JobControl>): void {
    const cpuControls = new Map<string, CpuControl>();
    for (const [id, { weights, ceilings }] of controls) {
      cpuControls.set(id, { weight: weights[CPU] ?? null, ceilingCores: ceilings[CPU] ?? null });
    }
    this.outside.enforce(cpuControls, (logins) => this.processes.enforce(cpuControls, logins));
    this.hooks.enforce(controls);
  }

  close(): void {
    this.outside.close();
    this.hooks.close();
    this.processes.close();
  }

  private conclude(id: string, exit: ProcessExit): RunOutcome {
    const gpu = this.outside.amendDetail(id, this.hooks.detail(id));
    const usage = this.outside.amendUsage(id, usageFrom(exit.cpuSeconds, exit.peakMemoryBytes, this.hooks.release(id)));
    this.usage.delete(id);
    this.outside.adopted.byId.delete(id);
    return { exit, gpu, usage };
  }
}

function usageFrom(cpuSeconds: number, memoryBytes: number, inside: HookCounters | undefined): JobUsage {
  const gpuSeconds = inside ? sum(Object.values(inside.gpuSeconds)) : 0;
  return { cpuSeconds, gpuSeconds, memoryBytes, gpuMemoryBytes: inside?.gpuMemoryBytes ?? 0 };
}

function nameOf(entry: Buffer): string {
  return entry.toString("utf8", 0, entry.indexOf("="));
}

export function variableIn(environment: readonly Buffer[], name: string): string | undefined {
  return environment.find((entry) => nameOf(entry) === name)?.toString("utf8", name.length + 1);
}

/** Sets each variable, or removes it where its value is null. */
export function withVariables(environment: readonly Buffer[], variables: Record<string, string | null>): Buffer[] {
  const added = Object.entries(variables).flatMap(([name, value]) =>
    value === null ? [] : [bytesOf(`${name}=${value}`)],
  );
  return [...environment.filter((entry) => !Object.hasOwn(variables, nameOf(entry))), ...added];
}
