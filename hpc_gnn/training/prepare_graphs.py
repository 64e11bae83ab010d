"""Rank 0's work before a job on many small graphs. They need no cutting, so their file serves as the shards."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from hpc_gnn.config import Options
from hpc_gnn.errors import UserError
from hpc_gnn.graph.collection import KIND, Collection
from hpc_gnn.graph.graph import fingerprint
from hpc_gnn.graph.reading import Reading
from hpc_gnn.graph.small_graphs import load_collection
from hpc_gnn.graph.source import Source
from hpc_gnn.graph.split import TRAIN, UNUSED, Split
from hpc_gnn.overwriting import Input
from hpc_gnn.partition.cache import Cache
from hpc_gnn.tasks.graph import GraphTask
from hpc_gnn.tasks.task import Prepared
from hpc_gnn.training import ancestry, memory
from hpc_gnn.training.fitting import check_widths, differences, with_classes
from hpc_gnn.training.run import Run


class GraphsPreparation:
    """As `Preparation` is for one large graph."""

    notes: Sequence[str] = ()
    imported_from: Sequence[Input] = ()

    def __init__(
        self, source: Source | None, options: Options, earlier: Run | None, hosts: Sequence[memory.Host]
    ) -> None:
        self._source, self._options, self._earlier, self._cache = source, options, earlier, Cache(options.cache_dir)
        self._hosts = hosts
        self._old: Any = None
        reading = Reading()
        if earlier is not None:
            earlier.verify()
            self._old = Collection.read(earlier.graph)
            reading = replace(earlier.reading(), encoding=self._old.encoding, classes=self._old.outline().classes)
        self._graphs: Any = self._old if source is None else load_collection(source, reading)
        unlabelled = None if source is None else reading.fill(source).unlabelled
        self.reading = Reading(options={} if unlabelled is None else {"unlabelled": list(map(str, unlabelled))})
        self.key: str = self._graphs.key()

    def difference(self) -> str:
        with suppress(UserError):  # a warm start stored its graphs with the earlier model's classes
            self.key = with_classes(self._graphs, "", self._old.outline()).key()
        same = self._old.key() == self.key
        return (
            ""
            if same
            else differences(self._old.describe(), self._graphs.describe()) or "other edges, features or labels"
        )

    def for_training(self, parts: int, split: Path | None = None) -> Prepared:
        return self._prepared(parts, split, scored=True)

    def for_inference(self, parts: int, *, scored: bool, **_: Any) -> Prepared:
        assert self._earlier is not None
        return self._prepared(parts, None if scored and self.difference() else self._earlier.split, scored=scored)

    def _prepared(self, parts: int, split: Path | None, *, scored: bool) -> Prepared:
        graphs, options = self._graphs, self._options
        outline = (self._old or graphs).outline()
        if self._earlier is not None:
            check_widths(graphs, str(self._source), outline, options)
            graphs = with_classes(graphs, str(self._source), outline) if scored else graphs
        key, size = graphs.key(), memory.Size.of(len(graphs.degrees), len(graphs.lists) // 2, graphs.features)
        memory.check_job("graph", size, options, parts, self._hosts, training=False)
        stored = self._cache.file(KIND, key, graphs.write) if self._source else self._earlier.graph  # type: ignore[union-attr]
        return Prepared(stored, split or self._split(graphs), stored, outline, graphs.describe(), asdict(size))

    def _split(self, graphs: Collection) -> Path:
        old = None if self._earlier is None else Split.read(self._earlier.split)
        lineage = old and fingerprint(self._old.key(), old.roles, old.ancestors)

        def write(path: Path) -> None:
            (GraphTask.split(graphs, self._options) if old is None else self._inheriting(graphs, old)).write(path)

        return self._cache.file("split", (graphs.key(), GraphTask.split_settings(self._options), lineage), write)

    def _inheriting(self, graphs: Collection, old: Split) -> Split:
        """Graphs have no ids, so they are known again by their content. Of equal ones, any in training counts."""
        keys, old_keys = (ancestry.text_keys(own.contents()) for own in (graphs, self._old))
        training_last = np.argsort(old.roles == TRAIN, stable=True)
        known = dict(zip(old_keys[training_last].tolist(), old.roles[training_last]))
        roles = np.array([known.get(key, UNUSED) for key in keys.tolist()], np.int8)
        split = GraphTask.split(graphs, self._options, ancestry.with_ancestors(roles, keys[None], old))
        return ancestry.handed_down(split, keys[None], old, old_keys[None])
