#!/bin/sh
# fairwarp submit examples/sweep.sh
#SBATCH --job-name=sweep
#SBATCH --array=1-4%2
#SBATCH --cpus-per-task=1 --mem=200M --time=5
#SBATCH --output=sweep-%A_%a.out

echo "task $SLURM_ARRAY_TASK_ID of job $SLURM_ARRAY_JOB_ID"
