"""Result files, written a chunk at a time. Each gets its name only once it is complete."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import duckdb
import numpy as np

from hpc_gnn.errors import UserError
from hpc_gnn.files import atomic
from hpc_gnn.graph import formulas
from hpc_gnn.overwriting import NPY_HEADER_BYTES, ending
from hpc_gnn.scratch import scratch_folder


@contextmanager
def table_writer(path: Path, mark: str = "'") -> Iterator[Callable[[Mapping[str, np.ndarray]], None]]:
    """CSV, TSV or Parquet, by the name's ending. Chunks beyond a gigabyte wait on disk.

    In the first two, text that a spreadsheet would take for a formula gets the `mark` before it.
    """
    kind = ending(path)

    def text(name: str) -> str:
        # By its values alone, a column of text could pass for an enumeration, or if empty for numbers.
        return f"{name}::VARCHAR" if kind == ".parquet" else formulas.marked(f"{name}::VARCHAR", mark)

    with atomic(path.resolve()) as scratch, scratch_folder(scratch.parent) as spill:
        settings: dict[str, object] = {"memory_limit": "1GB", "temp_directory": str(spill), "threads": 2}
        try:
            with duckdb.connect(config=settings) as database:  # type: ignore[arg-type]
                database.execute("SET enable_progress_bar = false")

                def append(columns: Mapping[str, np.ndarray]) -> None:
                    database.register("chunk", {name: np.ascontiguousarray(column) for name, column in columns.items()})
                    cells = ", ".join(
                        f"{text(name)} AS {name}" if column.dtype == object else name
                        for name, column in columns.items()
                    )
                    database.execute(f"CREATE TABLE IF NOT EXISTS result AS SELECT {cells} FROM chunk LIMIT 0")
                    database.execute(f"INSERT INTO result SELECT {cells} FROM chunk")

                yield append
                result = database.table("result")
                if kind == ".parquet":
                    result.write_parquet(str(scratch))
                else:
                    separator, compression = "\t" if ".tsv" in kind else ",", "gzip" if ".gz" in kind else "none"
                    result.write_csv(str(scratch), header=True, sep=separator, compression=compression)
        except duckdb.Error as error:
            raise UserError(f"cannot write {path}: {error}") from None


@contextmanager
def array_writer(path: Path) -> Iterator[Callable[[np.ndarray], None]]:
    """A float32 `.npy` file. Its header has the same length whatever the number of rows."""
    with atomic(path.resolve()) as scratch, open(scratch, "wb") as file:
        count = 0

        def append(rows: np.ndarray) -> None:
            nonlocal count
            count += len(rows)
            file.seek(0)
            file.write(_npy_header((count, rows.shape[1])))
            file.seek(0, os.SEEK_END)
            file.write(np.ascontiguousarray(rows, "<f4").data)

        yield append


def _npy_header(shape: tuple[int, int]) -> bytes:
    """Of the format's version 1.0, which allows any padding."""
    start = np.lib.format.magic(1, 0)
    length = NPY_HEADER_BYTES - len(start) - 2
    text = repr({"descr": "<f4", "fortran_order": False, "shape": shape}).ljust(length - 1) + "\n"
    return start + length.to_bytes(2, "little") + text.encode()
