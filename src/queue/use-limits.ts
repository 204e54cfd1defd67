// The planner holds users to their limits by what their jobs declare. Here they are held to them by what they take.
import type { Users } from "../accounts/users.js";
import { usesItsGpu } from "../jobs/for-planner.js";
import type { Reason } from "../jobs/reasons.js";
import type { PlacedRecord } from "../jobs/record.js";
import type { JobUsage } from "../model/job.js";
import { accountOfProject } from "../model/project.js";
import { groupBy, mostBy, sumOf } from "../model/statistics.js";
import { MIB } from "../model/units.js";

/** Admission does not see this little undeclared memory, so it may have filled the limit with declared jobs beside it. */
export const UNNOTED_BYTES: number = 16 * MIB;

export interface Offence {
  id: string;
  reason: Reason;
}

/** The jobs that have to end. Only one that declared nothing can be at fault, since the others were admitted. */
export function offencesAmong(
  placed: readonly PlacedRecord[],
  usage: ReadonlyMap<string, JobUsage>,
  users: Users,
): Offence[] {
  // Those that are ending already are about to give their room back.
  const staying = placed.filter(({ phase }) => phase.kind !== "ending");
  const inProjects = staying.filter(({ settings }) => settings.project !== null);
  const groups = [
    ...[...groupBy(staying, ({ submission }) => submission.user)].map(([account, jobs]) => ({ account, jobs })),
    ...[...groupBy(inProjects, ({ settings }) => settings.project!)].map(([name, jobs]) => ({
      account: accountOfProject(name),
      jobs,
    })),
  ];
  const offences = groups.flatMap(({ account, jobs }) => {
    const { maxMemoryBytes, maxGpus } = users.settingsOf(account);
    return overMemory(jobs, usage, account, maxMemoryBytes) ?? overGpus(jobs, account, maxGpus) ?? [];
  });
  // One at a time, as ending it may put the other account right too.
  return offences.slice(0, 1);
}

function mayBeEnded({ submission }: PlacedRecord): boolean {
  return submission.kind !== "login";
}

function overMemory(
  jobs: readonly PlacedRecord[],
  usage: ReadonlyMap<string, JobUsage>,
  account: string,
  limitBytes: number | null,
): Offence | null {
  if (limitBytes === null) return null;
  const usedBy = ({ id }: PlacedRecord): number => usage.get(id)?.memoryBytes ?? 0;
  const endable = jobs.filter(mayBeEnded);
  const heldBytes = sumOf(endable, (job) => job.settings.memoryBytes ?? usedBy(job));
  const undeclared = endable.filter((job) => job.settings.memoryBytes === null && usedBy(job) > 0);
  const undeclaredBytes = sumOf(undeclared, usedBy);
  // Declared jobs pass the limit by themselves only if it was lowered under them. That is no fault of the others.
  const declaredBytes = heldBytes - undeclaredBytes;
  const allowedBytes = declaredBytes > limitBytes ? limitBytes : limitBytes - declaredBytes;
  if (undeclaredBytes <= allowedBytes + (declaredBytes > 0 ? UNNOTED_BYTES : 0)) return null;
  const job = mostBy(undeclared, usedBy);
  const detail = { account, limitBytes, heldBytes, usedBytes: usedBy(job) };
  return { id: job.id, reason: { kind: "account-memory-limit", ...detail } };
}

/** A job with no GPU flags is shown only its user's cards, but those may have changed by the time that it uses one. */
function overGpus(jobs: readonly PlacedRecord[], account: string, limit: number | null): Offence | null {
  if (limit === null) return null;
  const cardsOf = (some: readonly PlacedRecord[]): Set<string> =>
    new Set(some.flatMap(({ phase }) => phase.run.gpuUuids));
  const declared = jobs.filter(({ settings }) => settings.gpus);
  const undeclared = jobs.filter((job) => !job.settings.gpus && usesItsGpu(job) && mayBeEnded(job));
  if (cardsOf([...declared, ...undeclared]).size <= limit) return null;
  const own = cardsOf(declared);
  const job = undeclared.findLast(({ phase }) => phase.run.gpuUuids.some((uuid) => !own.has(uuid)));
  return job ? { id: job.id, reason: { kind: "account-gpu-limit", account, limit } } : null;
}
