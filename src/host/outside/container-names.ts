import { execFile } from "node:child_process";
import { readProc } from "./proc.js";

/** How Docker and Podman name a container's cgroup, with systemd's driver and with their own. */
const CONTAINER_CGROUP = /\/(docker|libpod)[-/]([0-9a-f]{64})\b/;
const SHORT_ID_LENGTH = 12;
const TIMEOUT_MS = 5000;
const MOST_NAMES = 1000;

export function isContainerCgroup(path: string): boolean {
  return CONTAINER_CGROUP.test(path);
}

/** Tells which container a process runs in. Docker is asked for each name once, and in the background. */
export class ContainerNames {
  private readonly names: Map<string, string> = new Map();

  constructor(private readonly cgroupsOf: (pid: number) => string = (pid) => readProc(`${pid}/cgroup`)) {}

  /** Null for a process that is in no container. */
  idOf(pid: number): string | null {
    const [, runtime, id] = CONTAINER_CGROUP.exec(this.cgroupsOf(pid)) ?? [];
    if (id === undefined) return null;
    if (runtime === "docker" && !this.names.has(id)) this.askDocker(id);
    return id;
  }

  /** The short id stands in for a name that is not known. */
  nameOf(id: string): string {
    return this.names.get(id) || id.slice(0, SHORT_ID_LENGTH);
  }

  private askDocker(id: string): void {
    if (this.names.size >= MOST_NAMES) this.names.delete(this.names.keys().next().value!);
    this.names.set(id, "");
    execFile(
      "docker",
      ["container", "inspect", "--format", "{{.Name}}", id],
      { timeout: TIMEOUT_MS },
      (error, name) => {
        if (!error) this.names.set(id, name.trim().replace(/^\//, ""));
      },
    ).unref();
  }
}
