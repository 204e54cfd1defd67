import { SPAN_VARIABLES } from "../variables.js";
import { serveAsAgent } from "./agent.js";
import { runLink } from "./link.js";
import { runShare, type StepOrder } from "./share.js";

/** Runs as one of the processes by which a step reaches the job's other machines. Returns the exit status. */
export async function runInRole(role: string): Promise<number> {
  delete process.env[SPAN_VARIABLES.role];
  if (role === "agent") return serveAsAgent();
  const order: StepOrder = JSON.parse(process.env[SPAN_VARIABLES.order]!);
  if (role === "link") return runLink(order);
  delete process.env[SPAN_VARIABLES.order];
  process.title = "srun";
  return (await runShare(order)).exitCode;
}
