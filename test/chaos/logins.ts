// Throwaway users who stay logged in, and governed, throughout the chaos.

import type { ChildProcess } from "node:child_process";
import { once } from "node:events";
import type { Job } from "../../src/model/job.js";
import { isHeld } from "../support/held.js";
import { processState } from "../support/lab.js";
import { cpuCgroupOf, GROUP, type LoginLab } from "../support/login-lab.js";

const USERS = ["first", "second"] as const;
/** It keeps forking, so that some processes are born while their parent is being moved. */
const WORK = "echo ready; while :; do sleep 1; done";

export class Logins {
  readonly daemonFlags: string[] = ["--multi-user", "--govern", `@${GROUP}`];
  private readonly ownCgroup: string = cpuCgroupOf(process.pid);
  private shells: ChildProcess[] = [];

  constructor(private readonly lab: LoginLab) {}

  async logIn(): Promise<void> {
    await this.lab.makeAccounts();
    this.shells = USERS.map((user) => this.lab.inside(["sh", "-c", WORK], this.lab.as(user)));
    await Promise.all(this.shells.map((shell) => once(shell.stdout!, "data")));
  }

  logOut(): Promise<void> {
    return this.lab.endProcessesOf(...USERS);
  }

  get areGoverned(): boolean {
    return this.shells.every(({ pid }) => cpuCgroupOf(pid!).includes("/login-"));
  }

  /** With no daemon, every process should be running in the cgroup that it came from. */
  faultsWithoutDaemon(): string[] {
    return USERS.flatMap((user, at) => {
      const { pid } = this.shells[at]!;
      if (processState(pid!) === null || isHeld(pid!)) return [`the shell of ${user} was killed or stopped`];
      const strays = this.lab
        .pidsOf(user)
        .map(cgroupOrNull)
        .filter((path) => path !== null && path !== this.ownCgroup);
      return strays.map((path) => `a process of ${user} stays in ${path} with no daemon`);
    });
  }

  /** A login lasts over restarts, so each user should have had exactly one. */
  faultsIn(history: readonly Job[]): string[] {
    return USERS.flatMap((user) => {
      const states = history.filter((job) => job.kind === "login" && job.user === user).map(({ state }) => state);
      return states.join() === "completed" ? [] : [`${user} had these logins: ${states.join(", ")}`];
    });
  }
}

function cgroupOrNull(pid: number): string | null {
  try {
    return cpuCgroupOf(pid);
  } catch {
    return null;
  }
}
