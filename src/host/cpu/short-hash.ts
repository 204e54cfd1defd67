import { createHash } from "node:crypto";
import { resolve } from "node:path";

/** Stands for a folder in the name of a cgroup or systemd unit, so that daemons with different homes never clash. */
export function shortHash(path: string): string {
  return createHash("sha256").update(resolve(path)).digest("hex").slice(0, 12);
}
