// A researcher's own rule for where a pod goes.
import { type Ask, CORES, fittingGpus, gpuMemoryAt, MEMORY, type Room } from "../../schedule/room.js";
import type { Machine } from "../../schedule/snapshot.js";
import { answerOf } from "../policy-module.js";
import type { Pod } from "./cluster.js";
import { type NodeRule, tightestGpus } from "./policies.js";

export type PackingPod = Readonly<Omit<Pod, "models">>;

/** What is free on a node. CPU and GPU count in thousandths. */
export interface PackingNodeState {
  readonly model: string;
  readonly cpuMilli: number;
  readonly memoryMib: number;
  /** What is free on each of the node's GPUs. */
  readonly gpuMilli: readonly number[];
}

export interface CustomPackingPolicy {
  readonly name: string;
  /**
   * The cost of putting the pod on a node where it fits. The cheapest node gets it, on the fullest GPUs that have room
   * unless `gpus` gives their indexes. Answers are remembered, so it must depend on its arguments alone.
   */
  cost(pod: PackingPod, node: PackingNodeState): number | { readonly cost: number; readonly gpus: readonly number[] };
}

/** A packing policy module's default export. It is called once for each run, with the list that pods are drawn from. */
export type PackingPolicyFactory = (pods: readonly PackingPod[]) => CustomPackingPolicy;

function isValid(answer: ReturnType<CustomPackingPolicy["cost"]>, ask: Ask, room: Room): boolean {
  if (typeof answer === "number") return Number.isFinite(answer);
  if (!Number.isFinite(answer?.cost) || !Array.isArray(answer.gpus)) return false;
  const fitting = fittingGpus(ask, room);
  return answer.gpus.length === ask.gpus && fitting.filter((gpu) => answer.gpus.includes(gpu)).length === ask.gpus;
}

export function customRule(policy: CustomPackingPolicy): (machine: Machine) => NodeRule {
  return (machine) => (ask, room) => {
    const gpuMilli = ask.gpuBytes.find(Number.isFinite) ?? 0;
    const pod = { cpuMilli: ask.cores, memoryMib: ask.memoryBytes, gpus: ask.gpus, gpuMilli };
    const node = {
      model: machine.gpus[0]?.model ?? "",
      cpuMilli: room[CORES]!,
      memoryMib: room[MEMORY]!,
      gpuMilli: machine.gpus.map((_, gpu) => room[gpuMemoryAt(gpu)]!),
    };
    const answer = answerOf(
      policy.name,
      "cost",
      () => policy.cost(pod, node),
      (given) => isValid(given, ask, room),
      "a finite number, or { cost, gpus } with as many GPUs as the pod needs, each with room for it",
    );
    return typeof answer === "number"
      ? { cost: answer, gpus: tightestGpus(ask, room) }
      : { cost: answer.cost, gpus: [...answer.gpus] };
  };
}
