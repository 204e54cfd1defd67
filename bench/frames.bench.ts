// npm run bench -- frames [rate|cost]
import { packagePath } from "../src/host/install.js";
import { median, standardDeviation } from "../src/model/statistics.js";
import { Lab } from "../test/support/lab.js";
import { startXServer } from "../test/support/x-server.js";
import type { Benchmark, Figure } from "./support/benchmark.js";
import { chosen } from "./support/cpu-lab.js";

const RATE = 30;
const SECONDS = 10;
const VKCUBE = "vkcube --width 64 --height 64";
const CLIENT = packagePath("build-hooks/test-frames/frame-client");
const VULKAN_PAIRS = 40;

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

/** Whole runs differ by far more than the hook costs, so OpenGL is timed both ways by turns inside one process. */
async function costs(run: Run, record: Recorder): Promise<void> {
  const timed = async (api: string): Promise<[bare: number, hooked: number]> => {
    const { text } = await run(`${CLIENT} ${api} timed 60000`, { frames: true });
    return text.split("\n").map(Number) as [number, number];
  };
  const [bareCall, hookedCall] = await timed("egl");
  record({ name: "added to an EGL swap that does nothing", value: 1e9 * (hookedCall - bareCall), unit: "ns" });
  const [bare, hooked] = await timed("glx");
  record({ name: "an empty GLX frame", value: 1e6 * bare, unit: "µs" });
  record({ name: "added to it", value: 100 * (hooked / bare - 1), unit: "%", atMost: 2 });

  const ratios: number[] = [];
  for (let pair = 0; pair < VULKAN_PAIRS; pair++) {
    const seconds = new Map<boolean, number>();
    for (const frames of pair % 2 ? [true, false] : [false, true]) {
      seconds.set(frames, (await run(`${VKCUBE} --c 300`, { frames })).seconds);
    }
    ratios.push(100 * (seconds.get(true)! / seconds.get(false)! - 1));
  }
  const standardError = standardDeviation(ratios) / Math.sqrt(VULKAN_PAIRS);
  record({ name: "added to a whole run of vkcube", value: median(ratios), unit: "%" });
  record({ name: "the standard error of those runs", value: standardError, unit: "%" });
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
