// CPU use with a row for each reading, as Bitbrains, Azure and Philly publish it, put on a grid of five minutes.
import type { Aliases } from "../../input/columns.js";
import type { Row, Table } from "../../input/table.js";
import { parseTime } from "../../input/time.js";
import { InputError } from "../../model/errors.js";
import { DAY_SECONDS } from "../../model/units.js";
import { type CpuTrace, PERIOD_SECONDS } from "./load.js";

export const READING_ALIASES: Aliases = {
  cpu: ["CPU usage [%]", "avg_cpu", "cpu_util", "cpu_util_percent", "cpu_percent", "cpu_usage"],
  time: ["timestamp", "Timestamp [ms]", "time_stamp"],
  vm: ["vm_id", "machine_id"],
};

const MAX_DAYS = 180;
const MAX_SAMPLES = 100_000_000;
/** Bitbrains calls its times milliseconds though they are seconds, so the unit goes by their size. */
const SMALLEST_MILLISECONDS = 1e11;
/** A hypervisor's readings pass 100% a little, since it counts its own work and clocks run above their rating. */
const MOST_PERCENT = 200;
const PACIFIC_OFFSETS: Record<string, string> = { PDT: "-07:00", PST: "-08:00" };

/** One VM's readings, as fractions of its rating. */
export interface Readings {
  seconds: number[];
  fractions: number[];
}

function secondsOf(row: Row): number {
  if (/^[\d.,e+]+$/i.test(row.text("time")) && !/\..*\.\d{4}$/.test(row.text("time"))) {
    const time = row.number("time", { min: 0 });
    return time >= SMALLEST_MILLISECONDS ? time / 1000 : time;
  }
  const withOffset = (text: string): string => text.replace(/\s(P[DS]T)$/, (_, zone) => PACIFIC_OFFSETS[zone]!);
  return row.parsed("time", (text) => parseTime(withOffset(text), 0) / 1000);
}

/** Adds a table's readings to their VMs. With no `vm` column they are one VM's, and with no `time` five minutes apart. */
export function addReadings(table: Table, soleName: string, byVm: Map<string, Readings>): void {
  const [hasNames, hasTimes] = [table.has("vm"), table.has("time")];
  for (const row of table.rows) {
    const name = hasNames ? row.text("vm").normalize() : soleName;
    if (row.optionalText("cpu") === undefined && hasTimes) continue;
    if (!byVm.has(name)) byVm.set(name, { seconds: [], fractions: [] });
    const { seconds, fractions } = byVm.get(name)!;
    seconds.push(hasTimes ? secondsOf(row) : seconds.length * PERIOD_SECONDS);
    fractions.push(Math.min(1, row.percent("cpu", MOST_PERCENT) / 100));
  }
}

/** The mean of the readings in each period. A gap repeats the last reading, and a VM is idle outside its own span. */
function resampled({ seconds, fractions }: Readings, startSeconds: number, sampleCount: number): Float64Array {
  const series = new Float64Array(sampleCount);
  const counts = new Uint32Array(sampleCount);
  // A clock that wanders by some seconds must not move a reading into its neighbour's period.
  const periodOf = (time: number): number => Math.floor((time - startSeconds) / PERIOD_SECONDS + 0.1);
  for (const [at, time] of seconds.entries()) {
    const period = Math.min(sampleCount - 1, periodOf(time));
    series[period]! += (fractions[at]! - series[period]!) / ++counts[period]!;
  }
  const last = counts.findLastIndex((count) => count > 0);
  for (let period = 1; period < last; period++) if (counts[period] === 0) series[period] = series[period - 1]!;
  return series;
}

export function traceOf(byVm: ReadonlyMap<string, Readings>, sourceName: string): CpuTrace {
  if (byVm.size === 0) throw new InputError(`${sourceName} has no readings. Add one a row.`);
  let [start, end] = [Infinity, -Infinity];
  for (const { seconds } of byVm.values()) {
    for (const time of seconds) [start, end] = [Math.min(start, time), Math.max(end, time)];
  }
  const sampleCount = Math.floor((end - start) / PERIOD_SECONDS + 0.1) + 1;
  if (end - start > MAX_DAYS * DAY_SECONDS || sampleCount * byVm.size > MAX_SAMPLES) {
    throw new InputError(
      `${sourceName} spans ${Math.round((end - start) / DAY_SECONDS)} days for ${byVm.size} VMs, past the limit of ` +
        `${MAX_DAYS} days or 100 million samples. Check that its times are in seconds, or keep a part of it.`,
    );
  }
  return [...byVm.keys()].sort().map((name) => resampled(byVm.get(name)!, start, sampleCount));
}
