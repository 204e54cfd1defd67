/** Makers' peak figures for one GPU, rounded: single-precision TFLOPS, and memory bandwidth in GB/s. */
const PEAKS: ReadonlyArray<readonly [model: string, tflops: number, bandwidth: number]> = [
  ["k80", 4.4, 240],
  ["m60", 4.8, 160],
  ["p4", 5.5, 192],
  ["p40", 12, 346],
  ["p100", 9.3, 732],
  ["v100", 15.7, 900],
  ["t4", 8.1, 320],
  ["t4g", 8.1, 320],
  ["a10", 31, 600],
  ["a10g", 31, 600],
  ["a40", 37, 696],
  ["a100", 19.5, 1555],
  ["l4", 30, 300],
  ["l40s", 92, 864],
  ["h100", 67, 3350],
  ["h200", 67, 4800],
];

/** Real programs are limited partly by arithmetic and partly by memory, so this is the geometric mean of the two. */
export function gpuPower(model: string | null): number | null {
  const words = (model ?? "").toLowerCase().split(/[^a-z0-9]+/);
  const peak = PEAKS.find(([name]) => words.includes(name));
  return peak ? Math.sqrt(peak[1] * peak[2]) : null;
}
