#!/bin/bash
# Prepare on a CPU node and then train on GPUs, so that no GPU waits for METIS:
#   jobs/chain.sh NODES GPUS_PER_NODE RUN TASK GRAPH [options]
# PREPARE and TRAIN hold further sbatch options for the two jobs, such as their partitions. It prints the jobs' ids.
set -eu
jobs=$(dirname "$0")
export HPC_GNN_CACHE=${HPC_GNN_CACHE:-$(dirname "$3")/hpc-gnn-cache}
options=()
for word in "${@:4}"; do [[ $word == --overwrite || $word == --quiet ]] || options+=("$word"); done
first=$(sbatch --parsable ${PREPARE:-} "$jobs/prepare.sbatch" $(($1 * $2)) "${options[@]}")
echo "${first%%;*}"
sbatch --parsable --dependency="afterok:${first%%;*}" --kill-on-invalid-dep=yes --nodes="$1" --ntasks-per-node="$2" \
  --gpus-per-node="$2" ${TRAIN:-} "$jobs/train-gpu.sbatch" "${@:4}" --out "$3"
