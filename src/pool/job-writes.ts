// How a changed job gets into etcd, and to the notice of the groups that it concerns.
import { type EtcdStep, type Guard, putIfAbsent } from "./etcd.js";
import type { Membership } from "./membership.js";
import { afterEvent, PATHS, type SharedJob } from "./records.js";
import type { PoolState } from "./state.js";

function groupsConcernedBy({ pool }: SharedJob, state: PoolState): number[] {
  const machines = [state.machines.get(pool.offeredTo ?? ""), state.machineOfHome(pool.owner)];
  return [pool.group, ...machines.flatMap((machine) => machine?.group ?? [])];
}

/**
 * Replaces jobs that `state` has, each unless anyone has written it since, and says which were written. Any other steps
 * go along in the same call.
 */
export async function commitJobs(
  membership: Membership,
  jobs: readonly SharedJob[],
  guardsFor: (job: SharedJob) => Guard[] = (): Guard[] => [],
  otherSteps: readonly EtcdStep[] = [],
): Promise<boolean[]> {
  const { state, secret } = membership;
  const invitations = new Map<string, EtcdStep>();
  const steps = jobs.map((job): EtcdStep => {
    const known = state.jobs.get(job.id)!;
    const { batch, filedUnder } = known.pool;
    const version = Math.max(known.pool.version, job.pool.version) + 1;
    const next = afterEvent(job, { kind: "filed", batch, filedUnder, version });
    const batchExists: Guard = { path: PATHS.batch(known.pool), exists: true };
    const invited = known.pool.version === 0 ? [] : groupsConcernedBy(known, state);
    for (const group of groupsConcernedBy(next, state)) {
      const path = PATHS.guest(group, known.pool);
      const isInvited = state.isFollowed(path) ? state.guests.has(path) : invited.includes(group);
      if (group !== filedUnder && !isInvited) invitations.set(path, putIfAbsent(path, "", batchExists));
    }
    const path = PATHS.job(known.pool, job.id);
    return {
      guards: [{ path, revision: state.revisionOf(path) }, batchExists, ...guardsFor(job)],
      writes: [{ path, value: secret!.seal(path, { ...next, submission: undefined }) }],
    };
  });
  // Invitations go first, so that no job is left with a group that does not know of it.
  const written = await membership.commit([...invitations.values(), ...steps, ...otherSteps]);
  return written.slice(invitations.size, invitations.size + jobs.length);
}
