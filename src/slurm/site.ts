// What a lab is called where Slurm has a name and Fairwarp has none.

export const CLUSTER_NAME: string = "fairwarp";
export const DEFAULT_PARTITION: string = "main";
export const DEFAULT_QOS: string = "normal";
/** The release whose output the commands follow. Clients choose their options by it. */
export const SLURM_VERSION: string = "22.05.8";
/** Slurm's KillWait: the time from TERM to KILL. */
export const KILL_WAIT_SECONDS: number = 30;
/** Slurm's MinJobAge: how long `squeue` and `scontrol` still list a job that has ended. */
export const MIN_JOB_AGE_SECONDS: number = 300;

/** An account is the project of the same name, if there is one. As in Slurm, the letter case does not matter. */
export function namesProject(account: string, project: string): boolean {
  return account.toLowerCase() === project.toLowerCase();
}

export const COMMAND_NAMES = [
  "sbatch",
  "srun",
  "salloc",
  "squeue",
  "sacct",
  "scancel",
  "sinfo",
  "scontrol",
  "sacctmgr",
  "sshare",
  "sstat",
] as const;
export type SlurmCommandName = (typeof COMMAND_NAMES)[number];
