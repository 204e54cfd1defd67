import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import type { Caller } from "../accounts/identity.js";
import { hasEnded, type JobRecord } from "../jobs/record.js";
import { FairwarpError } from "../model/errors.js";
import { type AttachNews, jobPath } from "../model/job.js";
import type { PoolParts } from "./parts.js";
import { PeerUnreachableError } from "./peer-transport.js";
import type { Peers } from "./peers.js";
import type { MachineRecord } from "./records.js";
import type { PoolState } from "./state.js";

const RETRY_MS = 200;

type Parts = Pick<PoolParts, "jobs" | "machineLab"> & { state: PoolState; peers: Peers };

/** The other machine that has the job, if one has. */
export function otherOwnerOf({ state, peers }: Parts, job: JobRecord): MachineRecord | undefined {
  const { pool } = (job.part && state.jobs.get(job.id)) || job;
  const machine = hasEnded(job) ? undefined : state.machineOfHome(pool?.owner ?? null);
  return machine && !peers.isSelf(machine) ? machine : undefined;
}

/** Attends a job on whichever machine has it, through its moves and through restarts of that machine's daemon. */
export async function* attendInPool(
  parts: Parts,
  id: string,
  clientId: number,
  caller: Caller,
  closed: AbortSignal,
): AsyncGenerator<AttachNews> {
  const { jobs, machineLab } = parts;
  for (; !closed.aborted; await sleep(RETRY_MS)) {
    await jobs.until(id, closed, (job) => job.pool?.owner !== null);
    const job = jobs.get(id)!;
    const machine = otherOwnerOf(parts, job);
    const source = machine
      ? newsFrom(parts, machine, job, jobPath(id, `attach?client=${clientId}`), caller, closed)
      : machineLab.attend(job, clientId, caller, closed);
    for await (const news of source) {
      yield news;
      if (news.ended) return;
    }
    if (closed.aborted) return;
  }
}

/** It ends quietly when the machine cannot be reached, or no longer has the job. */
async function* newsFrom(
  { jobs, peers }: Parts,
  machine: MachineRecord,
  { id, pool }: JobRecord,
  path: string,
  caller: Caller,
  closed: AbortSignal,
): AsyncGenerator<AttachNews> {
  const done = new AbortController();
  const signal = AbortSignal.any([closed, done.signal]);
  // A machine that has lost power does not close its connections.
  void jobs.until(id, signal, (job) => job.pool?.owner !== pool?.owner).then(() => done.abort());
  try {
    for await (const line of createInterface(await peers.stream(machine, { caller, method: "GET", path }, signal))) {
      yield JSON.parse(line) as AttachNews;
    }
  } catch (error) {
    if (error instanceof FairwarpError && !(error instanceof PeerUnreachableError)) throw error;
  } finally {
    done.abort();
  }
}
