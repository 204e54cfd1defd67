// npm run bench -- frames [rate|cost]
import { packagePath } from "../src/host/install.js";
import { median } from "../src/model/statistics.js";
import { Lab } from "../test/support/lab.js";
import { startXServer } from "../test/support/x-server.js";
import type { Benchmark, Figure } from "./support/benchmark.js";
import { chosen } from "./support/cpu-lab.js";

const RATE = 30;
const SECONDS = 10;
const VKCUBE = "vkcube --width 64 --height 64";
const COST_ROUNDS = 5;

type Recorder = (figure: Figure) => void;
type Run = (
  line: string,
  settings?: { frames?: boolean; maxRate?: number },
) => Promise<{ text: string; seconds: number }>;

/** glxgears and glmark2 count their own frames. vkcube is timed over two lengths, which takes out its start. */
async function rates(run: Run, record: Recorder): Promise<void> {
  const paced = { frames: true, maxRate: RATE };
  const [gears, mark, short, long] = await Promise.all([
    run("timeout 13 glxgears -geometry 64x64", paced),
    run(`glmark2-es2 -s 64x64 -b clear:duration=1 -b build:duration=${SECONDS}`, paced),
    run(`${VKCUBE} --c ${RATE}`, paced),
    run(`${VKCUBE} --c ${RATE * (1 + SECONDS)}`, paced),
  ]);
  const last = (text: string, pattern: RegExp): number => Number([...text.matchAll(pattern)].at(-1)?.[1]);
  const measured = {
    glxgears: last(gears.text, /= ([\d.]+) FPS/g),
    "glmark2-es2": 1000 / last(mark.text, /FrameTime: ([\d.]+) ms/g),
    vkcube: (RATE * SECONDS) / (long.seconds - short.seconds),
  };
  for (const [name, value] of Object.entries(measured)) {
    record({
      name: `${name} at --max-rate ${RATE}`,
      value,
      unit: "frames/s",
      atLeast: 0.95 * RATE,
      atMost: 1.05 * RATE,
    });
  }
}

/** Whole runs differ by more than the hook costs, so its time around a call that does nothing is measured too. */
async function costs(run: Run, record: Recorder): Promise<void> {
  const perFrame = async (line: string, frames: number): Promise<[bare: number, hooked: number]> => {
    const times: [number[], number[]] = [[], []];
    for (let round = 0; round < 2 * COST_ROUNDS; round++) {
      const hooked = round % 4 === 1 || round % 4 === 2;
      times[Number(hooked)]!.push((await run(`${line} ${frames}`, { frames: hooked })).seconds / frames);
    }
    return [median(times[0]), median(times[1])];
  };
  const client = packagePath("build-hooks/test-frames/frame-client");
  const [bareSwap, hookedSwap] = await perFrame(`${client} egl linked`, 1_000_000);
  record({ name: "an empty EGL swap, added by the hook", value: 1e9 * (hookedSwap - bareSwap), unit: "ns" });
  for (const [name, line, frames] of [
    ["GLX at 16 × 16", `${client} glx linked`, 10_000],
    ["vkcube at 64 × 64", `${VKCUBE} --c`, 1000],
  ] as const) {
    const [bare, hooked] = await perFrame(line, frames);
    record({ name: `${name}, a frame`, value: 1e6 * bare, unit: "µs" });
    record({ name: `${name}, cost of the unpaced hook`, value: 100 * (hooked / bare - 1), unit: "%", atMost: 2 });
  }
}

export const benchmark: Benchmark = {
  about: "unmodified graphics programs under Xvfb and Mesa: the rate that they hold, and what the hook costs",
  async run(record, words): Promise<void> {
    const [server, lab] = await Promise.all([startXServer(), new Lab().serve(["--policy", "none"])]);
    const environment = { PATH: process.env.PATH!, ...server.environment };
    let runs = 0;
    const run: Run = async (line, settings) => {
      const file = `output-${++runs}`;
      const job = await lab.ended(await lab.submit(`${line} >${file}`, { ...settings, gpus: 0, environment }));
      if (job.exitCode !== 0 && !line.startsWith("timeout")) throw new Error(`${line} exited with ${job.exitCode}`);
      return { text: lab.read(file), seconds: job.runSeconds };
    };
    try {
      for (const part of chosen(words, "rate", "cost")) await (part === "rate" ? rates : costs)(run, record);
    } finally {
      await Promise.all([lab.close(), server.stop()]);
    }
  },
};
