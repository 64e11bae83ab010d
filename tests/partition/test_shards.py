import dataclasses
import itertools
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pytest
from support import community_graph, random_graph

import hpc_gnn
from hpc_gnn import UserError
from hpc_gnn.files import atomic
from hpc_gnn.graph import features
from hpc_gnn.graph.graph import Graph
from hpc_gnn.graph.split import TRAIN, Split
from hpc_gnn.graph.store import write_graph
from hpc_gnn.partition.shards import Cut, read_summary, write_shards


def contents(path):
    found = {}
    with h5py.File(path) as file:
        file.visititems(lambda name, item: found.update({name: item[()]}) if isinstance(item, h5py.Dataset) else None)
    return found


def test_parts_are_balanced_with_a_small_cut(tmp_path):
    write_shards(community_graph(4000, 20_000), Cut(8, "sparsified", 0.15), tmp_path / "s.h5")
    summary = read_summary(tmp_path / "s.h5")
    loads = [part["list_entries"] + 10 * part["nodes"] for part in summary["parts"]]
    assert max(loads) / np.mean(loads) == pytest.approx(summary["balance"]) and summary["balance"] < 1.05
    assert summary["cut_edges"] < 0.3 * 20_000 and 0.2 < summary["kept_share"] < 0.3


@pytest.mark.parametrize("ranks", [1, 2, 7, 40])
def test_untidy_and_disconnected_graphs_are_cut(tmp_path, ranks):
    rings = [(base + i, base + (i + 1) % 10) for base in (0, 10, 20) for i in range(10)]
    rows = [*rings, *rings[:9], *((v, u) for u, v in rings[5:]), (3, 3), (35, 35)]
    (tmp_path / "e.csv").write_text("".join(f"{u},{v}\n" for u, v in rows))
    np.save(tmp_path / "x.npy", np.ones((40, 2)))
    summary = hpc_gnn.prepare(tmp_path / "e.csv", ranks, features=tmp_path / "x.npy")
    assert sum(part["nodes"] for part in summary["parts"]) == 40
    assert sum(part["list_entries"] for part in summary["parts"]) == 2 * 24


def test_more_parts_than_nodes_is_a_clear_error(tmp_path):
    with pytest.raises(UserError, match="60 nodes, too few for 61 ranks"):
        write_shards(random_graph(), Cut(61, "owners"), tmp_path / "s.h5")


def test_shards_are_reused_exactly_while_nothing_changes(tmp_path):
    graph, path = random_graph(), tmp_path / "g.h5"

    def shards(graph=graph, ranks=2, **options):
        write_graph(graph, path)
        return Path(hpc_gnn.prepare(path, ranks, **options)["path"])

    first = shards()
    stamp = first.stat().st_mtime_ns
    assert shards(seed=5, lr=0.1) == first and first.stat().st_mtime_ns == stamp
    others = [
        shards(ranks=3), shards(alpha=0.2), shards(method="splpg-plus"), shards(split_seed=1), shards(test_share=0.2),
        shards(dataclasses.replace(graph, edges=graph.edges[1:])),
        shards(dataclasses.replace(graph, features=graph.features + 1)),
    ]  # fmt: skip
    assert len({first, *others}) == 8
    whole = first.read_bytes()
    first.write_bytes(whole[:1000])
    assert shards() == first and first.stat().st_size == len(whole)


def test_writers_of_one_file_neither_collide_nor_leave_half_of_it(tmp_path):
    graph, path = community_graph(), tmp_path / "out" / "s.h5"
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: write_shards(graph, Cut(1, "owners"), path), range(4)))
    with pytest.raises(ZeroDivisionError), atomic(path) as scratch:
        scratch.write_text(str(1 / 0))
    assert read_summary(path)["edges"] == 1200 and list(path.parent.iterdir()) == [path]


def test_no_shard_depends_on_a_held_out_edge(tmp_path, monkeypatch):
    """Swap the held-out edges for others: the shards, and so the training negatives, stay the same."""
    graph = random_graph()
    train, found = graph.edges[::2], []
    unused = sorted(set(itertools.combinations(range(60), 2)) - set(map(tuple, graph.edges.tolist())))
    for turn, held_out in enumerate([graph.edges[1::2], np.array(unused[:50], np.int32)]):
        edges = np.concatenate([train, held_out])
        order = np.lexsort(edges.T[::-1])
        roles = np.where(order < len(train), TRAIN, 1 + order % 2).astype(np.int8)
        monkeypatch.setattr("hpc_gnn.tasks.link.split_edges", lambda *_, roles=roles, **__: Split(roles, {}))
        write_graph(Graph(60, edges[order], graph.features), tmp_path / f"{turn}.h5")
        found.append(contents(hpc_gnn.prepare(tmp_path / f"{turn}.h5", 3)["path"]))
    np.testing.assert_equal(*found)


def test_preparing_holds_only_a_chunk_of_dense_features(tmp_path, monkeypatch):
    monkeypatch.setattr(features, "CHUNK_BYTES", 1 << 20)
    write_graph(random_graph(2000, 4000, width=5000), tmp_path / "g.h5")
    hpc_gnn.prepare(tmp_path / "g.h5", 2)  # so that imports are not measured
    tracemalloc.start()
    hpc_gnn.prepare(tmp_path / "g.h5", 4, cache_dir=tmp_path / "other")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2000 * 5000 * 4 / 5
