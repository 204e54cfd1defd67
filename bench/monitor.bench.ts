import { setTimeout as sleep } from "node:timers/promises";
import Sqlite from "better-sqlite3";
import { mean, quantile } from "../src/model/statistics.js";
import { MIB } from "../src/model/units.js";
import { Lab, until } from "../test/support/lab.js";
import type { Benchmark } from "./support/benchmark.js";
import { onTwoCores, ownCpuSeconds } from "./support/kernel-accounts.js";
import { LeanViewer } from "./support/lean-viewer.js";

const JOBS = 200;
const HOGS = 2;
const VIEWERS = 500;
const STALLED = 50;
const UNWATCHED_SECONDS = 8;
/** Long enough for the stalled viewers to miss a ping. */
const WATCHED_SECONDS = 32;
/** Wakes five times a second without starting a process, so that every job has shares to report. */
const LIGHT_JOB = "exec bash -c 'while :; do read -t 0.2 <>idle; done'";

type Counters = (name: string) => number;

async function scrape(lab: Lab): Promise<Counters> {
  const text = await (await fetch(`${lab.url}/metrics`)).text();
  return (name) => Number(new RegExp(`^fairwarp_${name} (.*)`, "m").exec(text)![1]);
}

interface Window {
  slipPercent: number;
  latePercent: number;
  cpuPercent: number;
  last: Counters;
}

async function observe(lab: Lab, seconds: number): Promise<Window> {
  const [first, spent] = [await scrape(lab), ownCpuSeconds(lab.daemon!.pid!)];
  await sleep(seconds * 1000);
  const last = await scrape(lab);
  const rise: Counters = (name) => last(name) - first(name);
  return {
    slipPercent: (100 * rise("control_late_seconds_total")) / seconds,
    latePercent: (100 * rise("control_late_steps_total")) / rise("control_steps_total"),
    cpuPercent: (100 * (ownCpuSeconds(lab.daemon!.pid!) - spent)) / seconds,
    last,
  };
}

async function startJobs(lab: Lab): Promise<void> {
  await lab.ended(await lab.submit("mkfifo idle"));
  await lab.submit(LIGHT_JOB, { name: "light", array: `1-${JOBS - HOGS}` });
  await until(async () => (await lab.api.get<unknown[]>("/jobs", { state: "queued" })).length === 0);
  await lab.submit("while :; do :; done", { name: "hog", array: `1-${HOGS}` });
  await sleep(3000);
}

function storedSampleBytes(lab: Lab): number {
  const database = new Sqlite(lab.api.home.database, { readonly: true });
  const sql = "SELECT length(body) FROM samples WHERE step_seconds = 1 ORDER BY at_ms DESC";
  const bytes = database.prepare<[], number>(sql).pluck().get()!;
  database.close();
  return bytes;
}

export const benchmark: Benchmark = {
  about: `the stream with ${JOBS} real jobs that fill the cores and ${VIEWERS} viewers, ${STALLED} of them stalled`,
  run: (record) =>
    onTwoCores(async () => {
      const lab = await new Lab().serve(["--max-running", String(JOBS)]);
      const viewers: LeanViewer[] = [];
      try {
        await startJobs(lab);
        const unwatched = await observe(lab, UNWATCHED_SECONDS);
        for (let count = 0; count < VIEWERS; count++) viewers.push(new LeanViewer(lab.url));
        await until(() => viewers.every(({ messages }) => messages > 0));
        for (const { socket } of viewers.slice(0, STALLED)) socket.pause();
        await sleep(1000);

        const [delaysMs, sizes]: [number[], number[]] = [[], []];
        const note = (start: string, bytes: number): void => {
          const takenAt = /"takenAt":"([^"]+)"/.exec(start)?.[1];
          // A snapshot here means that the viewer was skipped, which counts as late.
          delaysMs.push(takenAt ? Date.now() - Date.parse(takenAt) : 1000);
          sizes.push(bytes);
        };
        for (const viewer of viewers.slice(STALLED)) viewer.onMessage = note;
        const watched = await observe(lab, WATCHED_SECONDS);

        const expected = (VIEWERS - STALLED) * WATCHED_SECONDS;
        record({ name: "samples delivered", value: (100 * delaysMs.length) / expected, unit: "%", atLeast: 95 });
        record({ name: "delay, median", value: quantile(delaysMs, 0.5), unit: "ms" });
        record({ name: "delay, 95th percentile", value: quantile(delaysMs, 0.95), unit: "ms", atMost: 100 });
        record({ name: "an update's size", value: mean(sizes) / 1000, unit: "kB" });
        record({ name: "a stored sample's size", value: storedSampleBytes(lab) / 1000, unit: "kB" });
        const dropped = VIEWERS - watched.last("viewers");
        record({ name: "viewers dropped", value: dropped, unit: "", atLeast: STALLED, atMost: STALLED });
        for (const [name, { slipPercent, latePercent, cpuPercent, last }] of Object.entries({ unwatched, watched })) {
          record({ name: `${name}, the control period's mean slip`, value: slipPercent, unit: "%", atMost: 10 });
          record({ name: `${name}, periods over a tenth late`, value: latePercent, unit: "%" });
          record({ name: `${name}, the daemon's CPU`, value: cpuPercent, unit: "% of a core" });
          record({ name: `${name}, the daemon's memory`, value: last("daemon_memory_bytes") / MIB, unit: "MiB" });
        }
      } finally {
        for (const { socket } of viewers) socket.destroy();
        await lab.close();
      }
    }),
};
