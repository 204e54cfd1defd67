// A job that srun or salloc makes and stays with.
import { type Job, type JobRequest, jobPath } from "../../model/job.js";
import type { Backend } from "../backend.js";
import { printDiagnostic } from "../output.js";
import type { Asked } from "./options.js";
import { refusal, refusalOf } from "./submit.js";

/** Gives the job's exit status. As in Slurm, the job ends with its command, unless the user detaches on purpose. */
export async function attendJob(
  backend: Backend,
  command: "srun" | "salloc",
  request: JobRequest,
  asked: Asked,
): Promise<number> {
  let id: string | undefined;
  let number: number | undefined;
  let gaveUp = false;
  const tell = (news: string): void => {
    if (command === "salloc" && !asked.quiet) printDiagnostic(`salloc: ${news}`);
  };
  const cancel = (): Promise<unknown> => backend.call("POST", jobPath(id!, "cancel"));
  const giveUpIfQueued = async (): Promise<void> => {
    gaveUp = (await backend.get<Job>(jobPath(id!))).runs.length === 0;
    if (gaveUp) await cancel();
  };
  const onSubmitted = (job: Job): void => {
    ({ id, number } = job);
    const { immediateSeconds } = asked;
    if (immediateSeconds !== undefined)
      setTimeout(() => giveUpIfQueued().catch(() => {}), immediateSeconds * 1000).unref();
    tell(`${job.state === "queued" && job.cause !== "client" ? "Pending" : "Granted"} job allocation ${number}`);
  };

  const { hasEnded, status } = await backend
    .attend(request, asked.pty ?? false, onSubmitted)
    .catch(async (error: unknown) => {
      throw id === undefined ? await refusalOf(backend, command, asked, error) : error;
    });
  if (gaveUp) throw refusal(command, asked, "Requested nodes are busy", "The job did not start in time.");
  if (!hasEnded && status === 0) return 0;
  if (!hasEnded) await cancel();
  tell(`Relinquishing job allocation ${number}`);
  return status;
}
