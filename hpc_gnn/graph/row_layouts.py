"""Tables with a row per node, not per edge: lists of neighbours, and dense adjacency matrices."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from hpc_gnn.errors import UserError
from hpc_gnn.graph.columns import sounds_like_a_name
from hpc_gnn.graph.features import ARRAY_SUFFIXES, dense_chunks, open_npy
from hpc_gnn.graph.frames import Frame, neighbour_lists
from hpc_gnn.graph.graph import Graph
from hpc_gnn.graph.json_tables import is_json, load_json
from hpc_gnn.graph.layout import Hints, count_rows, find_dialect
from hpc_gnn.graph.matrices import from_labelled_matrix, from_matrix
from hpc_gnn.graph.scans import is_parquet
from hpc_gnn.graph.source import Source, is_path
from hpc_gnn.graph.sql import connect
from hpc_gnn.graph.tables import Table, header_option
from hpc_gnn.graph.text import NUMBER, content_rows, head, open_bytes, plain_suffix, top_lines

_NEIGHBOURS = re.compile(r"neighbou?rs?|friends|links|targets|adjacen.*", re.IGNORECASE)


def is_adjacency_list(path: Path) -> bool:
    """By NetworkX's ending, or by the time of writing that it puts in the second line."""
    if plain_suffix(path) == ".adjlist":
        return True
    with open_bytes(path) as file:
        return bool(re.match(rb"#[^\n]*\n# GMT ", file.read(4096)))


def _is_text(item: Any) -> bool:
    if not is_path(item) or not Path(item).is_file() or Path(item).suffix.lower() in ARRAY_SUFFIXES:
        return False
    return not is_parquet(Path(item)) and not is_json(Path(item))


def read_lists(source: Source) -> Frame:
    """Each row has a node and then its neighbours, in a cell each or all in one."""
    rows = _text_lists(Path(source.graph), source) if _is_text(source.graph) else _typed_lists(source)
    return neighbour_lists(str(source), (_node_and_neighbours(cells) for cells in rows))


def _text_lists(path: Path, source: Source) -> Iterator[list[str]]:
    if any(line.rstrip().endswith("}") for line in top_lines(path)):
        raise UserError(f"{path} has attributes among its neighbours. Write it with NetworkX's write_edgelist instead.")
    hints = Hints(2, (), header_option(source))
    dialect, _ = find_dialect(path, hints)
    if is_adjacency_list(path):  # its first comment has no space after the mark
        return (row.filled for row in content_rows(path, dialect) if not row.cells[0].startswith("#"))
    top = head(path, dialect)
    above = count_rows(path, dialect, top, hints)
    names = top[above].filled if len(top) > above else []
    named = len(names) > 1 and (sounds_like_a_name(names[0]) or names[0].isalpha()) and _NEIGHBOURS.match(names[1])
    above += bool(named) if hints.header is None else hints.header
    if len(top) <= above:
        raise UserError(f"{path} holds no lists of neighbours.")
    return (row.filled for row in content_rows(path, dialect, top[above].line))


def _typed_lists(source: Source) -> Iterator[list[str]]:
    with connect(str(source)) as database:
        table = Table(database, source.graph, Hints(2))
        cells = ", ".join(f"c{column}::VARCHAR" for column in table.usable())
        return (list(filter(None, row)) for row in database.sql(f"SELECT {cells} FROM {table.rows}").fetchall())


def _node_and_neighbours(cells: list[str]) -> tuple[str, list[str]]:
    node, _, first = f"{cells[0]} ".partition(": ")  # as in `1: 2, 3`
    rest = [first.strip(), *cells[1:]] if first.strip() else cells[1:]
    if rest and rest[0].startswith("["):
        rest = [cell.strip("'\" ") for cell in ",".join(rest).strip("[]").split(",")]
    elif len(rest) == 1:
        rest = re.split(r"\s*[,;|]\s*" if re.search("[,;|]", rest[0]) else r"(?<=\d)\s+", rest[0])
    return node.strip(), list(filter(None, rest))


def read_dense(source: Source) -> Graph:
    """A matrix with a row and a column for each node, which may have the nodes' ids above it and to its left."""
    item = source.graph
    if _is_text(item):
        return _from_text(Path(item), source)
    values = open_npy(load_json(Path(item)) if is_path(item) and is_json(Path(item)) else item, numeric=True)
    if values.ndim != 2 or 0 in values.shape:
        raise UserError(f"{source} has the shape {values.shape}, which is no adjacency matrix.")
    matrix = sparse.vstack([sparse.csr_array(chunk) for _, chunk in dense_chunks(values)])
    if hasattr(item, "iloc"):
        return from_labelled_matrix(matrix, list(map(str, item.index)), list(map(str, item.columns)), source)
    return from_matrix(matrix, source)


def _from_text(path: Path, source: Source) -> Graph:
    dialect, _ = find_dialect(path, Hints())
    rows = content_rows(path, dialect)
    first, second = next(rows, None), next(rows, None)
    if first is None or second is None:
        raise UserError(f"{path} has too few rows for a matrix.")
    counts_columns = first.cells == [str(column) for column in range(len(first.cells))] and len(first.cells) > 2
    named = not first.cells[0] or len(first.cells) < len(second.cells) or not all(map(NUMBER.fullmatch, first.filled))
    has_header = named or counts_columns if header_option(source) is None else header_option(source)
    corner = not first.cells[0] or len(first.cells) < len(second.cells) or not NUMBER.fullmatch(second.cells[0] or "0")
    lead = int(bool(has_header and corner))  # the cells of a row before its entries
    names, entries = [], []
    for row in chain([] if has_header else [first], [second], rows):
        try:
            values = np.array([cell.replace(",", ".") or 0 for cell in row.cells[lead:]], np.float32)
            entries.append(sparse.csr_array(values.reshape(1, len(second.cells) - lead)))
        except ValueError:
            raise UserError(f"{path}, line {row.line} is not {len(second.cells) - lead:,} numbers.") from None
        names.append(row.cells[0])
    matrix = sparse.vstack(entries)
    if not has_header:
        return from_matrix(matrix, source)
    columns = first.cells[-matrix.shape[1] :]
    if not lead:
        names = columns if len(names) == len(columns) else list(map(str, range(len(names))))
    return from_labelled_matrix(matrix, names, columns, source)
