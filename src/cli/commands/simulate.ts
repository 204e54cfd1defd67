import type { Command } from "commander";
import { addLazyCommands } from "../lazy.js";

const KINDS: Record<string, string> = {
  sharing: "share CPUs and GPUs on many hosts while workloads come and go",
  consolidation: "migrate virtual machines to save energy without breaking their SLA",
  queue: "replay a batch log with reservations and preemption",
  packing: "place GPU jobs on nodes until no more fit",
};

export async function define(command: Command): Promise<void> {
  await addLazyCommands(command, { "Kinds:": KINDS }, (kind) => import(`./simulate/${kind}.js`));
}
