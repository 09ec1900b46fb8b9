#!/bin/sh
# Usage: sbatch slurm.sbatch SCENES OUT
# To redo failed tasks: sbatch --array=3,7 slurm.sbatch SCENES OUT. The 16 below stays as it is.
#SBATCH --job-name=kmr
#SBATCH --array=1-16
#SBATCH --cpus-per-task=2
#SBATCH --mem=2G
exec kmr batch "$1" --recursive -o "$2" --shard "$SLURM_ARRAY_TASK_ID/16"
