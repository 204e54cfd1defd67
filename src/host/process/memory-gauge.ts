import { readFileSync } from "node:fs";
import { KIB, MIB } from "../../model/units.js";

/**
 * When a fork copies a shared page, no resident size changes. So a large, running job is measured at least this often.
 */
const LONGEST_GAP_MS = 3000;
const SMALL_JOB_BYTES = 32 * MIB;
const NOTABLE_BYTES = 2 * MIB;
const NOTABLE_FRACTION = 0.03;
const SHARED_MEMORY_FRESH_MS = 200;

let machineShared = { bytes: 0, readAtMs: Number.NEGATIVE_INFINITY };

/** Writing to a memfd or to /dev/shm shows in no process's resident size, but does in this. */
function machineSharedBytes(nowMs: number): number {
  if (nowMs > machineShared.readAtMs + SHARED_MEMORY_FRESH_MS) {
    const kib = /^Shmem: +(\d+)/m.exec(readFileSync("/proc/meminfo", "latin1"))?.[1];
    machineShared = { bytes: Number(kib ?? 0) * KIB, readAtMs: nowMs };
  }
  return machineShared.bytes;
}

/**
 * A job's memory, as its limit counts it. Only its supervisor measures that, since it can be slow. The supervisor is
 * asked when the sum of resident sizes, which every sample includes, suggests that the figure has changed.
 */
export class MemoryGauge {
  private reported: { bytes: number; peakBytes: number } | null = null;
  private resident = { bytes: 0, peakBytes: 0 };
  private asked: { atMs: number; residentBytes: number; sharedBytes: number } | null = null;
  private ranSinceAsked = false;

  /** A supervisor that an earlier daemon started may be of release 0.1, which never reports. */
  constructor(
    private readonly limitBytes: number,
    private readonly adopted: boolean,
  ) {}

  get bytes(): number {
    return this.reported?.bytes ?? (this.adopted ? this.resident.bytes : 0);
  }

  get peakBytes(): number {
    return this.reported?.peakBytes ?? (this.adopted ? this.resident.peakBytes : 0);
  }

  report(bytes: number): void {
    this.reported = { bytes, peakBytes: Math.max(bytes, this.reported?.peakBytes ?? 0) };
  }

  /** Returns whether to ask the supervisor. */
  sample(residentBytes: number, ran: boolean, nowMs: number): boolean {
    this.resident = { bytes: residentBytes, peakBytes: Math.max(residentBytes, this.resident.peakBytes) };
    this.ranSinceAsked ||= ran;
    if (!this.mayHaveChanged(residentBytes, nowMs)) return false;
    this.asked = { atMs: nowMs, residentBytes, sharedBytes: machineSharedBytes(nowMs) };
    this.ranSinceAsked = false;
    return true;
  }

  private mayHaveChanged(residentBytes: number, nowMs: number): boolean {
    const { asked } = this;
    if (!asked) return true;
    const notableBytes = Math.max(NOTABLE_BYTES, NOTABLE_FRACTION * this.bytes);
    if (Math.abs(residentBytes - asked.residentBytes) > notableBytes) return true;
    if (!this.ranSinceAsked) return false;
    return (
      (this.limitBytes > 0 && Math.max(residentBytes, this.bytes + notableBytes) > this.limitBytes) ||
      (Math.max(residentBytes, this.bytes) > SMALL_JOB_BYTES && nowMs > asked.atMs + LONGEST_GAP_MS) ||
      Math.abs(machineSharedBytes(nowMs) - asked.sharedBytes) > notableBytes
    );
  }
}
