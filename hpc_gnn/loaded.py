"""A trained model, held in one process to answer questions at once."""

import weakref
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from hpc_gnn.comm.runtime import MPI
from hpc_gnn.comm.world import World
from hpc_gnn.errors import UserError
from hpc_gnn.inference.links import Columns, Links, find_nodes
from hpc_gnn.tasks.link import LinkTask
from hpc_gnn.training.jobs import Reopening
from hpc_gnn.training.predict import Predictor


class Model:
    """`hpc_gnn.load` makes it. Nodes go by the user's ids, and a table is a dict of columns, as pandas takes it."""

    def __init__(self, run: Reopening, edges: str) -> None:
        world = World(MPI.COMM_SELF)
        weakref.finalize(self, world.resources.close).atexit = False
        self._predictor = Predictor(world, run, edges)
        if isinstance(self._predictor.task, LinkTask):
            _ = self._links  # embeds now, so that the first answer is as quick as the rest

    @property
    def _links(self) -> Links:
        if not isinstance(self._predictor.task, LinkTask):
            raise UserError("this is not a link run. Ask it for classes() or embeddings().")
        return self._predictor.links

    def score(self, sources: Sequence[Any], targets: Sequence[Any]) -> np.ndarray:
        """For each pair, the probability of a link when links and non-links are equally common."""
        if np.ndim(sources) != 1 or np.shape(sources) != np.shape(targets):
            raise UserError("sources and targets must be two lists of ids, of equal length.")
        return _joined(self._links.scores(self._nodes(sources, targets)))["score"]

    def top_k(self, nodes: Sequence[Any] | None = None, k: int = 10, *, all_pairs: bool = False) -> Columns:
        """`source`, `target` and `score` of each node's likeliest new links; by default, of all nodes."""
        ids = self._predictor.ids
        if k < 1 or (nodes is not None and np.ndim(nodes) != 1):
            raise UserError("top_k takes a list of ids, and a k of at least 1.")
        sources = np.arange(ids.first_target or len(ids), dtype=np.int32) if nodes is None else self._nodes(nodes)[:, 0]
        return _joined(self._links.top(sources, k, all_pairs=all_pairs))

    def classes(self) -> Columns:
        """`node` or `graph`, `label` and `probability`."""
        if isinstance(self._predictor.task, LinkTask):
            raise UserError("a link run has no classes. Ask it for score(), top_k() or embeddings().")
        return _joined(self._predictor.classes())

    def embeddings(self) -> np.ndarray:
        """A row for each of `ids`."""
        return np.concatenate([rows for _, rows, _ in self._predictor.embeddings()])

    @cached_property
    def ids(self) -> np.ndarray:
        return self._predictor.ids.take(np.arange(len(self._predictor.ids)))

    def _nodes(self, *columns: Any) -> np.ndarray:
        arrays = [column if isinstance(column, np.ndarray) else np.array(list(column), object) for column in columns]
        return find_nodes(self._predictor.ids, arrays, "the list")[0]


def _joined(chunks: Iterable[Columns]) -> Columns:
    pieces = list(chunks)
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
