import { ForbiddenError } from "../model/errors.js";
import type { JobSettings } from "../model/job.js";
import type { SiteRules } from "../model/lab.js";
import { formatDuration } from "../model/units.js";

type Limits = Pick<JobSettings, "timeLimitSeconds" | "memoryBytes">;

export function checkMaxTime({ maxTimeSeconds }: SiteRules, timeLimitSeconds: number | null): void {
  if (maxTimeSeconds === null || (timeLimitSeconds !== null && timeLimitSeconds <= maxTimeSeconds)) return;
  throw new ForbiddenError(
    `The longest time limit here is ${formatDuration(maxTimeSeconds)} (the site's --max-time). Ask for less, or ` +
      "checkpoint and requeue. An administrator can extend a job with `fairwarp set ID --time`.",
  );
}

/** The limits that the rules give a job which asked for none. The default memory is never more than the job could get. */
export function siteLimitsFor(rules: SiteRules, asked: Partial<Limits>, mostMemoryBytes: number): Partial<Limits> {
  const { defaultTimeSeconds, maxTimeSeconds, defaultMemoryBytes } = rules;
  // To ask for no limit is to ask for the longest.
  const unaskedSeconds = asked.timeLimitSeconds === null ? null : defaultTimeSeconds;
  const seconds = Math.min(unaskedSeconds ?? Infinity, maxTimeSeconds ?? Infinity);
  if (asked.timeLimitSeconds) checkMaxTime(rules, asked.timeLimitSeconds);
  const bytes = Math.min(defaultMemoryBytes ?? 0, mostMemoryBytes);
  return {
    ...(!asked.timeLimitSeconds && Number.isFinite(seconds) && { timeLimitSeconds: seconds }),
    ...(asked.memoryBytes === undefined && bytes > 0 && { memoryBytes: bytes }),
  };
}
