// Offers pods to a cluster one by one. None leaves, and one that fits nowhere is dropped.
import { InputError } from "../../model/errors.js";
import { Random } from "../../model/random.js";
import { groupBy, sumOf } from "../../model/statistics.js";
import { shapeKey } from "../../schedule/placement.js";
import { addTo, askOf, CORES, capacityOf, demandOf, fits, MEMORY, type Room } from "../../schedule/room.js";
import type { Machine, Needs } from "../../schedule/snapshot.js";
import { Engine } from "../engine.js";
import { gpuMilliOf, machineOf, type NodeSpec, needsOf, type Pod, WHOLE_GPU } from "./cluster.js";
import { type CustomPackingPolicy, customRule } from "./custom-policy.js";
import { type NodeRule, nodeRules, type PackingPolicy } from "./policies.js";

const MOST_ARRIVALS = 250_000;
const CURVE_STEP = 0.01;
const MOST_REMEMBERED_COSTS = 8_000_000;

export interface PackingSetup {
  nodes: readonly NodeSpec[];
  pods: readonly Pod[];
  policy: PackingPolicy | CustomPackingPolicy;
  /** GPU demand to offer, over capacity. */
  load: number;
  seed: number;
}

export interface PackingResult {
  gpuAllocation: number;
  cpuAllocation: number;
  memoryAllocation: number;
  offeredPods: number;
  placedPods: number;
  /** Both as fractions of GPU capacity. */
  curve: Array<{ gpuDemand: number; gpuAllocation: number }>;
}

export interface PackingNode {
  machine: Machine;
  room: Room;
  rule: NodeRule;
  pods: Pod[];
}

/** Called after each pod, with the fraction of them that has been offered. */
export type PackingObserver = (done: number, nodes: readonly PackingNode[]) => void;

/** The list shuffled, then more drawn from it, up to the pod that would take demand past the limit. */
function arrivalsOf(pods: readonly Pod[], limitMilli: number, random: Random): Pod[] {
  const shuffled = random.shuffled(pods);
  const arrivals: Pod[] = [];
  for (let demandMilli = 0; arrivals.length <= MOST_ARRIVALS; ) {
    const pod = shuffled[arrivals.length] ?? random.pick(pods);
    demandMilli += gpuMilliOf(pod);
    if (demandMilli > limitMilli) return arrivals;
    arrivals.push(pod);
  }
  throw new InputError(
    `That load takes more than ${MOST_ARRIVALS.toLocaleString("en-US")} pods. Lower it, or use fewer nodes.`,
  );
}

/** The pods that not even an empty node could take, which usually means that the two lists disagree. */
export function homelessPods(nodes: readonly NodeSpec[], pods: readonly Pod[]): Pod[] {
  const types = groupBy(nodes, (node) => `${node.cpuMilli} ${node.memoryMib} ${node.gpus} ${node.model}`);
  const machines = [...types.values()].map(([node]) => machineOf(node!));
  return [...groupBy(pods, (pod) => shapeKey(needsOf(pod))).values()]
    .filter(([pod]) => !machines.some((machine) => fits(askOf(needsOf(pod!), machine), capacityOf(machine))))
    .flat();
}

/** What a rule said for one kind of pod, by state: NaN if it has not been asked, and Infinity if the pod does not fit. */
type Costs = Float64Array;

/** Nodes of one type with the same room get the same answer, so a rule is asked once for each such state. */
class Prices {
  private readonly idsByState: Map<string, number> = new Map();
  private readonly stateIds: Int32Array;
  private readonly costsByKind: Map<string, Costs> = new Map();

  constructor(
    private readonly nodes: readonly PackingNode[],
    private readonly mostStates: number,
  ) {
    this.stateIds = new Int32Array(nodes.length);
    for (const index of nodes.keys()) this.changed(index);
  }

