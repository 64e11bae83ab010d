"""Reading many small graphs: TU data sets, OGB's graph folders, and lists of PyG graphs."""

import json
import re
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hpc_gnn.errors import UserError
from hpc_gnn.graph.collection import KIND, Collection
from hpc_gnn.graph.features import checked, to_numpy
from hpc_gnn.graph.graph import arc_keys, offsets
from hpc_gnn.graph.labels import LabelRules, checked_labels
from hpc_gnn.graph.named import data_folder, pyg_data_set
from hpc_gnn.graph.ogb import is_ogb, number_table, required_table, split_roles
from hpc_gnn.graph.reading import Reading
from hpc_gnn.graph.source import Source, flag, is_path
from hpc_gnn.hdf5 import kind_of

_TU = "tu:"  # marks a name as a TU data set's, where no task says so
_DEGREES = 64  # graphs without features get their nodes' degrees, one-hot up to this many


class _Attributes(NamedTuple):
    categories: np.ndarray | None = None
    numbers: np.ndarray | None = None  # to be standardised
    ready: np.ndarray | None = None


class _Raw(NamedTuple):
    counts: np.ndarray  # of each graph's nodes
    edges: np.ndarray  # between nodes that are numbered through all graphs
    nodes: _Attributes
    of_edges: _Attributes
    labels: np.ndarray | None
    roles: np.ndarray | None = None


def is_collection(item: Any) -> bool:
    """As far as can be told without downloading."""
    if not is_path(item):
        return isinstance(item, Collection) or (
            (isinstance(item, Sequence) or hasattr(item, "len")) and len(item) > 1 and hasattr(item[0], "edge_index")
        )
    if str(item).startswith(_TU):
        return True
    if (path := _folder(item)).is_file():
        return kind_of(path) == KIND
    return bool(_indicators(path)) or (is_ogb(path) and any(path.glob("raw/graph-label*")))


def load_collection(source: Source, earlier: Reading | None = None) -> Collection:
    """With an `earlier` run's reading, attributes become features and labels as they did for that run."""
    item, name, earlier = source.graph, str(source), earlier or Reading()
    encoding, rules = earlier.encoding, LabelRules(earlier.fill(source).unlabelled, earlier.classes)
    for option in fields(source)[1:]:
        value = getattr(source, option.name)
        if value is not None and value is not False and option.name != "unlabelled":
            raise UserError(f"{flag(option.name)} is for one large graph, not for many small ones.")
    if isinstance(item, Collection) or (is_path(item) and Path(item).is_file()):
        stored = item if isinstance(item, Collection) else Collection.read(Path(item))
        if encoding not in (None, stored.encoding):
            raise UserError(f"the features of {name} are not encoded as the run's were. Give its raw files.")
        return stored
    if not is_path(item):
        return _packed(_from_objects(item, name), name, encoding, rules)
    folder = _folder(item)
    if not folder.exists() and re.fullmatch(r"(?!ogb)[\w-]+", name.removeprefix(_TU)):
        pyg_data_set(_TU + folder.name, "TUDataset", str(data_folder()), folder.name)
    if not folder.exists():
        raise UserError(f"{name} is neither a folder nor a data set under {data_folder()}.")
    return _packed(_from_ogb(folder) if is_ogb(folder) else _from_tu(folder), name, encoding, rules)


def _folder(item: Any) -> Path:
    def plain(name: str) -> str:
        return name.lower().replace("_", "-")

    item = str(item).removeprefix(_TU)
    named = (path for path in data_folder().glob("*") if plain(path.name) == plain(str(item)))
    return Path(item) if Path(item).exists() else next(named, data_folder() / str(item))


def _indicators(folder: Path) -> list[Path]:
    return [*folder.glob("*_graph_indicator.txt"), *folder.glob("raw/*_graph_indicator.txt")]


def _from_tu(folder: Path) -> _Raw:
    """PyG's reader numbers the categories anew in each folder, which would mislead a model that meets new graphs."""
    if len(found := _indicators(folder)) != 1:
        raise UserError(f"{folder} is neither an OGB folder nor one TU data set, with a NAME_graph_indicator.txt.")
    folder, prefix = found[0].parent, found[0].name.removesuffix("graph_indicator.txt")
    graphs, edges = (required_table(folder, prefix + name, np.int64) - 1 for name in ("graph_indicator", "A"))
    if graphs[0, 0] != 0 or not np.isin(np.diff(graphs[:, 0]), (0, 1)).all():
        raise UserError(f"{found[0]} must number the graphs from 1, in the order of their nodes.")

    def attributes(kind: str, rows: int) -> _Attributes:
        return _Attributes(
            *(number_table(folder, f"{prefix}{kind}_{name}", float, rows) for name in ("labels", "attributes"))
        )

    counts = np.bincount(graphs[:, 0])
    labels = number_table(folder, f"{prefix}graph_labels", np.int64, len(counts))  # -1 is a class here
    names = None if labels is None else labels[:, 0].astype(str)
    return _Raw(counts, edges, attributes("node", len(graphs)), attributes("edge", len(edges)), names)


