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
from hpc_gnn.graph.ids import NodeIds
from hpc_gnn.graph.layout import lines
from hpc_gnn.graph.report import reported
from hpc_gnn.graph.source import Source
from hpc_gnn.words import counted


def from_matrix(matrix: Any, source: Source, first_id: int = 0) -> Graph:
    """Each non-zero is an edge from its row to its column. A matrix that is not square has two sides."""
    matrix = sparse.coo_array(matrix)
    if matrix.ndim != 2 or 0 in matrix.shape:
        raise UserError(f"{source} has the shape {matrix.shape}, which is no adjacency matrix.")
    (height, width), notes = matrix.shape, []
    two_sided = source.two_sided or height != width
    check_node_count(height + width * two_sided)
    kept = matrix.data != 0
    if zeros := int(np.count_nonzero(~kept)):
        notes.append(f"Dropped {counted(zeros, 'stored zero')}.")
    if not (source.directed or two_sided) and (matrix != matrix.T).nnz == 0:
        kept &= matrix.row <= matrix.col  # so that each edge keeps its weight
        notes.append("The matrix is symmetric, so one triangle was read.")
    rows, columns, weights = matrix.row[kept], matrix.col[kept], matrix.data[kept]
    if weights.dtype.kind == "c" or not (np.isfinite(weights) & (weights > 0)).all():
        notes.append("Left out the matrix's values: not all are positive numbers, so they are no weights.")
        weights = None
    ids = np.arange(height) + first_id
    if two_sided:
        ids, columns = np.concatenate([ids, np.arange(width) + first_id]), columns + height
    weights = None if weights is None or (weights == 1).all() else weights
    return reported(
        assemble(NodeIds(ids, height if two_sided else None), rows, columns, source.directed, weights=weights), notes
    )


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
        matrix = scipy_io.mmread(content)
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
