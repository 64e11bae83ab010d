"""Result files, written a chunk at a time. Each gets its name only once it is complete."""

import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import duckdb
import numpy as np

from hpc_gnn.errors import UserError
from hpc_gnn.files import atomic


@contextmanager
def table_writer(path: Path) -> Iterator[Callable[[Mapping[str, np.ndarray]], None]]:
    """CSV, or what the name ends in: .tsv, .csv.gz or .parquet. Chunks beyond a gigabyte wait on disk."""
    with atomic(path) as scratch, tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as spill:
        settings: dict[str, object] = {"memory_limit": "1GB", "temp_directory": spill, "threads": 2}
        try:
            with duckdb.connect(config=settings) as database:  # type: ignore[arg-type]
                database.execute("SET enable_progress_bar = false")

                def append(columns: Mapping[str, np.ndarray]) -> None:
                    database.register("chunk", {name: np.ascontiguousarray(column) for name, column in columns.items()})
                    # By its values alone, a column of text could pass for an enumeration, or if empty for numbers.
                    cells = ", ".join(
                        f"{name}::VARCHAR AS {name}" if column.dtype == object else name
                        for name, column in columns.items()
                    )
                    database.execute(f"CREATE TABLE IF NOT EXISTS result AS SELECT {cells} FROM chunk LIMIT 0")
                    database.execute(f"INSERT INTO result SELECT {cells} FROM chunk")

                yield append
                result, suffixes = database.table("result"), [suffix.lower() for suffix in path.suffixes]
                if suffixes[-1:] == [".parquet"]:
                    result.write_parquet(str(scratch.absolute()))
                else:
                    result.write_csv(str(scratch.absolute()), header=True, sep="\t" if ".tsv" in suffixes else ",")
        except duckdb.Error as error:
            raise UserError(f"cannot write {path}: {error}") from None


@contextmanager
def array_writer(path: Path) -> Iterator[Callable[[np.ndarray], None]]:
    """A float32 `.npy` file. Its header has the same length whatever the number of rows."""
    with atomic(path) as scratch, open(scratch, "wb") as file:
        count = 0

        def append(rows: np.ndarray) -> None:
            nonlocal count
            count += len(rows)
            file.seek(0)
            header = {"descr": "<f4", "fortran_order": False, "shape": (count, rows.shape[1])}
            np.lib.format.write_array_header_1_0(file, header)
            file.seek(0, os.SEEK_END)
            file.write(np.ascontiguousarray(rows, "<f4").data)

        yield append
