import { join } from "node:path";
import { readSetting } from "../../src/host/cpu/own-cgroup.js";
import { processState } from "./lab.js";

/** Whether the process is kept from running, by a signal, by ptrace or by a freezer of either cgroup version. */
export function isHeld(pid: number): boolean {
  const memberships = readSetting(`/proc/${pid}`, "cgroup");
  const setting = (controller: string, mount: string, name: string): string => {
    const group = new RegExp(`^\\d+:${controller}:(.*)`, "m").exec(memberships)?.[1];
    return group ? readSetting(join("/sys/fs/cgroup", mount, group), name) : "";
  };
  return (
    processState(pid)?.toUpperCase() === "T" ||
    ["", "unified"].some((mount) => setting("", mount, "cgroup.events").includes("frozen 1")) ||
    setting("freezer", "freezer", "freezer.state") === "FROZEN"
  );
}
