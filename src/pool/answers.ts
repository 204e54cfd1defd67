import type { JobRecord } from "../jobs/record.js";
import { listed } from "../queue/job-list.js";
import type { Announcer } from "./announcer.js";
import type { GroupQueue } from "./group-queue.js";
import { logPieceOf } from "./logs.js";
import type { Lookup } from "./lookup.js";
import type { Ownership } from "./ownership.js";
import type { Pacing } from "./pacing.js";
import type { PoolParts } from "./parts.js";
import type { Questions } from "./peers.js";
import { PATHS } from "./records.js";
import type { RemoteJobs } from "./remote-jobs.js";
import type { PoolState } from "./state.js";

type Parts = Pick<PoolParts, "home" | "jobs" | "machine" | "machineLab" | "attachments">;

interface AnsweringRoles {
  state: PoolState;
  ownership: Ownership;
  announcer: Announcer;
  lookup: Lookup;
  remote: RemoteJobs;
  queue: GroupQueue;
  pacing: Pacing;
}

/** This machine's answers, to its peers and to itself. */
export function answersOf(
  { home, jobs, machine, machineLab, attachments }: Parts,
  { state, ownership, announcer, lookup, remote, queue, pacing }: AnsweringRoles,
): Questions {
  const recordsOf = (ids: readonly string[]): JobRecord[] => ids.flatMap((id) => jobs.named(id));
  // If the pool cannot be told of a change now, it is told later.
  const announced = async <T>(answer: T): Promise<T> => {
    await announcer.announce().catch(() => {});
    return answer;
  };
  return {
    describe: (ids, caller) => [...machineLab.describe(recordsOf(ids), caller)],
    explain: (id, caller) => machineLab.explain(jobs.get(machineLab.resolve(id, caller))!, caller),
    recall: (references) => lookup.recordsOf(references),
    list: async (query, caller) => {
      await lookup.learnOf(query.before ?? query.after ?? "", caller);
      return [...(await remote.describe(listed(jobs, query, true), caller))];
    },
    dryRun: (candidates) => queue.dryRun(candidates),
    readLog: (id, offset) => logPieceOf(home, machineLab.resolve(id, null), offset),
    keepPace: (id, bottlenecks) => pacing.keepPace(id, bottlenecks),
    cancelUnconfirmed: (ids, by) => remote.cancelUnconfirmed(ids, by),
    act: (ids, action, caller) => {
      const own = recordsOf(ids).filter((job) => jobs.isHere(job) && !job.part);
      return [...machineLab.describe(machineLab.perform(own, action), caller)];
    },
    dismiss: (id, clientId) => attachments.dismiss(id, clientId),
    move: (id, to) => ownership.move(id, to),
    deleteLogs: (choice) => machineLab.deleteLogs(choice),
    status: () => {
      const advice = state.advice.get(PATHS.advice(state.machines.get(machine.name)?.group ?? -1)) ?? {};
      return { ...machine.status(), advice: Object.hasOwn(advice, machine.name) ? advice[machine.name]! : null };
    },
    usage: (query) => machineLab.usage(query),
    outsideUsage: (query) => machineLab.outsideUsage(query),
    drain: (drain, caller) => announced(machineLab.drain(machine.name, drain, caller)),
    reserve: (request, caller) => announced(machineLab.reserve(request, caller)),
    cancelReservation: (reservation, caller) => announced(machineLab.cancelReservation(reservation, caller)),
  };
}
