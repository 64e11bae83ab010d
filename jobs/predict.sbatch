#!/bin/bash
# Write a run's predictions:  sbatch jobs/predict.sbatch RUN --out FILE [options]
#SBATCH --job-name=hpc-gnn-predict
#SBATCH --ntasks=8
#SBATCH --time=01:00:00
set -eu
export SRUN_CPUS_PER_TASK=${SLURM_CPUS_PER_TASK:-1} SLURM_KILL_BAD_EXIT=1
exec ${LAUNCHER:-mpirun} -n "$SLURM_NTASKS" hpc-gnn predict "$@"
