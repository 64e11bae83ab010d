"""Finding the scan that reads a table, whatever file or object holds it."""

from pathlib import Path
from typing import Any

import numpy as np

from hpc_gnn.errors import UserError
from hpc_gnn.graph.features import ARRAY_SUFFIXES, open_npy
from hpc_gnn.graph.folders import table_files
from hpc_gnn.graph.frames import Frame
from hpc_gnn.graph.json_tables import frame_of, holds_records, is_json, load_json
from hpc_gnn.graph.layout import Hints
from hpc_gnn.graph.networks import edge_list_separator, read_edge_list
from hpc_gnn.graph.scans import JsonScan, TextScan, TypedScan, is_parquet
from hpc_gnn.graph.source import is_path, name_of

_NOT_TABLES = {
    ".xlsx": "a workbook", ".xls": "a workbook", ".ods": "a workbook", ".pkl": "a pickle, which could run code",
    ".pickle": "a pickle, which could run code", ".gpickle": "a pickle, which could run code", ".zip": "an archive",
}  # fmt: skip


def is_text(item: Any) -> bool:
    """Whether it is one file of plain rows."""
    if not is_path(item) or not Path(item).is_file() or Path(item).suffix.lower() in (*ARRAY_SUFFIXES, *_NOT_TABLES):
        return False
    return not is_parquet(Path(item)) and not is_json(Path(item))


def parsed(item: Any, hints: Hints) -> Any:
    """A file that DuckDB cannot scan becomes a `Frame`, as does an array. Anything else stays as it is."""
    if isinstance(item, Frame) or (hasattr(item, "iloc") and hasattr(item, "columns")):
        return item
    if not is_path(item) or Path(item).suffix.lower() in ARRAY_SUFFIXES:
        return Frame(name_of(item), _array_columns(item, hints.id_columns), has_header=False)
    path = Path(item)
    if not path.is_file() or is_parquet(path):
        return path
    if what := _NOT_TABLES.get(path.suffix.lower()):
        raise UserError(f"{path} is {what}. Save its table as .csv, .tsv, .txt, .json, .jsonl, .parquet or .npy.")
    if is_json(path):
        return path if holds_records(path) else frame_of(load_json(path), str(path), hints.id_columns)
    separator = edge_list_separator(path) if hints.id_columns == 2 else None
    return path if separator is None else read_edge_list(path, separator)


def open_scan(database: Any, item: Any, hints: Hints, name: str) -> TextScan | TypedScan:
    if isinstance(item, Frame):
        scan = TypedScan(database, [], dict(item.columns), name)
        scan.header = list(item.columns) if item.has_header else None
        return scan
    if not is_path(item):
        scan = TypedScan(database, [], item, name)
        if item.columns.tolist() == list(range(scan.width)):  # pandas's numbers for columns without names
            scan.header = scan.header if hints.id_columns == 1 else None
        return scan
    files = table_files(item)
    filled = [file for file in files if file.stat().st_size] or files
    if is_parquet(filled[0]):
        return TypedScan(database, filled)
    for folder in {file.parent.name for file in files if file != item}:
        if folder.lower().startswith(("split=", "label=")):
            raise UserError(
                f"{item} has the folder {folder}, but only parts in Parquet take a column from their folders."
            )
    return JsonScan(database, filled) if is_json(filled[0]) else TextScan(files, hints)


def _array_columns(item: Any, columns: int) -> dict[str, np.ndarray]:
    """[rows, columns], or PyG's [2, rows]."""
    array = open_npy(item)
    array = array[:, None] if array.ndim == 1 and columns == 1 else array
    array = array.T if array.ndim == 2 and len(array) == columns == 2 < array.shape[1] else array
    if array.ndim != 2 or not columns <= array.shape[1] <= 16 or array.dtype.kind not in "iufUSO":
        way_out = " If it is an adjacency matrix, give --layout matrix." * (array.ndim == columns == 2)
        raise UserError(
            f"{name_of(item)} holds {array.dtype} of shape {array.shape}, not [rows, {columns}] node ids.{way_out}"
        )
    if array.dtype.kind in "US":
        array = array.astype(str).astype(object)
    dtype = np.float64 if array.dtype.kind == "f" else array.dtype.newbyteorder("=")
    return {f"c{column}": np.ascontiguousarray(values, dtype) for column, values in enumerate(array.T)}
