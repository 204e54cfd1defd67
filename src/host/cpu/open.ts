import { existsSync } from "node:fs";
import { messageOf, RefusedError } from "../../model/errors.js";
import { ProcessTable } from "../process/process-table.js";
import { SupervisorDriver } from "../process/supervisor-driver.js";
import type { CpuControlChoice, ProcessEvents, Processes } from "../processes.js";
import { OutsideCpuMeter, quotaCores } from "./capacity.js";
import { CgroupEnforcer } from "./cgroup-enforcer.js";
import { type Delegation, findDelegation } from "./delegation.js";
import { freezerParents } from "./freezer.js";
import { nativeCpu } from "./native.js";
import { findOwnCgroup, type KernelRoots, SYSTEM_ROOTS } from "./own-cgroup.js";
import { SignalEnforcer } from "./signal-enforcer.js";

export interface ProcessOptions {
  cpuControl: CpuControlChoice;
  /** Logins are never stopped, so signals cannot govern them. */
  needsCgroups?: boolean;
  stateDirectory: string;
  events: ProcessEvents;
  procRoot?: string;
  cgroupRoot?: string;
}

const CGROUP_REMEDY =
  'Use the systemd units in packaging/, or start the daemon under "systemd-run --user --scope -p Delegate=yes"';

/** Chooses the best CPU mechanism that the machine allows. On cgroup v2 this may move the process to another group. */
export function openProcesses(options: ProcessOptions): Processes {
  const roots: KernelRoots = {
    procRoot: options.procRoot ?? SYSTEM_ROOTS.procRoot,
    cgroupRoot: options.cgroupRoot ?? SYSTEM_ROOTS.cgroupRoot,
  };
  const native = nativeCpu();
  if (!existsSync("/proc/thread-self/children")) {
    throw new RefusedError(
      "This kernel does not list child processes in /proc. Use one built with CONFIG_PROC_CHILDREN.",
    );
  }
  const { delegation, reason } = chooseMechanism(options, roots);
  if (options.needsCgroups && !delegation) throw new RefusedError(`--govern needs cgroups. ${reason}`);
  const cpus = new Set(native.allowedCpus());
  const cores = Math.min(cpus.size, quotaCores(delegation?.cgroup ?? findOwnCgroup("cpu", roots)));
  const freezers = options.cpuControl === "signals" ? [] : freezerParents(roots);
  const trees = new native.JobTrees(cores);
  return new ProcessTable({
    cores,
    driver: new SupervisorDriver(trees, delegation === null),
    enforcer: delegation
      ? new CgroupEnforcer(delegation, options.stateDirectory, cores, freezers)
      : new SignalEnforcer(trees, freezers),
    mechanismReason: reason,
    outside: new OutsideCpuMeter(roots.procRoot, cpus, cores),
    events: options.events,
  });
}

function chooseMechanism(
  options: ProcessOptions,
  roots: KernelRoots,
): { delegation: Delegation | null; reason: string } {
  if (options.cpuControl === "signals")
    return { delegation: null, reason: "Signals were asked for with --cpu-control." };
  try {
    const delegation = findDelegation(roots, options.stateDirectory);
    const { version, path } = delegation.cgroup;
    const reason =
      version === 2
        ? `The controllers ${delegation.controllers.join(" and ")} are delegated at ${path}.`
        : `This machine keeps the cpu controller in a v1 hierarchy, at ${path}.`;
    return { delegation, reason };
  } catch (error) {
    const problem = `Cgroups cannot be used: ${messageOf(error)}. ${CGROUP_REMEDY}`;
    if (options.cpuControl === "cgroup") throw new RefusedError(`${problem}, or choose --cpu-control signals.`);
    return { delegation: null, reason: `${problem}.` };
  }
}
