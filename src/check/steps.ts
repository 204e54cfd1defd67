import { DRIVER_JOB, pythonJob, RENDERERS } from "./programs.js";
import { exclusion } from "./steps/exclusion.js";
import { framesBesideCompute } from "./steps/frames.js";
import { autotuning, indexNames, lateImport } from "./steps/frameworks.js";
import { growth } from "./steps/growth.js";
import { capture, threads } from "./steps/holding.js";
import { refusal, watchdog } from "./steps/memory.js";
import { contendedOverhead, overhead, tracingCost } from "./steps/overhead.js";
import { profiler } from "./steps/profiler.js";
import { injection, recordDelay } from "./steps/records.js";
import { rankShares, shares, timeSlicing } from "./steps/sharing.js";
import { swapping } from "./steps/swap.js";
import { type CheckPlan, type CheckTrial, kernelsOf, present, type TrialLoad } from "./trial.js";

const MOST_TORCH_OVERHEAD = 0.02;
const TORCH_ALLOCATORS = ["expandable_segments:True", "backend:cudaMallocAsync"];

export const STEP_NAMES = [
  "records",
  "memory",
  "overhead",
  "threads",
  "graphs",
  "shares",
  "ranks",
  "frames",
  "frameworks",
  "growth",
  "hazards",
  "swap",
] as const;
export type StepName = (typeof STEP_NAMES)[number];

export interface CheckStep {
  /** Its part of the time limit, against the others'. What it leaves goes to the later steps. */
  part: number;
  /** The most telling first, in case time runs out. */
  trials(plan: CheckPlan): CheckTrial[];
}

export const STEPS: Record<StepName, CheckStep> = {
  records: { part: 3, trials: ({ runtime, torch, jax }) => present(DRIVER_JOB, runtime, torch, jax).map(injection) },
  memory: {
    part: 5,
    trials: ({ runtime, torch, jax }) => [
      ...present(DRIVER_JOB, runtime, torch).map((program) => refusal(program)),
      ...present(torch).flatMap((program) =>
        TORCH_ALLOCATORS.map((allocatorSettings) => refusal(program, { allocatorSettings })),
      ),
      ...(jax ? [refusal(jax, { fillsCap: true })] : []),
    ],
  },
  overhead: {
    part: 12,
    trials: ({ torch, jax, windowSeconds }) => [
      recordDelay,
      ...(torch ? [overhead(torch, windowSeconds, MOST_TORCH_OVERHEAD)] : []),
      // Short kernels pay the most for each callback and record.
      overhead(kernelsOf(0.01), windowSeconds / 2),
      ...present(kernelsOf(0.01), torch, jax).map((load) => tracingCost(load, windowSeconds / 2)),
      contendedOverhead(kernelsOf(0.1), windowSeconds / 2),
    ],
  },
  threads: { part: 1, trials: ({ windowSeconds }) => [threads(windowSeconds)] },
  graphs: {
    part: 2,
    trials: ({ runtime, torch, windowSeconds }) =>
      present(DRIVER_JOB, runtime, torch).map((program) => capture(program, windowSeconds / 2)),
  },
  shares: {
    part: 10,
    trials: ({ torch, windowSeconds }) => {
      const [long, short] = [kernelsOf(20), kernelsOf(0.1)];
      const graphs: TrialLoad = { ...kernelsOf(1), name: "graphs", mode: "graph", shape: [0.001, 20] };
      return [
        timeSlicing(windowSeconds),
        shares(long, long, windowSeconds),
        ...(torch ? [shares(long, torch, windowSeconds), shares(torch, torch, windowSeconds)] : []),
        shares(short, long, windowSeconds),
        shares(long, graphs, windowSeconds),
      ];
    },
  },
  ranks: {
    part: 6,
    trials: ({ python, windowSeconds }) => [rankShares(pythonJob(python, "ranks", "two NCCL ranks"), windowSeconds)],
  },
  frames: {
    part: 3,
    trials: ({ windowSeconds }) => RENDERERS.map((renderer) => framesBesideCompute(renderer, windowSeconds)),
  },
  frameworks: {
    part: 5,
    trials: ({ python }) => [
      indexNames,
      lateImport(pythonJob(python, "cupy", "CuPy, then PyTorch")),
      autotuning(pythonJob(python, "triton", "Triton")),
    ],
  },
  growth: {
    part: 3,
    trials: ({ windowSeconds }) => [
      growth({ ...DRIVER_JOB, name: "a flood of graphs", mode: "soak", shape: [1e-6, 4] }, 3 * windowSeconds),
      growth({ ...kernelsOf(0.01), name: "a flood of kernels" }, 3 * windowSeconds),
    ],
  },
  hazards: {
    part: 4,
    trials: ({ runtime, torch }) => [
      watchdog,
      exclusion(runtime ?? torch ?? DRIVER_JOB),
      ...(torch ? [profiler(torch, false), profiler(torch, true)] : []),
    ],
  },
  // It comes last, since an error in a checkpoint may leave the driver in a bad state.
  swap: { part: 4, trials: ({ torch }) => present(DRIVER_JOB, torch).map(swapping) },
};