  changed(index: number): void {
    const { machine, room } = this.nodes[index]!;
    const state = `${machine.gpus[0]?.model} ${room}`;
    if (!this.idsByState.has(state)) this.idsByState.set(state, this.idsByState.size);
    this.stateIds[index] = this.idsByState.get(state)!;
  }

  /** The nodes on which the pod fits at the lowest cost, in order. */
  cheapestNodes(needs: Needs): number[] {
    const costs = this.costsOf(shapeKey(needs));
    let cheapest: number[] = [];
    let lowestCost = Number.MAX_VALUE;
    for (let index = 0; index < this.nodes.length; index++) {
      const id = this.stateIds[index]!;
      if (Number.isNaN(costs[id])) {
        const { machine, room, rule } = this.nodes[index]!;
        const ask = askOf(needs, machine);
        costs[id] = fits(ask, room) ? rule(ask, room).cost : Infinity;
      }
      if (costs[id]! < lowestCost) [cheapest, lowestCost] = [[], costs[id]!];
      if (costs[id] === lowestCost) cheapest.push(index);
    }
    return cheapest;
  }

  private costsOf(kind: string): Costs {
    const costs = this.costsByKind.get(kind) ?? new Float64Array(this.mostStates).fill(Number.NaN);
    if (this.costsByKind.size * this.mostStates < MOST_REMEMBERED_COSTS) this.costsByKind.set(kind, costs);
    return costs;
  }
}

export function simulatePacking(setup: PackingSetup, observe?: PackingObserver): PackingResult {
  const random = new Random(setup.seed);
  const capacityMilli = sumOf(setup.nodes, (node) => node.gpus * WHOLE_GPU);
  const arrivals = arrivalsOf(setup.pods, setup.load * capacityMilli, random.fork());
  const ruleFor =
    typeof setup.policy === "string" ? nodeRules(setup.policy, setup.pods.map(needsOf)) : customRule(setup.policy);
  // Shuffled, so that the order of the node list does not break ties.
  const nodes = random
    .shuffled(setup.nodes.map(machineOf))
    .map((machine): PackingNode => ({ machine, room: capacityOf(machine), rule: ruleFor(machine), pods: [] }));
  const prices = new Prices(nodes, nodes.length + arrivals.length);
  const curve = [{ gpuDemand: 0, gpuAllocation: 0 }];
  let offeredMilli = 0;
  let allocatedMilli = 0;

  const offer = (pod: Pod): void => {
    const needs = needsOf(pod);
    const cheapest = prices.cheapestNodes(needs);
    offeredMilli += gpuMilliOf(pod);
    if (cheapest.length === 0) return;
    const index = setup.policy === "random" ? random.pick(cheapest) : cheapest[0]!;
    const node = nodes[index]!;
    const ask = askOf(needs, node.machine);
    addTo(node.room, demandOf(ask, node.rule(ask, node.room).gpus), -1);
    prices.changed(index);
    node.pods.push(pod);
    allocatedMilli += gpuMilliOf(pod);
  };
  // The clock counts pods.
  const engine: Engine = new Engine(0, () => {
    const point = { gpuDemand: offeredMilli / capacityMilli, gpuAllocation: allocatedMilli / capacityMilli };
    if (point.gpuDemand >= curve.at(-1)!.gpuDemand + CURVE_STEP || engine.nowSeconds === arrivals.length)
      curve.push(point);
    observe?.(engine.nowSeconds / arrivals.length, nodes);
  });
  for (const [index, pod] of arrivals.entries()) engine.at(index + 1, () => offer(pod));
  engine.run();

  const takenOf = (at: number): number =>
    1 -
    sumOf(nodes, ({ room }) => room[at]!) /
      Math.max(
        1,
        sumOf(nodes, ({ machine }) => capacityOf(machine)[at]!),
      );
  return {
    gpuAllocation: allocatedMilli / capacityMilli,
    cpuAllocation: takenOf(CORES),
    memoryAllocation: takenOf(MEMORY),
    offeredPods: arrivals.length,
    placedPods: sumOf(nodes, (node) => node.pods.length),
    curve,
  };
}
