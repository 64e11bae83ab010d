"""Graphs as adjacency matrices: SciPy's, Matrix Market files and METIS files."""

import io
import re
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from scipy import io as scipy_io
from scipy import sparse

from hpc_gnn.errors import UserError
from hpc_gnn.graph.assemble import assemble
from hpc_gnn.graph.graph import Graph, arc_keys, check_node_count, contains
from hpc_gnn.graph.ids import NodeIds, as_ids
from hpc_gnn.graph.report import reported
from hpc_gnn.graph.source import Source, is_path
from hpc_gnn.graph.text import lines, plain_suffix
from hpc_gnn.words import counted

MARKET_SUFFIXES = (".mtx", ".mm")


def from_matrix(matrix: Any, source: Source, first_id: int = 0) -> Graph:
    """Each non-zero is an edge from its row to its column. A matrix that is not square has two sides."""
    if matrix.ndim != 2 or 0 in matrix.shape:
        raise UserError(f"{source} has the shape {matrix.shape}, which is no adjacency matrix.")
    check_node_count(max(matrix.shape))
    rows, columns = (np.arange(count) + first_id for count in matrix.shape)
    return _graph(
        sparse.coo_array(matrix), rows, columns if source.two_sided or len(rows) != len(columns) else None, source
    )


def from_labelled_matrix(matrix: Any, row_names: list[str], column_names: list[str], source: Source) -> Graph:
    """Rows and columns that name different nodes are two sides."""
    rows, columns = np.split(as_ids([*row_names, *column_names]), [len(row_names)])
    for ids in rows, columns:
        if len(set(ids.tolist())) < len(ids):
            raise UserError(f"{source} has two rows or two columns of the same name.")
    matrix = sparse.csr_array(matrix)[np.argsort(rows)][:, np.argsort(columns)]
    rows, columns = np.sort(rows), np.sort(columns)
    return _graph(
        matrix.tocoo(), rows, columns if source.two_sided or not np.array_equal(rows, columns) else None, source
    )


def _graph(matrix: sparse.coo_array, ids: np.ndarray, target_ids: np.ndarray | None, source: Source) -> Graph:
    """Without `target_ids`, the columns are the same nodes as the rows."""
    directed, notes = bool(source.directed), []
    if target_ids is not None and source.two_sided is False:
        raise UserError(f"the rows and the columns of {source} are different nodes, so it cannot be read as one-sided.")
    if target_ids is not None and not source.two_sided:
        notes.append("The matrix's rows and columns are different nodes, so the graph is two-sided.")
    kept = matrix.data != 0
    if zeros := int(np.count_nonzero(~kept)):
        notes.append(f"Dropped {counted(zeros, 'stored zero')}.")
    if matrix.dtype.kind == "f" and np.isnan(matrix.data).any():
        raise UserError(f"{source} has NaN among its entries. Make them 0 where there is no edge.")
    if matrix.dtype.kind in "if":
        negative = (matrix.data < 0) & ((matrix.row != matrix.col) | (target_ids is not None))
        if negative.any() and not _keeps_negatives(matrix, source, int(negative.sum()), notes):
            kept &= matrix.data > 0
    if not directed and target_ids is None and (matrix != matrix.T).nnz == 0:
        kept &= matrix.row <= matrix.col  # so that each edge keeps its weight
        notes.append("The matrix is symmetric, so one triangle was read.")
    rows, columns, weights = matrix.row[kept], matrix.col[kept], matrix.data[kept]
    if weights.dtype.kind == "c" or not (np.isfinite(weights) & (weights > 0)).all():
        notes.append("Left out the matrix's values: not all are positive numbers, so they are no weights.")
        weights = None
    weights = None if weights is None or (weights == 1).all() else weights
    nodes = NodeIds(ids) if target_ids is None else NodeIds(np.concatenate([ids, target_ids]), len(ids))
    return reported(assemble(nodes, rows, columns + (nodes.first_target or 0), directed, weights=weights), notes)


