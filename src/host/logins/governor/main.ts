// The governor is a process of its own, which outlives the daemon for just long enough to undo what it did to logins.
// Moving a process between cgroups and asking systemd are also too slow for the control loop's thread.
import { rmSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../../model/errors.js";
import { LEASE_SECONDS } from "../../cpu/enforcer.js";
import { findOwnCgroup, SYSTEM_ROOTS } from "../../cpu/own-cgroup.js";
import { lockFile } from "../../system.js";
import { journalPath, loginScriptPath, loginsFolder, type Order } from "../orders.js";
import { Governor } from "./governor.js";
import { CpuHierarchy } from "./holding.js";
import { Journal } from "./journal.js";

const LOCK_RETRY_MS = 20;

/** The orders that have yet to be obeyed, merged into one. */
class Inbox {
  private waiting: Order | null = null;
  private isOver: boolean = false;
  private lease: NodeJS.Timeout | undefined;
  private wake: () => void = () => {};

  constructor() {
    createInterface(process.stdin)
      .on("line", (line) => this.receive(line))
      .on("close", () => this.end());
    for (const signal of ["SIGTERM", "SIGINT", "SIGHUP"]) process.on(signal, () => this.end());
  }

  /** Null once the daemon has gone or fallen silent. */
  async next(): Promise<Order | null> {
    while (!this.isOver && !this.waiting) await new Promise<void>((resolve) => Object.assign(this, { wake: resolve }));
    const order = this.isOver ? null : this.waiting;
    this.waiting = null;
    return order;
  }

  private receive(line: string): void {
    let order: Order;
    try {
      order = JSON.parse(line);
    } catch {
      // The daemon was killed in the middle of a line.
      this.end();
      return;
    }
    this.waiting = { ...order, moves: [...(this.waiting?.moves ?? []), ...order.moves] };
    clearTimeout(this.lease);
    const lease = setTimeout(() => {
      // If it was the governor that was held up, orders are waiting in the pipe and are read before this runs.
      setImmediate(() => this.lease === lease && this.end());
    }, LEASE_SECONDS * 1000);
    this.lease = lease;
    this.wake();
  }

  private end(): void {
    this.isOver = true;
    this.wake();
  }
}

function report(error: unknown): void {
  process.stdout.write(`${messageOf(error).trim().replaceAll("\n", " ")}\n`);
}

const stateDirectory = process.argv[2]!;
process.title = "fairwarp-governor";
process.umask(0o022);
// Nobody reads the reports once the daemon has gone.
process.stdout.on("error", () => {});
const inbox = new Inbox();
while (!lockFile(join(loginsFolder(stateDirectory), "governor.lock"))) await sleep(LOCK_RETRY_MS);

const governor = new Governor(
  new CpuHierarchy(findOwnCgroup("cpu", SYSTEM_ROOTS)!),
  new Journal(journalPath(stateDirectory)),
  report,
);
await governor.releaseAll();
let loginScript = "";
for (let order = await inbox.next(); order; order = await inbox.next()) {
  await governor.obey(order);
  if (order.loginScript === loginScript) continue;
  loginScript = order.loginScript;
  await writeFile(loginScriptPath(stateDirectory), loginScript).catch(report);
}
rmSync(loginScriptPath(stateDirectory), { force: true });
await governor.releaseAll();
process.exit(0);
