import { chmodSync, existsSync, mkdirSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { messageOf } from "../../model/errors.js";
import { findOwnCgroup, SYSTEM_ROOTS } from "../cpu/own-cgroup.js";
import type { KnownProcess } from "../outside/process-watch.js";
import type { CpuControl, Processes } from "../processes.js";
import { GovernorLink } from "./governor-link.js";
import type { Login } from "./login.js";
import { journalPath, loginsFolder, type Order, type ProcessMove } from "./orders.js";
import { SliceUse } from "./slice-use.js";
import { NOTABLE_CORES, type SliceContender, sliceWeights } from "./slice-weights.js";

const RESTART_GAP_MS = 1000;

export type SteeredProcesses = Pick<
  Processes,
  "cores" | "jobsCgroupPath" | "placeLogin" | "removeLogin" | "runnableThreads"
>;

export interface SteeringParts {
  stateDirectory: string;
  processes: SteeredProcesses;
  logins: ReadonlyMap<number, Login>;
  onProblem(message: string): void;
}

export function isUnderSystemd(): boolean {
  return existsSync("/run/systemd/system");
}

/** For a daemon that governs nobody: removes what an earlier one has left. */
export function releaseEarlierLogins(stateDirectory: string): void {
  const folder = loginsFolder(stateDirectory);
  if (!existsSync(folder)) return;
  for (const name of readdirSync(folder).filter((each) => /^\d+$/.test(each))) {
    rmSync(join(folder, name), { recursive: true });
  }
  if (existsSync(journalPath(stateDirectory))) new GovernorLink(stateDirectory, () => {}).close();
  else rmSync(folder, { recursive: true });
}

/** Tells the governor, at every step, what the logins should get and which processes have joined them. */
export class Steering {
  loginScript: string = "";
  private readonly usesSlices: boolean = isUnderSystemd();
  private readonly sliceUse: SliceUse = new SliceUse(findOwnCgroup("cpu", SYSTEM_ROOTS)?.mount ?? "");
  private readonly moves: Map<KnownProcess, ProcessMove["to"]> = new Map();
  private governor: GovernorLink;
  private governorStartedAtMs: number = 0;

  constructor(private readonly parts: SteeringParts) {
    mkdirSync(loginsFolder(parts.stateDirectory), { recursive: true });
    chmodSync(loginsFolder(parts.stateDirectory), 0o711);
    this.governor = this.startGovernor();
  }

  /** Whether a busy login's share is being set through systemd. */
  get weightsLag(): boolean {
    return (
      this.usesSlices && [...this.parts.logins.values()].some(({ runnableThreads }) => runnableThreads >= NOTABLE_CORES)
    );
  }

  move(process: KnownProcess, to: ProcessMove["to"]): void {
    this.moves.set(process, to);
  }

  release(login: Login): void {
    this.parts.processes.removeLogin(login.id);
    login.cgroup = null;
  }

  /** Comes before the weights are written, so that each login has a group to write them to. */
  prepare(): void {
    const { logins, processes, onProblem } = this.parts;
    if (this.governor.hasEnded) {
      if (performance.now() < this.governorStartedAtMs + RESTART_GAP_MS) return;
      this.governor = this.startGovernor();
      for (const login of logins.values()) {
        this.release(login);
        for (const [process, lane] of login.lanes) this.move(process, { uid: login.uid, lane });
      }
    }
    if (this.usesSlices) return;
    for (const login of logins.values()) {
      try {
        login.cgroup ??= processes.placeLogin(login.id, login.uid);
      } catch (error) {
        onProblem(`No cgroup could be made for the login of uid ${login.uid}: ${messageOf(error)}`);
      }
    }
  }

  send(controls: ReadonlyMap<string, CpuControl>): void {
    const logins = [...this.parts.logins.values()].filter(({ cgroup }) => cgroup || this.usesSlices);
    const moves: ProcessMove[] = [];
    for (const [process, to] of this.moves) {
      if (to && !process.isGone && this.parts.logins.get(to.uid)?.cgroup === null && !this.usesSlices) continue;
      this.moves.delete(process);
      if (!process.isGone) moves.push({ pid: process.pid, startTicks: process.facts.startTicks, to });
    }
    const order: Order = {
      logins: logins.map(({ id, uid, cgroup }) => {
        const ceilingCores = controls.get(id)?.ceilingCores ?? Number.POSITIVE_INFINITY;
        const isLimited = this.usesSlices && ceilingCores < this.parts.processes.cores;
        return { uid, cgroup, sliceWeight: null, sliceCores: isLimited ? ceilingCores : null };
      }),
      userSliceWeight: null,
      moves,
      loginScript: this.loginScript,
    };
    if (this.usesSlices) this.weighSlices(order, logins, controls);
    this.governor.send(order);
  }

  close(onReleased?: () => void): void {
    this.governor.close(onReleased);
  }

  private weighSlices(order: Order, logins: readonly Login[], controls: ReadonlyMap<string, CpuControl>): void {
    const { processes } = this.parts;
    const contender = (id: string, runnableThreads: number | undefined): SliceContender[] => {
      const { weight, ceilingCores } = controls.get(id) ?? {};
      if (!weight || runnableThreads === undefined) return [];
      return [{ weight, wantedCores: Math.min(runnableThreads, ceilingCores ?? processes.cores) }];
    };
    const users = logins.flatMap(({ id, runnableThreads }) => contender(id, runnableThreads));
    // Under a policy that gives no shares, the slices are left as they were.
    if (users.length < logins.length) return;
    const jobs = [...controls.keys()].flatMap((id) => contender(id, processes.runnableThreads(id)));
    const bystanders = this.sliceUse.read(performance.now() / 1000, this.parts.logins.keys(), processes.jobsCgroupPath);
    const weights = sliceWeights(users, jobs, bystanders, processes.cores);
    order.userSliceWeight = weights.userSlice;
    order.logins.forEach((login, at) => {
      login.sliceWeight = weights.logins[at]!;
    });
  }

  private startGovernor(): GovernorLink {
    const { stateDirectory, onProblem } = this.parts;
    this.governorStartedAtMs = performance.now();
    return new GovernorLink(stateDirectory, onProblem);
  }
}
