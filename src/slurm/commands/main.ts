import { FairwarpError, NoDaemonError } from "../../model/errors.js";
import type { Backend } from "../backend.js";
import { SlurmError } from "../failure.js";
import { HelpWanted } from "../getopt.js";
import { printDiagnostic, printLines } from "../output.js";
import { SLURM_VERSION, type SlurmCommandName } from "../site.js";

const COMMANDS: Record<SlurmCommandName, () => Promise<{ main(backend: Backend, words: string[]): Promise<number> }>> =
  {
    sbatch: () => import("./sbatch.js"),
    srun: () => import("./srun.js"),
    salloc: () => import("./salloc.js"),
    squeue: () => import("./squeue.js"),
    sacct: () => import("./sacct.js"),
    scancel: () => import("./scancel.js"),
    sinfo: () => import("./sinfo.js"),
    scontrol: () => import("./scontrol.js"),
    sacctmgr: () => import("./sacctmgr.js"),
    sshare: () => import("./sshare.js"),
    sstat: () => import("./sstat.js"),
  };

function helpFor(name: SlurmCommandName, { topic, table }: HelpWanted): string[] {
  if (topic === "version") return [`slurm ${SLURM_VERSION}`];
  const options = Object.entries(table).map(([long, { short, value }]) => {
    const placeholder = value === "required" ? "=VALUE" : value === "optional" ? "[=VALUE]" : "";
    return `  ${short ? `-${short},` : "   "} --${long}${placeholder}`;
  });
  return [
    `Usage: ${name} [OPTIONS...]`,
    `This is Fairwarp's stand-in for Slurm's ${name}. Its docs/using/slurm.md lists where the two differ.`,
    ...options,
  ];
}

/** Returns the command's exit status. */
export async function runSlurmCommand(backend: Backend, name: SlurmCommandName, words: string[]): Promise<number> {
  try {
    return await (await COMMANDS[name]()).main(backend, words);
  } catch (error) {
    if (error instanceof HelpWanted) {
      printLines(helpFor(name, error));
      return 0;
    }
    if (!(error instanceof FairwarpError)) throw error;
    const { message, explanation, exitCode } = inSlurmsWords(name, error);
    printDiagnostic(explanation === null ? message : `${message}\nfairwarp: ${explanation}`);
    return exitCode;
  }
}

function inSlurmsWords(name: SlurmCommandName, error: FairwarpError): SlurmError {
  if (error instanceof SlurmError) return error;
  if (!(error instanceof NoDaemonError)) return new SlurmError(`${name}: error: ${error.message}`);
  return new SlurmError(`${name}: error: Unable to contact slurm controller (connect failure)`, error.message);
}
