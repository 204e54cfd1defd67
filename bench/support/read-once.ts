// Reads one file in a process of its own, since a peak of memory cannot be measured twice in one.
import { readFileSync, writeFileSync } from "node:fs";
import { MIB } from "../../src/model/units.js";
import { READERS } from "./readers.js";
import { timed } from "./timing.js";

export interface Reading {
  count: number;
  milliseconds: number;
  /** At the peak, over what the process held before. */
  addedMib: number;
}

const RESET_PEAK_MEMORY = "5";

const [name, path] = process.argv.slice(2);
const reader = READERS.find((known) => known.name === name)!;
writeFileSync("/proc/self/clear_refs", RESET_PEAK_MEMORY);
const beforeMib = process.memoryUsage.rss() / MIB;
const [count, milliseconds] = timed(() => reader.read(path!));
const peakKib = Number(/^VmHWM:\s*(\d+)/m.exec(readFileSync("/proc/self/status", "latin1"))![1]);
const addedMib = Math.max(0, peakKib / 1024 - beforeMib);
console.log(JSON.stringify({ count, milliseconds, addedMib } satisfies Reading));
