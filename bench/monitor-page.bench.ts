// npm run bench -- monitor-page [HOURS]
import { once } from "node:events";
import { createInterface } from "node:readline";
import type { Page } from "playwright-core";
import { MIB } from "../src/model/units.js";
import { launchChromium } from "../test/support/browser.js";
import { Lab } from "../test/support/lab.js";
import type { Benchmark } from "./support/benchmark.js";

const DEFAULT_HOURS = 4;

// Runs in the page. It takes the stream over and replays its first snapshot as updates, a second of the daemon's time
// each and twenty to a redraw. Every job is replaced by a new one each minute, which makes the page rebuild its charts.
const REPLAYER = `
  window.WebSocket = class extends WebSocket {
    set onmessage(receive) {
      if (!receive) return;
      this.addEventListener("message", ({ data }) => {
        receive({ data });
        const { jobs, sample } = JSON.parse(data);
        const renamed = (list, minute) => list.map((job) => ({ ...job, id: minute ? job.id + "." + minute : job.id }));
        let second = 0;
        window.replay = async (seconds) => {
          for (const end = second + seconds; second < end; ) {
            const minute = Math.floor(++second / 60);
            const at = new Date(Date.parse(sample.at) + 1000 * second).toISOString();
            const update = { type: "update", sample: { ...sample, at, jobs: renamed(sample.jobs, minute) } };
            if (second % 60 === 0) {
              update.jobs = renamed(jobs, minute);
              update.removedJobs = renamed(jobs, minute - 1).map(({ id }) => id);
              update.events = [{ at, kind: "preemption", jobId: null, text: "Replayed." }];
            }
            receive({ data: JSON.stringify(update) });
            if (second % 20 === 0) await new Promise(requestAnimationFrame);
          }
        };
      }, { once: true });
    }
  };`;

async function footprintOf(page: Page): Promise<Record<string, number>> {
  const session = await page.context().newCDPSession(page);
  await session.send("Performance.enable");
  await session.send("HeapProfiler.collectGarbage");
  const { metrics } = await session.send("Performance.getMetrics");
  await session.detach();
  return Object.fromEntries(metrics.map(({ name, value }) => [name, value]));
}

export const benchmark: Benchmark = {
  about: "the page's memory in Chromium, over hours of updates replayed at speed",
  async run(record, [hoursText]): Promise<void> {
    const hours = Number(hoursText ?? DEFAULT_HOURS);
    const lab = new Lab();
    const demo = lab.spawn(["demo", "--simulated"]);
    const browser = await launchChromium();
    try {
      let url = "";
      for await (const line of createInterface(demo.stdout!)) {
        url = /http\S+/.exec(line)?.[0] ?? "";
        if (url) break;
      }
      // A snapshot must hold running jobs to be worth replaying.
      const page = await browser.newPage({ viewport: { width: 1280, height: 600 } });
      await page.goto(`${url}/#/?by=job`);
      await page.getByText("Competes for").first().waitFor();
      await page.addInitScript(REPLAYER);
      await page.reload();
      await page.getByText("Competes for").first().waitFor();

      await page.evaluate("replay(3600)");
      const early = await footprintOf(page);
      await page.evaluate(`replay(${3600 * (hours - 1)})`);
      const late = await footprintOf(page);
      const drawn = Number(await page.locator(".plot").first().getAttribute("data-samples"));
      record({ name: "samples on a chart at the end", value: drawn, unit: "", atLeast: 300 });
      record({ name: "heap after 1 hour", value: early.JSHeapUsedSize! / MIB, unit: "MiB" });
      record({ name: `heap after ${hours} hours`, value: late.JSHeapUsedSize! / MIB, unit: "MiB" });
      for (const [name, key] of Object.entries({
        heap: "JSHeapUsedSize",
        nodes: "Nodes",
        listeners: "JSEventListeners",
      })) {
        record({
          name: `${name}, at the end over the first hour's`,
          value: late[key]! / early[key]!,
          unit: "×",
          atMost: 1.1,
        });
      }
    } finally {
      await browser.close();
      demo.kill();
      await once(demo, "exit");
      await lab.close();
    }
  },
};
