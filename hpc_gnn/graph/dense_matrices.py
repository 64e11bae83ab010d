"""Adjacency matrices that are written out in full, perhaps with the nodes' ids above them and to their left."""

import re
from itertools import chain
from pathlib import Path

import numpy as np
from scipy import sparse

from hpc_gnn.errors import UserError
from hpc_gnn.graph.columns import TOTALS, plain
from hpc_gnn.graph.features import dense_chunks, open_npy
from hpc_gnn.graph.graph import Graph
from hpc_gnn.graph.json_tables import is_json, load_json
from hpc_gnn.graph.layout import Hints, find_dialect
from hpc_gnn.graph.matrices import from_labelled_matrix, from_matrix
from hpc_gnn.graph.source import Source, is_path
from hpc_gnn.graph.sql import decimal_mark
from hpc_gnn.graph.table_sources import is_text
from hpc_gnn.graph.tables import header_option
from hpc_gnn.graph.text import NUMBER, Row, content_rows, counts_rows, head


def read_dense(source: Source) -> Graph:
    item = source.graph
    if is_text(item):
        return _from_text(Path(item), source)
    values = open_npy(load_json(Path(item)) if is_path(item) and is_json(Path(item)) else item, numeric=True)
    if values.ndim != 2 or 0 in values.shape:
        raise UserError(f"{source} has the shape {values.shape}, which is no adjacency matrix.")
    matrix = sparse.vstack([sparse.csr_array(chunk) for _, chunk in dense_chunks(values)])
    if hasattr(item, "iloc"):
        return _labelled(matrix, list(map(str, item.index)), list(map(str, item.columns)), source)
    return from_matrix(matrix, source)


def _from_text(path: Path, source: Source) -> Graph:
    dialect, _ = find_dialect(path, Hints())
    top = head(path, dialect)
    width = max(map(_length, top), default=0)
    # Titles and counts above the matrix have a cell or two.
    top = top[next((place for place, row in enumerate(top) if _length(row) >= min(3, width - 1)), 0) :]
    if len(top) < 2:
        raise UserError(f"{path} has too few rows for a matrix.")
    width = min(max(map(_length, top)), len(top[1].cells))
    # A row or a column of consecutive numbers holds ids, unless the matrix is square with it.
    square = width == sum(1 for _ in content_rows(path, dialect, top[0].line))
    has_header = header_option(source)
    if has_header is None:
        has_header = _is_header(top, width) or (counts_rows(top[0].cells[:width]) and not square)
    header, body = (top[0].cells[: _length(top[0])], top[1:]) if has_header else ([], top)
    firsts = [row.cells[0] for row in body]
    counted = counts_rows(firsts) and not square and not counts_rows(header)
    lead = int(counted or _has_row_names(header, firsts, width))
    mark = decimal_mark([cell for row in body[:20] for cell in row.cells[:100]], dialect.separator)
    names, entries = [], []
    for row in content_rows(path, dialect, body[0].line):
        try:
            if len(row.cells) < width or _length(row) > width:
                raise ValueError
            entries.append(sparse.csr_array(_numbers(row.cells[lead:width], mark)[None]))
        except ValueError:
            raise UserError(f"{path}, line {row.line} is not {width - lead:,} plain numbers.") from None
        names.append(row.cells[0])
    matrix = sparse.vstack(entries)
    if not header and not lead:
        return from_matrix(matrix, source)
    height, width = matrix.shape
    rows, columns = names * lead, header[-width:]
    rows = rows or (columns if height == width else list(map(str, range(height))))
    return _labelled(matrix, rows, columns or (rows if height == width else list(map(str, range(width)))), source)


def _length(row: Row) -> int:
    """Without the empty cells at its end."""
    return next((place for place in range(len(row.cells), 0, -1) if row.cells[place - 1]), 0)


def _is_header(top: list[Row], width: int) -> bool:
    first, second = (row.cells[:width] for row in top[:2])
    if len(first) < width or (not first[0] and second[0]):
        return True
    return any(not _is_number(above) and _is_number(below) for above, below in zip(first, second))


def _is_number(cell: str) -> bool:
    return not cell or bool(NUMBER.fullmatch(cell))


def _has_row_names(header: list[str], firsts: list[str], width: int) -> bool:
    """`firsts` are the first cells of the rows below the header."""
    if not all(map(_is_number, firsts)):
        return True
    if not header:
        return False
    corner_is_a_title = not _is_number(header[0]) and all(map(_is_number, header[1:]))
    return len(header) < width or not header[0] or corner_is_a_title


def _numbers(cells: list[str], mark: str) -> np.ndarray:
    """Where the decimal `mark` is not known, a cell with a comma is no number."""
    if mark:
        cells = [cell.replace("." if mark == "," else ",", "").replace(",", ".") for cell in cells]
    return np.array([cell or 0 for cell in cells], np.float32)


def _labelled(matrix: sparse.csr_array, rows: list[str], columns: list[str], source: Source) -> Graph:
    for name in chain(rows[-1:], columns[-1:]):
        if plain(name) in (*TOTALS, "all"):
            raise UserError(f"{source} ends in a row or column called {name}, which is no node. Remove it.")
    # Columns may spell the rows' names in another case, or with R's V or X before a number.
    spellings = {name.casefold(): name for name in rows}
    as_rows = [spellings.get(name.casefold()) or spellings.get(re.sub(r"^[VX]", "", name)) for name in columns]
    shared = len(set(as_rows) - {None})
    if shared == len(rows) == len(columns):
        columns = list(map(str, as_rows))
    elif len(rows) == len(columns) < 2 * shared and None in as_rows and not source.two_sided:
        raise UserError(
            f"{source} has a row for most of its columns, but none for {columns[as_rows.index(None)]}. "
            "Mend the name, or give --two-sided if rows and columns are different nodes."
        )
    return from_labelled_matrix(matrix, rows, columns, source)
