#!/bin/bash
# One run for each line of options in SWEEP, into FOLDER/1, FOLDER/2 and so on:
#   sbatch --array=1-LINES jobs/sweep.sbatch SWEEP FOLDER TASK GRAPH [options for all]
#SBATCH --job-name=hpc-gnn-sweep
#SBATCH --ntasks=8
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append
set -eu
line=${SLURM_ARRAY_TASK_ID:?submit this with --array=1-LINES}
read -ra own < <(grep '[^[:space:]]' "$1" | tr -d '\r' | sed -n "${line}p") || { echo "error: $1 has no line $line." >&2; exit 1; }
export SRUN_CPUS_PER_TASK=${SLURM_CPUS_PER_TASK:-1} SLURM_KILL_BAD_EXIT=1
exec ${LAUNCHER:-mpirun} -n "$SLURM_NTASKS" hpc-gnn train "${@:3}" "${own[@]}" --out "$2/$line"
