import numpy as np
import pytest
from support import community_graph, dense, load_part, original_ids

from hpc_gnn.comm import channel
from hpc_gnn.comm.node_set import NodeSet
from hpc_gnn.comm.windows import SharedArray
from hpc_gnn.errors import SharedError, UserError

pytestmark = pytest.mark.core


@pytest.fixture(params=["whole messages", "tiny messages"])
def _message_limit(request, monkeypatch):
    if request.param == "tiny messages":
        monkeypatch.setattr(channel, "MESSAGE_BYTES", 40)


@pytest.mark.usefixtures("_message_limit")
def test_any_rows_can_be_read_and_remote_ones_are_counted(world):
    shared = SharedArray(world, (0 if world.rank == 1 else 20 + world.rank, 3), np.int32)
    whole = np.arange(3 * shared.bounds[-1], dtype=np.int32).reshape(-1, 3)
    low, high = shared.bounds[world.rank : world.rank + 2]
    shared.local[:] = whole[low:high]
    shared.publish()
    rows = np.concatenate([np.random.default_rng(world.rank).integers(len(whole), size=50), np.arange(len(whole))])
    with world.ledger.tally() as moved:
        assert np.array_equal(shared.take(rows, "features"), whole[rows])
    assert moved["features"] == 12 * np.count_nonzero((rows < low) | (rows >= high))
    assert np.array_equal(shared.take(np.array([5, 9, 1]), None, np.array([2, 0, 3])), whole[[5, 6, 1, 2, 3]])


@pytest.mark.usefixtures("_message_limit")
def test_sums_and_swaps(world):
    values = np.arange(50, dtype=np.float32) * (world.rank + 1)
    world.sum_(values, "gradients")
    assert np.array_equal(values, np.arange(50) * world.size * (world.size + 1) / 2)
    counts = 7 * np.arange(world.size)
    received, _ = world.swap(np.repeat(100 * world.rank + np.arange(world.size), counts), counts, "structure")
    assert np.array_equal(received, np.repeat(100 * np.arange(world.size) + world.rank, 7 * world.rank))


def test_a_node_set_finds_its_members(world):
    members = np.flatnonzero(np.random.default_rng(world.rank).random(500) < 0.6).astype(np.int32)
    expected = np.full(500, -1)
    expected[members] = np.arange(len(members))
    assert np.array_equal(NodeSet(world, members, 500).positions(np.arange(500, dtype=np.int32)), expected)


@pytest.mark.parametrize("sparse_features", [False, True])
def test_feature_rows_come_from_anywhere_and_only_remote_ones_count(world, folder, sparse_features):
    graph = community_graph(sparse_features=sparse_features)
    part = load_part(world, folder, graph, "everything", row_cache=0.1)
    ids, table = original_ids(part), dense(graph.features)
    nodes = np.random.default_rng(world.rank).permutation(300).astype(np.int32)
    with world.ledger.tally() as moved:
        assert np.array_equal(part.features.fetch(nodes).to_dense(), table[ids[nodes]])
    assert np.array_equal(part.features.owned().to_dense(), table[part.original])

    near = np.union1d(part.original, graph.edges[np.isin(graph.edges, part.original).any(axis=1)])
    degrees = np.bincount(graph.edges.ravel(), minlength=300)
    far = sorted(set(range(300)) - set(near), key=lambda node: (-degrees[node], node))
    fetched = far[int(0.1 * (300 - len(part))) :]
    size = 16 * len(fetched) + 8 * np.count_nonzero(table[fetched]) if sparse_features else table[fetched].nbytes
    assert moved["features"] == size


def test_one_ranks_bad_input_is_every_ranks_error(world):
    with pytest.raises(SharedError, match="the last rank's file"), world.together():
        if world.rank == world.size - 1:
            raise UserError("the last rank's file is bad")
