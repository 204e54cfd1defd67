import { freemem, totalmem } from "node:os";
import { messageOf } from "../../model/errors.js";
import type { JobGpuDetail } from "../../model/gpu.js";
import type { JobUsage } from "../../model/job.js";
import { sumOf } from "../../model/statistics.js";
import { unmetered } from "../channel/meter.js";
import type { GpuProcess, Hooks } from "../hooks.js";
import type { Login } from "../logins/login.js";
import { LOGIN_LINGER_SECONDS, type LoginEvents, Logins } from "../logins/logins.js";
import { releaseEarlierLogins } from "../logins/steering.js";
import { unrecordedExit } from "../process/run-files.js";
import type { ControlledJob, CpuControl, ProcessCounters, ProcessExit, Processes } from "../processes.js";
import { AdoptedRuns } from "./adopted-runs.js";
import { ContainerNames } from "./container-names.js";
import { PROC } from "./proc.js";
import { type KnownProcess, ProcessWatch } from "./process-watch.js";
import { ProgramTally, type ProgramUse, programName } from "./programs.js";

const REPORT_GAP_SECONDS = 0.9;

/** What ran outside jobs since the report before. */
export interface OutsideReport {
  seconds: number;
  /** A governed user's are listed too, though their login is what is charged. */
  programs: Array<ProgramUse & { governed: boolean }>;
  /** What they hold together. Memory that forked processes share counts once at most. */
  memoryBytes: number;
}

export interface OutsideEvents extends LoginEvents {
  outside(report: OutsideReport): void;
}

export interface OutsideParts {
  stateDirectory: string;
  /** The users and @groups of `--govern`. */
  governed: readonly string[];
  processes: Processes;
  hooks: Hooks;
  events: Partial<OutsideEvents> & {
    ended(id: string, outcome: { exit: ProcessExit; usage: JobUsage; gpu: JobGpuDetail }): void;
  };
}

/** GPU use that the hook does not see, which is charged by the driver's figures. */
interface Unmetered {
  gpuSeconds: number;
  gpuMemoryBytes: number;
  programs: Set<string>;
}

interface LoginAccount {
  /** What an earlier daemon has charged. */
  earlier: JobUsage;
  /** What its channel had counted when this daemon first read it. */
  hookedBeforeSeconds: number | null;
  latest: JobUsage;
}

/** Everything that runs outside jobs: it names all of it, and governs the logins among it. */
export class OutsideWork {
  /** The CPU time of all logins, ended ones included. It is no longer outside load. */
  loginCpuSeconds: number = 0;
  /** On how many GPUs each login has a process, by id. */
  loginGpus: Map<string, number> = new Map();
  readonly adopted: AdoptedRuns = new AdoptedRuns();
  private logins: Logins | null = null;
  private readonly accounts: Map<string, LoginAccount> = new Map();
  private readonly tally: ProgramTally = new ProgramTally(new ContainerNames());
  private readonly watch: ProcessWatch;
  private readonly unmetered: Map<string, Unmetered> = new Map();
  /** For each process on a GPU, the login whose channel it reports to, if any. */
  private hookedLogins: Map<number, Login | undefined> = new Map();
  private reportedAtSeconds: number | null = null;

  constructor(private readonly parts: OutsideParts) {
    this.watch = new ProcessWatch(
      PROC,
      {
        changed: (known) => {
          this.tally.identify(known);
          this.logins?.changed(known);
        },
        used: (known, cpuSeconds) => this.charge(known, cpuSeconds),
        gone: (known) => this.logins?.gone(known),
      },
      process.pid,
    );
    this.setGoverned(parts.governed);
  }

  /** With no names, every login ends and the governor leaves. */
  setGoverned(names: readonly string[]): void {
    const { stateDirectory, processes, hooks } = this.parts;
    const { userArrived = (): void => {}, loginProblem = (): void => {} } = this.parts.events;
    const events = { userArrived, loginProblem };
    if (names.length > 0) {
      this.logins ??= new Logins({ stateDirectory, source: PROC, processes, hooks, events });
      this.logins.setGoverned(names);
      for (const { owner } of this.watch.outside()) this.logins.announce(owner);
    } else if (this.logins) {
      for (const id of this.accounts.keys()) this.endLogin(id);
      const { steering } = this.logins;
      this.logins = null;
      steering.close(() => {
        try {
          if (!this.logins) releaseEarlierLogins(stateDirectory);
        } catch (error) {
          loginProblem(messageOf(error));
        }
      });
    } else releaseEarlierLogins(stateDirectory);
  }

