import { statSync } from "node:fs";
import type { Logger } from "pino";
import type { Home } from "../host/home.js";
import { describeObstacle, type Obstacle } from "../jobs/reasons.js";

const FIRST_WAIT_MS = 500;
const LONGEST_WAIT_MS = 4000;

/** The faults of this machine that keep jobs from starting, and when to try again. */
export class Obstacles {
  private fault: Obstacle | null = null;
  private isHomeGone: boolean = false;
  private waitMs: number = 0;
  private retryAtMs: number = 0;
  private readonly databaseInode: number | undefined;

  constructor(
    private readonly home: Home,
    private readonly log: Logger,
  ) {
    this.databaseInode = this.inodeNow();
  }

  get current(): Obstacle | null {
    return this.isHomeGone ? { kind: "machine-fault", fault: "home-gone", home: this.home.path } : this.fault;
  }

  /** How long it is until a start may be tried. While there is a fault, they are tried one at a time. */
  get waitLeftMs(): number {
    return this.isHomeGone ? Number.POSITIVE_INFINITY : Math.max(0, this.retryAtMs - performance.now());
  }

  /** Call it when a start is tried, so that the next does not follow before this one has had time to fail. */
  onTry(): void {
    if (!this.fault) return;
    this.waitMs = Math.min(2 * this.waitMs, LONGEST_WAIT_MS);
    this.retryAtMs = performance.now() + this.waitMs;
  }

  onFault(fault: Obstacle): void {
    if (!this.fault) this.log.error(describeObstacle(fault));
    // A write that fails costs next to nothing, unlike a supervisor that does.
    if (!this.fault || fault.fault === "database") this.waitMs = FIRST_WAIT_MS;
    this.fault = fault;
    this.retryAtMs = performance.now() + this.waitMs;
  }

  onSuccess(): void {
    if (this.fault) this.log.info("Jobs can be started again.");
    this.fault = null;
    this.retryAtMs = 0;
  }

  /** SQLite goes on writing to a file that has been removed, and all of it would be lost. */
  checkHome(): void {
    const wasGone = this.isHomeGone;
    this.isHomeGone = this.inodeNow() !== this.databaseInode;
    if (this.isHomeGone && !wasGone) this.log.error(`${describeObstacle(this.current!)} Its pid is ${process.pid}.`);
  }

  private inodeNow(): number | undefined {
    try {
      return statSync(this.home.database).ino;
    } catch {
      return undefined;
    }
  }
}
