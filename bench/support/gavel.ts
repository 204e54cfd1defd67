import { type InstanceType, jobKeyOf, type RecordedRun } from "../../src/advise/runs.js";
import { readTable } from "../../src/input/table.js";

const STEPS = 100_000;
/** Assumed, since the data has no prices. */
const USD_PER_GPU_HOUR = new Map([
  ["k80", 0.45],
  ["p100", 1.46],
  ["v100", 2.48],
]);

function typeOf(gpuModel: string, gpuCount: number): InstanceType {
  const usdPerHour = gpuCount * USD_PER_GPU_HOUR.get(gpuModel)!;
  const [vcpus, memoryGib] = [8 * gpuCount, 60 * gpuCount];
  return {
    name: `${gpuModel}.${gpuCount}`,
    provider: null,
    vcpus,
    memoryGib,
    usdPerHour,
    clockMhz: null,
    gpuCount,
    gpuModel,
    gpuTflops: null,
  };
}

/** Consolidated GPUs are one instance, and unconsolidated ones an instance each. A run is a fixed number of steps. */
export function readGavel(path: string): RecordedRun[] {
  const { rows } = readTable(path, { required: ["gpu", "placement", "job_type", "num_gpus", "steps_per_s"] });
  const types = new Map<string, InstanceType>();
  const jobs = new Map<string, RecordedRun["job"]>();
  return rows.flatMap((row) => {
    const [name, gpus, speed] = [row.text("job_type").toLowerCase(), row.number("num_gpus"), row.number("steps_per_s")];
    const isSpread = row.text("placement") === "unconsolidated";
    if (isSpread && gpus === 1) return [];
    const made = typeOf(row.text("gpu"), isSpread ? 1 : gpus);
    if (!types.has(made.name)) types.set(made.name, made);
    if (!jobs.has(name)) {
      const [, model, batch = ""] = /^(.*?)(?: \(batch size (\d+)\))?$/.exec(name)!;
      jobs.set(name, new Map(Object.entries({ model: model!, batch })));
    }
    const job = jobs.get(name)!;
    const seconds = speed > 0 ? STEPS / speed : 0;
    return {
      job,
      jobKey: jobKeyOf(job),
      type: types.get(made.name)!,
      count: isSpread ? gpus : 1,
      seconds,
      completed: speed > 0,
    };
  });
}
