import { spawnSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { VMS_A_HOST } from "../../src/sim/consolidation/scenario.js";
import { CLI } from "../../test/support/lab.js";

const REPORT_USAGE: string =
  'data:text/javascript,import{writeSync}from"node:fs";process.on("exit",()=>writeSync(3,JSON.stringify(process.resourceUsage())))';

export interface TimedRun<Result> {
  result: Result;
  /** Of the whole command, from Node's start, on all its threads. */
  cpuSeconds: number;
  peakMib: number;
}

/** Runs `fairwarp simulate` as a user would. */
export function timedSimulation<Result>(words: readonly (string | number)[]): TimedRun<Result> {
  const args = ["--import", REPORT_USAGE, CLI, "simulate", ...words.map(String), "--json"];
  const { status, output } = spawnSync(process.execPath, args, {
    encoding: "utf8",
    stdio: ["ignore", "pipe", "pipe", "pipe"],
  });
  if (status !== 0) throw new Error(`fairwarp simulate ${words.join(" ")} failed:\n${output[2]}`);
  const usage = JSON.parse(output[3]!) as NodeJS.ResourceUsage;
  const cpuSeconds = (usage.userCPUTime + usage.systemCPUTime) / 1e6;
  return { result: JSON.parse(output[1]!) as Result, cpuSeconds, peakMib: usage.maxRSS / 1024 };
}

export const PLANETLAB: string = "FOLDER_OF_PLANETLAB_DAYS";

/** The path of each day in a folder, in order. A day is a folder or a CSV file whose name starts with its date. */
export function planetLabDays(folder: string): Map<string, string> {
  const names = readdirSync(folder).filter((name) => /^\d{8}/.test(name));
  if (names.length === 0) throw new Error(`${folder} holds no days, such as 20110303.`);
  return new Map(names.sort().map((name) => [name.slice(0, 8), join(folder, name)]));
}

/** The words for a consolidation run of this size. A trace is repeated to fill it. */
export function fleetWords(hosts: number, trace: string | undefined): (string | number)[] {
  const load = trace === undefined ? [] : ["--trace", trace, "--vms", Math.round(VMS_A_HOST * hosts)];
  return ["consolidation", "--hosts", hosts, ...load];
}
