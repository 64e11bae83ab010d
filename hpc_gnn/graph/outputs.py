"""Result files, written a chunk at a time. Each gets its name only once it is complete."""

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
                    database.execute(
                        "CREATE TABLE IF NOT EXISTS result AS FROM chunk LIMIT 0; INSERT INTO result FROM chunk"
                    )

                yield append
                result, suffixes = database.table("result"), [suffix.lower() for suffix in path.suffixes]
                if suffixes[-1:] == [".parquet"]:
                    result.write_parquet(str(scratch.absolute()))
                else:
                    result.write_csv(str(scratch.absolute()), header=True, sep="\t" if ".tsv" in suffixes else ",")
        except duckdb.Error as error:
            raise UserError(f"cannot write {path}: {error}") from None


@contextmanager
def array_writer(path: Path, shape: tuple[int, int]) -> Iterator[Callable[[np.ndarray], None]]:
    """A float32 `.npy` file."""
    with atomic(path) as scratch, open(scratch, "wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
        yield lambda rows: rows.astype("<f4", copy=False).tofile(file)
