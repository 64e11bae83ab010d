import numpy as np
import pytest
from support import CPU, community_graph, edge_items, load_part, original_ids

from hpc_gnn.sampling.draw import HostDraw
from hpc_gnn.sampling.edges import LocalEdges
from hpc_gnn.sampling.hops import Hops
from hpc_gnn.sampling.sampler import Sampler

VIEWS = ["nothing", "one hop", "sparsified", "everything"]


def hops(part):
    return Hops(HostDraw(part, CPU), None)


def sampler(part, fanouts):
    return Sampler(hops(part), [hops(part)] * len(fanouts), fanouts, 7, 0, part.features.fetch)


def directed(graph):
    return {pair for u, v in graph.edges.tolist() for pair in ((u, v), (v, u))}


def block_edges(block):
    """(destination, source) by original id."""
    lists = block.adjacency
    targets = block.ids[: lists.destinations].repeat_interleave(lists.counts)
    return list(zip(targets.tolist(), block.ids[lists.indices].tolist()))


@pytest.mark.parametrize("view", VIEWS)
def test_a_rank_sees_what_its_method_allows(world, folder, view):
    graph = community_graph()
    part = load_part(world, folder, graph, view)
    own, edges = set(part.original.tolist()), directed(graph)
    touching = {(u, v) for u, v in edges if u in own or v in own}
    nodes = np.arange(300, dtype=np.int32)
    if view in ("nothing", "one hop"):
        reach = own if view == "nothing" else own | {u for u, _ in touching}
        nodes = nodes[np.isin(original_ids(part), list(reach))]
    seen = block_edges(hops(part).hop(nodes)[0])
    assert len(seen) == len(set(seen))
    if view == "sparsified":
        assert touching <= set(seen) <= edges
        assert world.size == 1 or 0.2 < len(set(seen) - touching) / len(edges - touching) < 0.6
    else:
        inner = {(u, v) for u, v in edges if u in own and v in own}
        assert set(seen) == {"nothing": inner, "one hop": touching, "everything": edges}[view]


@pytest.mark.parametrize("view", VIEWS)
def test_the_batchs_edges_are_in_no_block_and_no_degree(world, folder, view):
    graph = community_graph()
    part = load_part(world, folder, graph, view)
    negatives = "local" if view in ("nothing", "one hop") else "global"
    batch, triples = edge_items(part, 100 * world.size, 0, "splpg" if negatives == "global" else "splpg-minus")
    pairs = original_ids(part)[triples[:2]].T.tolist()
    left = directed(graph) - {pair for u, v in pairs for pair in ((u, v), (v, u))}
    degrees = np.bincount([u for u, _ in left], minlength=300)
    sample = sampler(part, (3, -1)).samples(triples, 0, batch.hidden)[0]
    assert pairs and (negatives == "global" or part.owns(triples[2]).all())
    for block in sample.blocks:
        assert set(block_edges(block)) <= left
        assert np.array_equal(block.degrees, degrees[block.ids])
    if view == "everything":
        seeds = sample.blocks[-1]
        assert np.array_equal(seeds.adjacency.counts, seeds.destination_rows(seeds.degrees).clamp(max=3))


def test_an_epoch_visits_each_edge_once_in_each_direction(world, folder):
    graph = community_graph()
    part = load_part(world, folder, graph, "everything")
    edges, ids, orders = LocalEdges(part, 70 * world.size, 0), original_ids(part), []
    for epoch in range(2):
        batches = [
            edge_items(part, 70 * world.size, epoch * edges.epochs.steps + turn) for turn in range(edges.epochs.steps)
        ]
        triples = np.concatenate(world.gather_all(np.concatenate([ids[triples].T for _, triples in batches])))
        assert sorted(map(tuple, triples[:, :2].tolist())) == sorted(directed(graph))
        assert sum(batch.total for batch, _ in batches) == 2400 and len(set(triples[:, 2])) > 290
        orders.append(triples[:, 0])
    assert not np.array_equal(*orders)


def test_samples_do_not_depend_on_the_number_of_ranks(world, alone, folder, tmp_path):
    graph, found = community_graph(), []
    for part in load_part(world, folder, graph, "everything"), load_part(alone, tmp_path, graph):
        sample = sampler(part, (2, 3)).samples(part.renumber(np.arange(20))[None], 5)[0]
        found.append([block_edges(block) for block in sample.blocks])
    assert found[0] == found[1]
