#!/bin/sh
# Submit from the project's folder, on a file system that the nodes share. Arguments go to `run`.
#SBATCH --job-name=testbay
#SBATCH --array=1-4
#SBATCH --cpus-per-task=4
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --output=.testbay/slurm-%A_%a.log

exec testbay run --shard auto --keep failed -j "${SLURM_CPUS_PER_TASK:-1}" "$@"
