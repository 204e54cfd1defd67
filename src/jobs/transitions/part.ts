// A job that spans machines is its first machine's. Each of the others keeps a part of it: the same record, with a
// phase of its own. A part only holds room for the job's tasks, and never ends the job in its machine's table.
import type { Effect, JobEvent, Moment, Transition } from "../events.js";
import type { Reason } from "../reasons.js";
import { hasEnded, isPlaced, type JobRecord, type PartEnd } from "../record.js";
import { whilePlaced } from "./placed.js";
import { whileQueued } from "./queued.js";

export function asPart(job: JobRecord, event: JobEvent, now: Moment): Transition {
  const part = job.part!;
  const isRelease = event.kind === "part-released";
  // The job may be at work on its other machines.
  const isIdleness = event.kind === "idle" || (event.kind === "end" && event.reason.kind === "idle");
  if (part.isOver || isIdleness || (isRelease && part.isReleased)) return { job, effects: [] };
  const own: JobEvent = isRelease ? { kind: "end", fate: "cancelled", reason: { kind: "given-up" } } : event;
  const { job: next, effects } = isPlaced(job) ? whilePlaced(job, own, now) : whileQueued(job, own, now);
  if (next === job) return { job, effects };

  const isOver = hasEnded(next) || (isPlaced(job) && !isPlaced(next));
  const after = { ...part, end: part.end ?? endOf(next, isOver), isOver, isReleased: part.isReleased || isRelease };
  return {
    job: isOver ? { ...next, part: after, phase: { kind: "queued", held: false } } : { ...next, part: after },
    effects: isRelease ? effects : effects.flatMap(withoutSignal),
  };
}

/** Why the part cannot go on, from the moment that this is known. */
function endOf({ phase, reason }: JobRecord, isOver: boolean): PartEnd | null {
  if (phase.kind === "ending") return { fate: phase.fate, reason };
  if (!isOver) return null;
  const isJobsFault = (cause: Reason | null): boolean => cause?.kind === "out-of-memory" && cause.limitBytes !== null;
  return { fate: isJobsFault(reason) ? "failed" : "lost", reason };
}

/** The tasks get their signals from the job's first machine, once and all together. Here only the grace begins. */
function withoutSignal(effect: Effect): Effect[] {
  if (effect.kind === "signal") return [];
  return [effect.kind === "terminate" ? { ...effect, signal: "SIGCONT" } : effect];
}
