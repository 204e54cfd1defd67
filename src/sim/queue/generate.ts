// Made-up logs, and the advance reservations that are added to any log.
import type { Random } from "../../model/random.js";
import { clamp } from "../../model/statistics.js";
import { HOUR_SECONDS, MINUTE_SECONDS } from "../../model/units.js";
import type { BookingRequest } from "../../schedule/booking.js";
import { type Machine, NO_NEEDS } from "../../schedule/snapshot.js";
import { coreSecondsOf, type JobLog, type LoggedJob } from "./workload.js";

const OFFERED_LOAD = 0.7;
const USER_COUNT = 12;
const MOST_RESERVATIONS = 20_000;

/** Mostly narrow jobs of very varied length, with overstated limits, from a few heavy users and many light ones. */
export function generateWorkload(count: number, machines: number, coresEach: number, random: Random): JobLog {
  const jobs = Array.from({ length: count }, (): LoggedJob => {
    const runSeconds = Math.round(random.logBetween(MINUTE_SECONDS, 16 * HOUR_SECONDS));
    return {
      user: `user${1 + Math.floor(USER_COUNT * random.next() ** 2)}`,
      priority: 0,
      submitSeconds: 0,
      waitSeconds: null,
      runSeconds,
      timeLimitSeconds: Math.ceil(runSeconds * random.between(1, 3)),
      needs: { ...NO_NEEDS, cores: Math.floor(random.logBetween(1, 1 + coresEach / 3)) },
      knowsMemory: false,
    };
  });
  const gapSeconds = coreSecondsOf(jobs) / (OFFERED_LOAD * machines * coresEach * count);
  let clockSeconds = 0;
  for (const job of jobs) {
    job.submitSeconds = Math.round(clockSeconds);
    clockSeconds += random.exponential(gapSeconds);
  }
  return { format: "generated", jobs, skippedJobs: 0, cores: machines * coresEach, machines };
}

/**
 * Reservations worth a fraction of the jobs' core-hours, spread evenly over the log. Each takes 15% to 50% of one
 * machine for one to four hours, or for less in a log of under two days.
 */
export function generateReservations(
  jobs: readonly LoggedJob[],
  machine: Machine,
  fraction: number,
  bytesPerCore: number,
  random: Random,
): BookingRequest[] {
  const spanSeconds = jobs.reduce((last, job) => Math.max(last, job.submitSeconds + job.runSeconds), 0);
  const shortestSeconds = Math.min(HOUR_SECONDS, spanSeconds / 48);
  const sizes: Array<{ cores: number; seconds: number }> = [];
  for (let left = fraction * coreSecondsOf(jobs); left > 1e-6 && sizes.length < MOST_RESERVATIONS; ) {
    const cores = clamp(Math.round(machine.cores * random.between(0.15, 0.5)), 1, machine.cores);
    const seconds = Math.min(shortestSeconds * random.between(1, 4), left / cores);
    sizes.push({ cores, seconds });
    left -= cores * seconds;
  }
  return sizes.map(({ cores, seconds }, index) => {
    const startSeconds = ((index + random.next()) / sizes.length) * (spanSeconds - seconds);
    const memoryBytes = Math.min(cores * bytesPerCore, Math.floor((machine.memoryBytes * cores) / machine.cores));
    return {
      id: `r${index + 1}`,
      machine: null,
      startSeconds,
      endSeconds: startSeconds + seconds,
      cores,
      memoryBytes,
      gpus: 0,
    };
  });
}
