#!/bin/bash
# SpLPG on ogbl-collab, by the paper's recipe and by the default:  sbatch jobs/ogbl-collab.sbatch [options]
# NOT RUN on that data set. Fetch it first where there is internet access, with `hpc-gnn info ogbl-collab`.
#SBATCH --job-name=hpc-gnn-collab
#SBATCH --array=0-1
#SBATCH --ntasks=8
#SBATCH --time=08:00:00
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append
set -eu
recipes=(paper default)
recipe=${recipes[$SLURM_ARRAY_TASK_ID]}
export SRUN_CPUS_PER_TASK=${SLURM_CPUS_PER_TASK:-1} SLURM_KILL_BAD_EXIT=1
exec ${LAUNCHER:-mpirun} -n "$SLURM_NTASKS" hpc-gnn train link ogbl-collab --recipe "$recipe" --metric hits@50 \
  --batch-size 1024 --out "runs/ogbl-collab-$recipe" "$@"
