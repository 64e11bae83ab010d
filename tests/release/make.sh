#!/bin/bash
# Writes version-1.tar.xz. It needs the `hpc-gnn` of commit 1e67424 on the path, and is kept to show what is in there.
# Each run has two epochs on two ranks. Beside it are its predictions, and its log after resuming for two more.
set -euo pipefail
archive=$(realpath "$(dirname "$0")")/version-1.tar.xz
cd "$(mktemp -d)"
export HPC_GNN_CACHE=/tmp/hpc-gnn-cache

python - <<'PY'
from pathlib import Path

import numpy as np

rng = np.random.default_rng(0)


def write(name, header, rows):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(header + "".join(",".join(map(str, row)) + "\n" for row in rows))


ring = [(i, (i + step) % 60) for i in range(60) for step in (1, 2, 4)]
write("ratings.csv", "user_id,item_id,weight,label\n", [(a, b, 1 + a % 3, a % 2) for a, b in ring])
write("follows.csv", "day,who,whom\n", [(9, f"n{a}", f"n{b}") for a, b in ring + [(b, a) for a, b in ring[::3]]])
answers, roles = ["yes", "no", "NA", "Yes"], ["train", "train", "valid", "test"]
write("people.csv", "id,age,answer,split\n", [(f"n{i}", 20 + i % 17, answers[i // 15], roles[i % 4]) for i in range(60)])
sizes = rng.integers(3, 8, 40)
ends = sizes.cumsum()
write("toys/T_graph_indicator.txt", "", [[graph + 1] for graph in np.arange(40).repeat(sizes)])
write("toys/T_A.txt", "", [(node, node + 1) for node in range(1, ends[-1]) if node not in ends])
write("toys/T_node_labels.txt", "", rng.integers(3, size=(ends[-1], 1)))
write("toys/T_graph_labels.txt", "", [[1 if size > 4 else -1] for size in sizes])
PY

small="--hidden 8 --layers 2 --precision fp32 --device cpu --quiet"
follows="follows.csv --source-column who --target-column whom --node-table people.csv"
cat > commands.txt <<END
ratings link ratings.csv --embedding-width 4 --shared-negatives 8 $small
follows link $follows --directed --shared-negatives 8 $small
people node $follows --label answer --ghosts stale --refresh-every 3 $small
toys graph toys --compress top-k $small
END
while read -r name arguments; do
  mpirun -n 2 hpc-gnn train $arguments --out "$name-run" --epochs 2 < /dev/null
  hpc-gnn predict "$name-run" --out "$name-answers.csv" $([[ $arguments == link* ]] && echo --top-k 3)
  hpc-gnn predict "$name-run" --out "$name-embeddings.npy" --embeddings
  cp -r "$name-run" longer
  mpirun -n 2 hpc-gnn train $arguments --out longer --epochs 4 < /dev/null
  mv longer/metrics.jsonl "$name-resumed.jsonl"
  rm -r longer
done < commands.txt
tar --create --xz --owner=0 --group=0 --numeric-owner --hard-dereference --file "$archive" -- *