  /** Returns false for a user who cannot be governed, or is already. */
  beginLogin(id: string, owner: { uid: number; gid: number }, earlier: JobUsage): boolean {
    if (!this.logins?.begin(id, owner, this.watch.outside())) return false;
    this.accounts.set(id, { earlier, hookedBeforeSeconds: null, latest: earlier });
    return true;
  }

  endLogin(id: string, endedAtMs: number = Date.now()): void {
    const login = [...(this.logins?.byUid.values() ?? [])].find((each) => each.id === id);
    if (!login) return;
    const { hooks, events } = this.parts;
    const exit = { ...unrecordedExit(0, ""), failure: null, endedAtMs };
    const outcome = { exit, usage: this.accounts.get(id)!.latest, gpu: hooks.detail(id) };
    this.logins!.end(login);
    this.accounts.delete(id);
    this.unmetered.delete(id);
    // After the step that is under way, and ahead of any announcement that its user is back.
    queueMicrotask(() => events.ended(id, outcome));
  }

  /** Returns each login's totals, by id. */
  measure(nowSeconds: number): Map<string, ProcessCounters> {
    const { processes, events } = this.parts;
    const isReportDue = nowSeconds >= (this.reportedAtSeconds ?? Number.NEGATIVE_INFINITY) + REPORT_GAP_SECONDS;
    // Only the control of logins needs a sweep at every step.
    if (this.logins || (isReportDue && events.outside)) {
      this.adopted.claimProcesses(this.watch);
      this.watch.sweep(nowSeconds, processes.supervisorPids());
      this.findHookedLogins(nowSeconds);
      for (const { id } of this.logins?.measure(nowSeconds) ?? [])
        this.endLogin(id, Date.now() - LOGIN_LINGER_SECONDS * 1000);
      if (isReportDue) this.report(nowSeconds);
    }
    return new Map([...(this.logins?.byUid.values() ?? [])].map((login) => [login.id, login.counters]));
  }

  get weightsLag(): boolean {
    return this.logins?.steering.weightsLag ?? false;
  }

  /** `weigh` writes the weights of the jobs' cgroups, and with them those of the logins that it is given. */
  enforce(controls: ReadonlyMap<string, CpuControl>, weigh: (logins: readonly ControlledJob[]) => void): void {
    this.logins?.steering.prepare();
    weigh([...(this.logins?.byUid.values() ?? [])].filter(({ cgroup }) => cgroup !== null));
    this.logins?.steering.send(controls);
  }

  /** A job's processes. For a login, only those on a GPU that report to its channel: the rest are outside load. */
  gpuPidsOf(id: string): number[] {
    // An adopted process that has a login's hook is still paced with that login.
    if (!this.accounts.has(id)) return this.parts.processes.pidsOf(id).filter((pid) => !this.hookedLogins.get(pid));
    return [...this.hookedLogins].flatMap(([pid, login]) => (login?.id === id ? [pid] : []));
  }

  /** Adds to the totals of a login or an adopted run what came before this daemon, and what the hook does not see. */
  amendUsage(id: string, usage: JobUsage): JobUsage {
    const adopted = this.adopted.byId.get(id);
    if (adopted) return { ...usage, gpuSeconds: adopted.gpuSeconds };
    const account = this.accounts.get(id);
    if (!account) return usage;
    const { gpuSeconds = 0, gpuMemoryBytes = 0 } = this.unmetered.get(id) ?? {};
    account.hookedBeforeSeconds ??= usage.gpuSeconds;
    account.latest = {
      cpuSeconds: account.earlier.cpuSeconds + usage.cpuSeconds,
      gpuSeconds: account.earlier.gpuSeconds + usage.gpuSeconds - account.hookedBeforeSeconds + gpuSeconds,
      memoryBytes: usage.memoryBytes,
      gpuMemoryBytes: usage.gpuMemoryBytes + gpuMemoryBytes,
    };
    return account.latest;
  }

