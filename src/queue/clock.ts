import type { Moment } from "../jobs/events.js";

export function now(): Moment {
  // Unlike `performance.now`, this clock means the same to the next daemon.
  return { wallMs: Date.now(), uptimeMs: Number(process.hrtime.bigint() / 1000n) / 1000 };
}