def _from_ogb(folder: Path) -> _Raw:
    raw = folder / "raw"
    counts, edge_counts = (required_table(raw, f"num-{name}-list", np.int64)[:, 0] for name in ("node", "edge"))
    edges = required_table(raw, "edge", np.int64, int(edge_counts.sum()))
    if len(counts) != len(edge_counts):
        raise UserError(f"{raw} has {len(counts):,} counts of nodes, but {len(edge_counts):,} of edges.")
    tables = number_table(raw, "node-feat", float, int(counts.sum())), number_table(raw, "edge-feat", float, len(edges))
    kinds = [
        _Attributes(table) if table is None or (table == table.round()).all() else _Attributes(numbers=table)
        for table in tables
    ]
    split = next((path for path in sorted(folder.glob("split/*")) if path.is_dir()), None)
    return _Raw(
        counts, edges + offsets(counts)[:-1].repeat(edge_counts)[:, None], kinds[0], kinds[1],
        number_table(raw, "graph-label", float, len(counts)),
        None if split is None else split_roles(split, len(counts)),
    )  # fmt: skip


def _from_objects(graphs: Any, name: str) -> _Raw:
    graphs = (
        list(graphs)
        if (hasattr(graphs, "__getitem__") and not hasattr(graphs, "edge_index")) or hasattr(graphs, "len")
        else [graphs]
    )
    if not graphs or not all(getattr(graph, "edge_index", None) is not None for graph in graphs):
        raise UserError(f"{name} must be a list of PyG graphs, each with an edge_index.")

    def stacked(attribute: str, rows: Any) -> np.ndarray | None:
        tables = [getattr(graph, attribute, None) for graph in graphs]
        if all(table is None for table in tables):
            return None
        try:
            pairs = [(to_numpy(table), count) for table, count in zip(tables, rows) if count]
            return np.concatenate([table.reshape(count, -1) for table, count in pairs])
        except ValueError, TypeError, AttributeError:
            raise UserError(f"the graphs of {name} differ in the shape of `{attribute}`, or some lack it.") from None

    def attributes(table: np.ndarray | None) -> _Attributes:
        return _Attributes(ready=table) if table is not None and table.dtype.kind == "f" else _Attributes(table)

    counts, edges = np.array([graph.num_nodes for graph in graphs]), [to_numpy(graph.edge_index).T for graph in graphs]
    joined = np.concatenate([own + start for own, start in zip(edges, offsets(counts))])
    x, of_edges = stacked("x", counts), stacked("edge_attr", list(map(len, edges)))
    return _Raw(counts, joined, attributes(x), attributes(of_edges), stacked("y", [1] * len(graphs)))


def _packed(raw: _Raw, name: str, encoding: str | None, rules: LabelRules) -> Collection:
    """Direction, duplicates and self-loops are dropped."""
    starts, graph_of = offsets(raw.counts), np.arange(len(raw.counts)).repeat(raw.counts)
    inside = ((raw.edges >= 0) & (raw.edges < len(graph_of))).all(axis=1) & (raw.edges.shape[1] == 2)
    for row in np.flatnonzero(~inside | (np.ptp(graph_of.take(raw.edges, mode="clip"), axis=1) != 0))[:1]:
        raise UserError(f"edge {row + 1} of {name} does not join two nodes of one graph.")
    rows = np.flatnonzero(raw.edges[:, 0] != raw.edges[:, 1])
    keys, first = np.unique(arc_keys(*np.concatenate([raw.edges[rows], raw.edges[rows, ::-1]]).T), return_index=True)
    nodes, neighbours = keys >> 32, keys & 0xFFFFFFFF
    degrees = np.bincount(nodes, minlength=len(graph_of)).astype(np.int32)
    recipes = json.loads(encoding or '{"nodes": null, "edges": null}')
    features, recipes["nodes"] = _encoded(raw.nodes, recipes["nodes"], name)
    of_edges = None
    if encoding is None or any(part is not None for part in raw.of_edges):
        of_edges, recipes["edges"] = _encoded(raw.of_edges, recipes["edges"], name)
    labels, classes = (None, None) if raw.labels is None else checked_labels(raw.labels, name, rules, ask=True)[:2]
    return Collection(
        np.stack([raw.counts, np.bincount(graph_of[nodes], minlength=len(raw.counts))], axis=1), degrees,
        (neighbours - starts[graph_of[nodes]]).astype(np.int32),
        np.eye(_DEGREES, dtype=np.float32)[degrees.clip(max=_DEGREES - 1)] if features is None else features,
        json.dumps(recipes), None if of_edges is None else of_edges[np.tile(rows, 2)[first]],
        labels, classes, raw.roles,
    )  # fmt: skip


def _encoded(given: _Attributes, recipe: Any, name: str) -> tuple[np.ndarray | None, Any]:
    """One-hot categories, of which an unknown one is all zeros, and standardised numbers."""
    widths = [0 if table is None else table.shape[1] for table in given]
    for table in given:
        if table is not None:
            checked(table, name)
    if recipe is None:
        recipe = {"widths": widths}
        if given.categories is not None:
            recipe["categories"] = [np.unique(column).tolist() for column in given.categories.T]
        if given.numbers is not None:
            recipe |= {"means": given.numbers.mean(0).tolist(), "spreads": given.numbers.std(0).tolist()}
    if widths != recipe["widths"]:
        raise UserError(
            f"{name} has {widths} columns of categories, numbers and features, but the run had {recipe['widths']}."
        )
    blocks = [] if given.ready is None else [given.ready]
    if given.categories is not None:
        blocks += [
            column[:, None] == np.array(known) for column, known in zip(given.categories.T, recipe["categories"])
        ]
    if given.numbers is not None:
        blocks.append((given.numbers - recipe["means"]) / np.where(recipe["spreads"], recipe["spreads"], 1))
    return np.concatenate(blocks, axis=1, dtype=np.float32, casting="unsafe") if blocks else None, recipe
