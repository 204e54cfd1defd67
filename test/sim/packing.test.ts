import { writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { Random } from "../../src/model/random.js";
import { sumOf } from "../../src/model/statistics.js";
import { gpuMemoryAt } from "../../src/schedule/room.js";
import { gpuMilliOf, type Pod } from "../../src/sim/packing/cluster.js";
import { generateNodes, generatePods } from "../../src/sim/packing/generate.js";
import { PACKING_POLICIES, type PackingPolicy } from "../../src/sim/packing/policies.js";
import { homelessPods, type PackingNode, simulatePacking } from "../../src/sim/packing/simulation.js";
import { readNodes, readPods } from "../../src/sim/packing/trace.js";
import { scratchFolder } from "../support/scratch.js";

function generated(seed: number, nodeCount: number, policy: PackingPolicy) {
  const random = new Random(seed);
  return { nodes: generateNodes(nodeCount, random), pods: generatePods(random), policy, load: 1.3, seed };
}

function isSound({ machine, room, pods }: PackingNode): boolean {
  const idle = machine.gpus.map((_, gpu) => room[gpuMemoryAt(gpu)]!);
  return (
    sumOf(pods, (pod) => pod.cpuMilli) <= machine.cores &&
    sumOf(pods, (pod) => pod.memoryMib) <= machine.memoryBytes &&
    idle.every((milli) => milli >= 0) &&
    sumOf(pods, gpuMilliOf) === sumOf(idle, (milli) => 1000 - milli) &&
    pods.every(({ models }) => models.length === 0 || models.includes(machine.gpus[0]!.model))
  );
}

test("after every pod, no node or GPU is overfull and no pod is lost, doubled or on the wrong model", () => {
  fc.assert(
    fc.property(fc.nat(), fc.constantFrom(...PACKING_POLICIES), (seed, policy) => {
      let placed = 0;
      const result = simulatePacking(generated(seed, 6, policy), (_, nodes) => {
        const now = sumOf(nodes, (node) => node.pods.length);
        expect(nodes.every(isSound) && (now === placed || now === placed + 1)).toBe(true);
        placed = now;
      });
      expect(result.placedPods).toBe(placed);
      expect(result.gpuAllocation).toBeGreaterThan(0.5);
    }),
    { numRuns: 25 },
  );
});

test("a seed repeats a run, and rules that know the mix beat those that do not", () => {
  const allocation = (policy: PackingPolicy) =>
    sumOf([1, 2], (seed) => simulatePacking(generated(seed, 40, policy)).gpuAllocation);
  const [own, fgd, bestFit, random] = (["fairwarp", "fgd", "best-fit", "random"] as const).map(allocation);
  expect(own).toBeGreaterThan(fgd!);
  expect(fgd).toBeGreaterThan(bestFit!);
  expect(bestFit).toBeGreaterThan(random!);
  expect(allocation("random")).toBe(random);
});

test("a fraction must fit within one GPU", () => {
  const nodes = [{ name: "n", cpuMilli: 1000, memoryMib: 1, gpus: 2, model: "" }];
  const pods: Pod[] = [{ cpuMilli: 0, memoryMib: 0, gpus: 1, gpuMilli: 600, models: [] }];
  for (const policy of PACKING_POLICIES) {
    const result = simulatePacking({ nodes, pods, policy, load: 1.3, seed: 1 });
    expect(result).toMatchObject({ gpuAllocation: 0.6, offeredPods: 4, placedPods: 2 });
  }
});

test("finds the pods that no node could ever take", () => {
  const nodes = [{ name: "n", cpuMilli: 1000, memoryMib: 1, gpus: 2, model: "T4" }];
  const pod = { cpuMilli: 1000, memoryMib: 1, gpus: 2, gpuMilli: 1000, models: ["T4"] };
  const homeless = [
    { ...pod, models: ["V100"] },
    { ...pod, gpus: 4 },
    { ...pod, memoryMib: 1024 },
  ];
  expect(homelessPods(nodes, [pod, ...homeless])).toEqual(homeless);
});

describe("the lists", () => {
  const folder = scratchFolder();
  const file = (text: string) => {
    writeFileSync(join(folder, "list.csv"), text);
    return join(folder, "list.csv");
  };
  const header = "cpu_milli,memory_mib,num_gpu,gpu_milli";

  test("may have models in any case, or none", () => {
    expect(readPods(file(`${header},gpu_spec\n1000,64,1,500,v100|T4|V100\n`))[0]!.models).toEqual(["T4", "V100"]);
    expect(readPods(file(`${header}\n1000,64,2,1000\n`))).toMatchObject([{ gpus: 2, models: [] }]);
    expect(readNodes(file("SN;CPU milli;Memory MiB;GPU;Model\nn1;64000;1024;2;t4\n"))).toEqual([
      { name: "n1", cpuMilli: 64_000, memoryMib: 1024, gpus: 2, model: "T4" },
    ]);
  });

  test.each([
    ["1000,64,1,1500", "line 3, column gpu_milli: 1500 is too high"],
    ["1000,64,2,500", "line 3, column gpu_milli: a pod with 2 GPUs takes them whole"],
    ["lots,64,1,500", "line 3, column cpu_milli"],
  ])("give the line of %s", (row, message) => {
    expect(() => readPods(file(`${header}\n1000,64,1,500\n${row}\n`))).toThrow(message);
  });
});
