// --mail-type, as the events that Fairwarp notifies of.
import { InputError } from "../../model/errors.js";
import type { NoticeEvent } from "../../model/notices.js";

const EVENTS_OF_TYPE: ReadonlyMap<string, NoticeEvent[]> = new Map<string, NoticeEvent[]>([
  ["BEGIN", ["start"]],
  ["END", ["end"]],
  ["FAIL", ["fail"]],
  ["REQUEUE", ["preempt"]],
  ["ALL", ["start", "end", "fail", "preempt"]],
  ["INVALID_DEPEND", ["fail"]],
  ["TIME_LIMIT", ["fail"]],
  ...["NONE", "STAGE_OUT", "ARRAY_TASKS", "TIME_LIMIT_50", "TIME_LIMIT_80", "TIME_LIMIT_90"].map(
    (type): [string, NoticeEvent[]] => [type, []],
  ),
]);

export function readMailTypes(text: string): NoticeEvent[] {
  const known = text.split(",").flatMap((type) => {
    const events = EVENTS_OF_TYPE.get(type.trim().toUpperCase());
    return events ? [events] : [];
  });
  // Slurm passes over a type that it does not know, so long as it knows another.
  if (known.length === 0) throw new InputError("Give a list such as BEGIN,END,FAIL.");
  return [...new Set(known.flat())];
}

export function formatMailTypes(events: readonly NoticeEvent[]): string {
  return ["BEGIN", "END", "FAIL", "REQUEUE"].filter((type) => events.includes(EVENTS_OF_TYPE.get(type)![0]!)).join();
}
