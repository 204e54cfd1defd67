import { DRIVER_JOB } from "./programs.js";
import { profiler, soak } from "./steps/endurance.js";
import { capture, threads } from "./steps/holding.js";
import { refusal, watchdog } from "./steps/memory.js";
import { overhead } from "./steps/overhead.js";
import { injection, recordDelay } from "./steps/records.js";
import { shares, timeSlicing } from "./steps/sharing.js";
import { kernelsOf, type Load, type Plan, present, type Trial } from "./trial.js";

const MOST_TORCH_OVERHEAD = 0.02;

export const STEP_NAMES = ["records", "memory", "overhead", "threads", "graphs", "shares", "hazards"] as const;
export type StepName = (typeof STEP_NAMES)[number];

export interface Step {
  /** Its part of the time limit, against the others'. What it leaves goes to the later steps. */
  part: number;
  /** The most telling first, in case time runs out. */
  trials(plan: Plan): Trial[];
}

export const STEPS: Record<StepName, Step> = {
  records: { part: 4, trials: ({ runtime, torch, jax }) => present(DRIVER_JOB, runtime, torch, jax).map(injection) },
  memory: {
    part: 5,
    trials: ({ runtime, torch, jax }) => [
      ...present(DRIVER_JOB, runtime, torch).map((program) => refusal(program)),
      ...(torch ? [refusal(torch, "expandable_segments:True"), refusal(torch, "backend:cudaMallocAsync")] : []),
      ...(jax ? [refusal(jax)] : []),
    ],
  },
  overhead: {
    part: 13,
    trials: ({ torch, jax, windowSeconds }) => [
      recordDelay,
      ...(torch ? [overhead(torch, windowSeconds, MOST_TORCH_OVERHEAD)] : []),
      // The hook sizes CUPTI's buffers by the length of kernels, so these also try large buffers and small.
      ...[0.01, 1].map((milliseconds) => overhead(kernelsOf(milliseconds), windowSeconds / 2)),
      ...(jax ? [overhead(jax, windowSeconds / 2)] : []),
    ],
  },
  threads: { part: 1, trials: ({ windowSeconds }) => [threads(windowSeconds)] },
  graphs: {
    part: 3,
    trials: ({ runtime, torch, windowSeconds }) =>
      present(DRIVER_JOB, runtime, torch).map((program) => capture(program, windowSeconds / 2)),
  },
  shares: {
    part: 12,
    trials: ({ torch, windowSeconds }) => {
      const [long, short] = [kernelsOf(20), kernelsOf(0.1)];
      const graphs: Load = { ...kernelsOf(1), name: "graphs", mode: "graph", shape: [0.001, 20] };
      return [
        timeSlicing(windowSeconds),
        shares(long, long, windowSeconds),
        ...(torch ? [shares(torch, torch, windowSeconds)] : []),
        shares(short, long, windowSeconds),
        shares(long, graphs, windowSeconds),
      ];
    },
  },
  hazards: {
    part: 6,
    trials: ({ torch, windowSeconds }) => [
      watchdog,
      ...(torch ? [profiler(torch, false), profiler(torch, true)] : []),
      soak(4 * windowSeconds),
    ],
  },
};
