#!/bin/bash
# Train with a rank per GPU:  sbatch jobs/train-gpu.sbatch TASK GRAPH --out RUN [options]
# Near the time limit the job saves and requeues itself. The signal reaches the ranks only because of `exec`.
#SBATCH --job-name=hpc-gnn-train
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append
set -eu
export SRUN_CPUS_PER_TASK=${SLURM_CPUS_PER_TASK:-1} SLURM_KILL_BAD_EXIT=1
exec ${LAUNCHER:-mpirun} -n "${SLURM_NTASKS:-$((SLURM_NNODES * SLURM_NTASKS_PER_NODE))}" hpc-gnn train --device cuda "$@"
