import type { Dependencies } from "./dependencies.js";
import type { Hold } from "./reasons.js";
import type { JobRecord } from "./record.js";

/** What keeps a queued job from the planner on any machine, but for its array's limit, which depends on other tasks. */
export function holdOn(job: JobRecord, dependencies: Dependencies, nowMs: number): Hold | null {
  if (job.phase.kind === "queued" && job.phase.held) return { kind: "held" };
  const { beginAt } = job.settings;
  const isEarly = beginAt !== null && Date.parse(beginAt) > nowMs;
  return dependencies.holdOn(job) ?? (isEarly ? { kind: "begin", at: beginAt } : null);
}