  /** Says which of a login's programs use a GPU without the hook. */
  amendDetail(id: string, detail: JobGpuDetail): JobGpuDetail {
    if (this.adopted.byId.has(id) && detail.meter === "unmetered") {
      const reason =
        "It was adopted without the hook, so its GPU time is charged by the driver's figures and is not paced.";
      return { ...detail, ...unmetered(reason) };
    }
    const programs = [...(this.unmetered.get(id)?.programs ?? [])];
    if (programs.length === 0) return detail;
    const reason =
      `${programs.join(", ")} started without the hook, so that GPU time is charged by the driver's figures and is ` +
      'not paced. "fairwarp logins install" sets the hook for new login shells.';
    return { ...detail, ...unmetered(reason) };
  }

  close(): void {
    this.logins?.steering.close();
  }

  private charge(known: KnownProcess, cpuSeconds: number): void {
    this.tally.useOf(known).cpuSeconds += cpuSeconds;
    const login = this.logins?.byUid.get(known.owner);
    if (!login) return;
    login.charge(known, cpuSeconds);
    this.loginCpuSeconds += cpuSeconds;
  }

  private findHookedLogins(nowSeconds: number): void {
    const { logins, hookedLogins } = this;
    this.hookedLogins = new Map();
    if (!logins) return;
    const gpusById = new Map<string, Set<number>>();
    for (const { pid, gpu } of this.parts.hooks.gpuProcesses()) {
      const known = this.watch.get(pid);
      const isUnsubmitted = known && (known.supervisorPid === 0 || this.adopted.supervisedBy(known.supervisorPid));
      const login = isUnsubmitted && logins.byUid.get(known.owner);
      if (!login) continue;
      const isHooked = hookedLogins.has(pid) ? hookedLogins.get(pid) : logins.channels.get(login)?.isOpenIn(pid);
      this.hookedLogins.set(pid, isHooked ? login : undefined);
      if (isHooked) login.occupiedAtSeconds = nowSeconds;
      else if (known.supervisorPid !== 0) continue;
      gpusById.set(login.id, (gpusById.get(login.id) ?? new Set<number>()).add(gpu));
    }
    this.loginGpus = new Map([...gpusById].map(([id, gpus]) => [id, gpus.size]));
  }

  private report(nowSeconds: number): void {
    const { hooks, events } = this.parts;
    const seconds = nowSeconds - (this.reportedAtSeconds ?? nowSeconds);
    this.reportedAtSeconds = nowSeconds;
    for (const use of this.unmetered.values()) Object.assign(use, { gpuMemoryBytes: 0, programs: new Set() });
    for (const onGpu of hooks.gpuProcesses()) this.chargeGpu(onGpu, seconds);

    const programs = this.tally
      .take(this.watch.outside())
      .map((use) => ({ ...use, governed: this.logins?.byUid.has(use.uid) ?? false }));
    const ungoverned = programs.filter(({ governed }) => !governed);
    for (const { uid, processes } of ungoverned) if (processes > 0) this.logins?.announce(uid);

    const heldBytes = sumOf(programs, (use) => use.memoryBytes);
    events.outside?.({ seconds, programs, memoryBytes: Math.min(heldBytes, totalmem() - freemem()) });
  }

  private chargeGpu({ pid, load, memoryBytes, isPidOurs }: GpuProcess, seconds: number): void {
    const known = this.watch.get(pid);
    if (!known || !isPidOurs) return;
    const hookedLogin = this.hookedLogins.get(pid);
    if (known.supervisorPid !== 0) {
      const adopted = this.adopted.supervisedBy(known.supervisorPid);
      if (adopted) adopted.gpuSeconds += load * seconds;
      // The login's channel has counted that time too.
      if (adopted && hookedLogin) this.unmeteredOf(hookedLogin.id).gpuSeconds -= load * seconds;
      return;
    }
    const use = this.tally.useOf(known);
    use.gpuSeconds += load * seconds;
    use.gpuMemoryBytes += memoryBytes;
    const id = this.logins?.byUid.get(known.owner)?.id;
    if (id === undefined || hookedLogin) return;
    const total = this.unmeteredOf(id);
    total.gpuSeconds += load * seconds;
    total.gpuMemoryBytes += memoryBytes;
    total.programs.add(programName(known));
  }

  private unmeteredOf(id: string): Unmetered {
    if (!this.unmetered.has(id)) this.unmetered.set(id, { gpuSeconds: 0, gpuMemoryBytes: 0, programs: new Set() });
    return this.unmetered.get(id)!;
  }
}
