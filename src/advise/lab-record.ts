import type { Timing } from "./options.js";

export interface LabRecord extends Timing {
  runCount: number;
  failureRisk: number;
  cpuSeconds: number;
  memoryBytes: number;
  gpus: number;
  deviation: number;
}
