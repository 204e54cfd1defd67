import type { Command } from "commander";
import type { GpuStatus } from "../../model/gpu.js";
import type { NodeStatus } from "../../model/lab.js";
import { urlSegment } from "../../model/text.js";
import { formatPercent, formatSize } from "../../model/units.js";
import { type Column, formatTable } from "../../report/table.js";
import { Client } from "../client.js";
import { printResult } from "../output.js";
import { formatOutside, notableProgramsOf } from "../outside-table.js";

const NODE_COLUMNS: Column<NodeStatus>[] = [
  { title: "NODE", value: (node) => node.name, align: "left" },
  { title: "STATE", value: (node) => node.state },
  { title: "RUNNING", value: (node) => `${node.running}/${node.maxRunning}`, align: "right" },
  { title: "CORES", value: (node) => node.cores },
  { title: "BUSY", value: (node) => formatPercent(node.cpuUtilization) },
  { title: "MEMORY", value: (node) => formatSize(node.memoryBytes) },
  { title: "SET ASIDE", value: (node) => formatSize(node.committedMemoryBytes) },
  { title: "GPUS", value: (node) => node.gpus.length },
];
const WHEN_KNOWN: Column<NodeStatus>[] = [
  {
    title: "GROUP",
    value: ({ group, lead }) => (group === null ? null : `${group}${lead ? " (lead)" : ""}`),
    align: "left",
  },
  { title: "NOTE", value: ({ reason, advice }) => [reason, advice].filter(Boolean).join(" ") || null },
];

function known(value: number | null, format: (value: number) => string): string | null {
  return value === null ? null : format(value);
}

const GPU_COLUMNS: Column<GpuStatus & { node: string }>[] = [
  { title: "NODE", value: (gpu) => gpu.node, align: "left" },
  { title: "GPU", value: (gpu) => gpu.index },
  { title: "MODEL", value: (gpu) => gpu.name },
  { title: "BUSY", value: (gpu) => known(gpu.utilization, formatPercent) },
  { title: "MEMORY", value: (gpu) => formatSize(gpu.memoryBytes) },
  { title: "USED", value: (gpu) => known(gpu.usedMemoryBytes, formatSize) },
  { title: "OUTSIDE", value: (gpu) => formatSize(gpu.outsideMemoryBytes) },
  { title: "POWER", value: (gpu) => known(gpu.powerWatts, (watts) => `${Math.round(watts)} W`) },
  { title: "TEMP", value: (gpu) => known(gpu.temperatureCelsius, (degrees) => `${degrees} °C`), align: "right" },
  { title: "UUID", value: (gpu) => gpu.uuid },
];

function formatNodes(nodes: NodeStatus[]): string {
  const gpus = nodes.flatMap((node) => node.gpus.map((gpu) => ({ ...gpu, node: node.name })));
  const columns = [...NODE_COLUMNS, ...WHEN_KNOWN.filter((column) => nodes.some((node) => column.value(node)))];
  const outside = nodes.flatMap((node) => notableProgramsOf(node).map((each) => ({ ...each, node: node.name })));
  return [
    formatTable(columns, nodes),
    ...(gpus.length > 0 ? [formatTable(GPU_COLUMNS, gpus)] : []),
    ...(outside.length > 0 ? [formatOutside(outside)] : []),
  ].join("\n\n");
}

export function define(command: Command): void {
  command
    .option("--forget <node>", "first take this machine, which is down, out of the pool")
    .option("--json", "print the machines as JSON")
    .action(async (options: { forget?: string; json?: boolean }) => {
      const client = new Client();
      if (options.forget !== undefined) await client.call("DELETE", `/nodes/${urlSegment(options.forget)}`);
      const nodes = await client.get<NodeStatus[]>("/nodes");
      printResult(
        options,
        nodes.filter(({ name }) => name !== options.forget),
        formatNodes,
      );
    });
}
