// What the planner answers. Its reasons are plain JSON, so they can be stored or sent as they are.
import type { PreemptMode } from "../model/job.js";
import type { UserLimits } from "./snapshot.js";

export interface Start {
  job: string;
  machine: string;
  gpuUuids: string[];
  /** The rest of the machines of a job that needs several. */
  others?: Array<{ machine: string; gpuUuids: string[] }>;
}

export type Beneficiary = { kind: "job"; id: string; priority: number } | { kind: "reservation"; id: string };

/** Why a victim gives way although it is not outranked: it is past its promised end, or its user has every slot. */
export type Ground = "overstay" | "first-job";

export interface Preemption {
  job: string;
  machine: string;
  mode: Exclude<PreemptMode, "never">;
  for: Beneficiary;
  ground?: Ground;
}

/** A reservation whose room cannot all be cleared, and the jobs that stand in it. */
export interface ReservationConflict {
  reservation: string;
  machine: string;
  jobs: string[];
}

export interface Shortage {
  /** `gpus` counts the devices that could take the job; `gpu-memory` is that of the best device that cannot. */
  resource: "slots" | "cores" | "memory" | "gpus" | "gpu-memory";
  needed: number;
  available: number;
}

/** Where a job comes closest to fitting, and what it lacks there. */
export interface Misfit {
  machine: string;
  shortages: Shortage[];
  /** For a job that needs several machines: how many have room for it. */
  machines?: { needed: number; available: number };
}

/** Why no amount of waiting would help. */
export type NeverFits =
  | ({ kind: "too-large" } & Misfit)
  | { kind: "too-few-machines"; needed: number; available: number }
  | { kind: "no-such-machine"; machine: string | null }
  | { kind: "over-limit"; limit: keyof UserLimits; allowed: number; needed: number; projectAccount?: string }
  | { kind: "reservation-over"; reservation: string }
  | { kind: "reservation-elsewhere"; reservation: string; machine: string };

/** `expectedStartSeconds` follows from time limits, so the job may start sooner. It is null where they do not tell. */
export type WaitReason =
  | { kind: "never-fits"; cause: NeverFits }
  | ({ kind: "no-room"; expectedStartSeconds: number | null } & Misfit)
  /** Jobs of lower priority run, but taking all that can be taken would not make room. */
  | ({ kind: "preemption-cannot-help"; expectedStartSeconds: number | null } & Misfit)
  /** Its room is promised, and the jobs in it have been told to go. */
  | { kind: "clearing"; machine: string; others?: string[]; isSwapping?: boolean }
  | { kind: "held-for-job"; machine: string; job: string; expectedStartSeconds: number | null }
  | { kind: "held-for-reservation"; machine: string; reservation: string; expectedStartSeconds: number | null }
  | { kind: "reservation-not-started"; reservation: string; expectedStartSeconds: number }
  | {
      kind: "user-limit";
      limit: keyof UserLimits;
      allowed: number;
      held: number;
      needed: number;
      projectAccount?: string;
    }
  | { kind: "draining"; machine: string }
  /** It was requeued again and again, and sits out a while. */
  | { kind: "cooling-down"; preemptions: number; expectedStartSeconds: number };

/** Apply the preemptions, then the swaps and resumes, then the starts: a start may count on a suspension in the same plan. */
export interface QueuePlan {
  preemptions: Preemption[];
  /** Ids of idle or suspended jobs whose GPU memory is to be moved to the host. */
  swapOuts: string[];
  /** Ids of suspended jobs that may run again, where they are, and of jobs that may have their GPU memory back. */
  resumes: string[];
  starts: Start[];
  /** By job id and in queue order, for every job that stays waiting or suspended. Jobs may share one reason object. */
  readonly waits: Map<string, WaitReason>;
  conflicts: ReservationConflict[];
  /** When to plan again even if nothing happens. Always later than now. */
  nextPlanAtSeconds: number | null;
}
