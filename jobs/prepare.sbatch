#!/bin/bash
# Make the shards for a later job, on one CPU node:  sbatch jobs/prepare.sbatch RANKS TASK GRAPH [train's options]
#SBATCH --job-name=hpc-gnn-prepare
#SBATCH --ntasks=1
#SBATCH --time=02:00:00
set -eu
exec hpc-gnn partition --ranks "$1" --task "$2" "${@:3}"