def _keeps_negatives(matrix: sparse.coo_array, source: Source, count: int, notes: list[str]) -> bool:
    """Among ratings or votes, a negative entry is the opposite of a link. Among equations, its sign says nothing."""
    entries = f"{count:,} negative {'entry' if count == 1 else 'entries'}"
    diagonal = matrix.data[(matrix.row == matrix.col) & (matrix.data != 0)]
    equations = (
        is_path(source.graph)
        and plain_suffix(Path(source.graph)) in MARKET_SUFFIXES
        and matrix.shape[0] == matrix.shape[1]
        and (diagonal != 1).any()
        and (matrix.data % 0.5 != 0).any()
    )
    if source.negative_entries is None and not equations:
        raise UserError(
            f"{source} has {entries}. If they are dislikes or distrust, and so no links, give --negative-entries drop. "
            "If every entry that is not 0 is an edge, give --negative-entries keep."
        )
    if source.negative_entries is None:
        notes.append(
            f"Took the matrix for a system of equations, so its {entries} are edges too. See --negative-entries."
        )
    elif source.negative_entries == "drop":
        notes.append(f"Dropped {entries}.")
    return source.negative_entries != "drop"


def read_matrix_market(path: Path, source: Source) -> Graph:
    """Ids count from 1, as they do in the file."""
    text = lines(path)
    banner = next(text, "").lower().split()
    if banner[:1] != ["%%matrixmarket"]:
        raise UserError(f"{path}, line 1 is no Matrix Market banner: it must start with %%MatrixMarket, with two %.")
    content = io.BytesIO()
    content.writelines(map(str.encode, chain([f"%%MatrixMarket {' '.join(banner[1:])}\n"], text, "\n")))
    content.seek(0)
    try:
        matrix = scipy_io.mmread(content, spmatrix=False)
    except (ValueError, OverflowError, MemoryError) as error:
        raise UserError(f"{path} is not a valid Matrix Market file. {error}") from None
    return from_matrix(matrix, source, 1)


def read_metis(path: Path, source: Source) -> Graph:
    """After the header, line i lists the neighbours of node i, from 1. An empty line is a node without any."""
    rows = ((line, text) for line, text in enumerate(lines(path), 1) if not text.lstrip().startswith("%"))
    top, header = next(((line, text) for line, text in rows if text.strip()), (1, ""))
    if not (match := re.fullmatch(r"\s*([1-9]\d*)\s+(\d+)(?:\s+([01]{1,3}))?(?:\s+(\d+))?\s*", header)):
        raise UserError(
            f"{path}, line {top} is no METIS header: the numbers of nodes and edges, then an optional format."
        )
    nodes, edges = int(match[1]), int(match[2])
    check_node_count(nodes)
    sized, node_weights, weighted = (digit == "1" for digit in (match[3] or "").zfill(3))
    lead, step = sized + node_weights * int(match[4] or 1), 1 + weighted
    places: list[int] = []
    lists: list[np.ndarray] = []
    for line, text in rows:
        if len(lists) == nodes:
            if text.strip():
                raise UserError(f"{path}, line {line} is beyond the {nodes:,} nodes that its METIS header announces.")
            continue
        try:
            lists.append(np.array(text.split()[lead:], np.int64).reshape(-1, step))
        except ValueError, OverflowError:
            raise UserError(
                f"{path}, line {line} must list whole numbers: neighbours{', each with a weight' * weighted}."
            ) from None
        places.append(line)
    if len(lists) < nodes and (not lists or sum(map(len, lists)) < 2 * edges):  # else only empty lines are missing
        raise UserError(f"{path} ends after {len(lists):,} of its {nodes:,} nodes, so it is truncated.")
    entries = np.concatenate(lists)
    owners, neighbours = np.repeat(np.arange(len(lists)), [len(row) for row in lists]), entries[:, 0] - 1
    faults = {
        f"names a node outside 1 to {nodes}": (neighbours < 0) | (neighbours >= nodes),
        "has a negative weight": entries[:, -1] < 0,
        "names a neighbour that does not name it back": ~contains(
            np.sort(arc_keys(owners, neighbours)), arc_keys(neighbours, owners)
        ),
    }
    for fault, where in faults.items():
        for owner in owners[where][:1]:
            raise UserError(f"{path}, line {places[owner]} {fault}.")
    if (found := np.count_nonzero(owners <= neighbours)) != edges:
        raise UserError(f"{path}, line {top} announces {edges:,} edges, but the file has {found:,}.")
    weights = entries[:, 1] if weighted else np.ones(len(entries))
    graph = from_matrix(sparse.coo_array((weights, (owners, neighbours)), shape=(nodes, nodes)), source, 1)
    return reported(graph, ["Left out the nodes' sizes and weights."] if lead else [])
