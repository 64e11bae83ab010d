#!/bin/bash
# Strong and weak scaling on 1, 2, 4... of the job's ranks:  sbatch jobs/scaling.sbatch [options of scaling.py]
#SBATCH --job-name=hpc-gnn-scaling
#SBATCH --ntasks=8
#SBATCH --time=02:00:00
set -eu
export SRUN_CPUS_PER_TASK=${SLURM_CPUS_PER_TASK:-1} SLURM_KILL_BAD_EXIT=1
# Slurm runs a copy of this file, so it is asked where the original lies.
script=$(scontrol show job "$SLURM_JOB_ID" | sed -n 's/^ *Command=\(.*scaling\)\.sbatch.*/\1.py/p')
exec python "$script" --ranks "$SLURM_NTASKS" --threads "$SRUN_CPUS_PER_TASK" "$@"
