import { type JobRequest, jobPath } from "../../src/model/job.js";
import { Lab, until } from "../support/lab.js";
import { type DoubleOptions, GpuDouble, gpuJob, type JobOptions, ledgerTotal } from "./double.js";

/** A real daemon on a machine whose GPUs are the double's. */
export class GpuLab {
  private constructor(
    readonly lab: Lab,
    readonly double: GpuDouble,
  ) {}

  static async start(options: DoubleOptions = {}, flags: string[] = []): Promise<GpuLab> {
    const double = await GpuDouble.start(options);
    const env = { ...double.environment, CUDA_VISIBLE_DEVICES: undefined, FAIRWARP_CUPTI: undefined };
    return new GpuLab(await new Lab().serve(flags, { env }), double);
  }

  /** `settings.environment` adds to the double's. */
  submit(job: JobOptions, settings: Partial<JobRequest> = {}): Promise<string> {
    const environment = { ...this.double.environment, ...settings.environment };
    return this.lab.submit("", { gpus: 1, ...settings, command: gpuJob(job), environment });
  }

  /** Returns once the job has a context. */
  async run(job: JobOptions, settings?: Partial<JobRequest>): Promise<string> {
    const id = await this.submit(job, settings);
    await until(async () => ledgerTotal(await this.double.ledger(), "memoryBytes", id));
    return id;
  }

  async setWeight(id: string, weight: number): Promise<void> {
    await this.lab.api.call("PATCH", jobPath(id), { weight });
  }

  async close(): Promise<void> {
    await this.lab.close();
    await this.double.stop();
  }
}
