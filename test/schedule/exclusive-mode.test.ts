import { expect, test } from "vitest";
import { planQueue } from "../../src/schedule/planner.js";
import { gpu, gpus, job, machine, NOW, placed, snapshot } from "./builders.js";

const machines = [machine({ gpus: [gpu("one-at-a-time", { exclusiveMode: true })] })];

test("a card in exclusive compute mode is given to one job, however little each asks for", () => {
  const waiting = [
    job("a", { needs: gpus(1, 1) }),
    job("b", { needs: gpus(1) }),
    job("c", { needs: { gpuOptional: true } }),
  ];
  const { starts } = planQueue(snapshot({ machines, waiting }), NOW);
  expect(starts.map((start) => [start.job, start.gpuUuids])).toEqual([
    ["a", ["one-at-a-time"]],
    ["c", []],
  ]);
});

test.for([
  ["suspend", 0],
  ["requeue", 1],
] as const)("a victim that would %s frees such a card %i times", ([preempt, victims]) => {
  const holder = placed("holder", { needs: gpus(1), gpuUuids: ["one-at-a-time"], preempt });
  const waiting = [job("urgent", { needs: gpus(1), priority: 5 })];
  expect(planQueue(snapshot({ machines, waiting, placed: [holder] }), NOW).preemptions).toHaveLength(victims);
});
