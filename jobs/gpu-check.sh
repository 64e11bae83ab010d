#!/bin/bash
# On a machine with a GPU: test the GPU path on one rank and on two, then time it beside PyG. Under 8 minutes, with
# no network and no data set. It needs the project's libraries, pytest, hypothesis, torch_geometric and an mpirun.
# Results go to the folder given, runs/gpu-check by default.
set -uo pipefail
cd "$(dirname "$0")/.."
out=${1:-runs/gpu-check}
python=${PYTHON:-python3}
export PYTHONPATH=$PWD${PYTHONPATH:+:$PYTHONPATH}

"$python" -c 'import sys, torch; sys.exit(0 if torch.cuda.is_available() else "error: torch sees no GPU.")' || exit 1
"$python" -c 'import duckdb, h5py, hypothesis, numba, pymetis, pytest, hpc_gnn.pyg, triton, mpi4py.MPI' || exit 1
mkdir -p "$out"
status=0
# Side by side, since most of their time goes into compiling kernels.
tests=()
for part in "kernels -k fp32" "kernels -k 16" training launchers; do
  read -r name filter <<<"$part"
  # shellcheck disable=SC2086
  timeout -k 5 250 "$python" -m pytest "tests/gpu/test_$name.py" $filter -q --tb=short -p no:cacheprovider \
    >"$out/tests-${part// /}.log" 2>&1 &
  tests+=($!)
done
for job in "${tests[@]}"; do wait "$job" || status=1; done
tail -n 20 "$out"/tests-*.log
left=$((465 - SECONDS))
timeout -k 5 $left "$python" jobs/bench/gpu.py --compile-seconds $((left - 90)) --out "$out/bench.jsonl" || status=1
exit $status
