"""What a command may write over: only an earlier output of its own kind. Every command asks here before it writes."""

import glob
import gzip
import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from hpc_gnn import run_folder, scratch
from hpc_gnn.errors import UserError
from hpc_gnn.hdf5 import kind_of

# Embeddings and features are both tables of float32. Ours have more padding in their header than NumPy writes.
NPY_HEADER_BYTES = 192
PLOT_MAKER = "hpc-gnn"
PLOTS = ("curves.png", "bytes.png", "phases.png")
_OUR_COLUMNS = re.compile(r"(source,target,score|(node(,side)?|graph),(label,probability|x0(,x\d+)*))(,approximate)?")


class Output(NamedTuple):
    """A kind of file that commands write."""

    noun: str
    endings: tuple[str, ...]
    holds_one: Callable[[Path], bool]


def check_file(path: Path, kind: Output, inputs: Iterable[Path] = (), *, overwrite: bool = True) -> None:
    """Refuse a path at which an output of this `kind` would destroy something else."""
    if path.is_dir():
        raise UserError(f"{path} is a folder. Name a file with --out.")
    for place in path.absolute(), path.resolve():
        if place.name in (run_folder.MARKER, *run_folder.FILES) and run_folder.is_run(place.parent):
            raise UserError(f"{path} is part of the run {place.parent}. Choose another --out.")
    if path.exists() and any(os.path.exists(given) and path.samefile(given) for given in inputs):
        raise UserError(f"{path} is one of the input files. Choose another --out.")
    if ending(path) not in kind.endings:
        endings = ", ".join(filter(None, kind.endings))
        raise UserError(f"cannot write {kind.noun} as {path.name}. Give --out one of the endings {endings}.")
    if not path.exists():
        return
    if not path.is_file() or (path.stat().st_size and not kind.holds_one(path)):
        raise UserError(
            f"{path} exists, and does not hold {kind.noun} that hpc-gnn wrote. Choose another --out, or remove it."
        )
    if not overwrite:
        raise UserError(f"{path} exists. Choose another --out, or replace it with --overwrite.")


def check_run_folder(folder: Path) -> None:
    """Refuse a folder in which a run would destroy something else."""
    if not folder.exists() or run_folder.is_run(folder):
        return
    if not folder.is_dir():
        raise UserError(f"{folder} is a file, but a run is a folder. Choose another --out.")
    for path in sorted(folder.iterdir()):
        if not path.name.startswith((scratch.PREFIX, run_folder.LOCK)):
            raise UserError(
                f"{folder} is neither an empty folder nor a run: hpc-gnn did not write its {path.name}. "
                "Choose another --out."
            )


def ending(path: Path) -> str:
    """In lower case, with the one before `.gz`."""
    suffixes = [suffix.lower() for suffix in path.suffixes]
    return "".join(suffixes[-2:] if suffixes[-1:] == [".gz"] else suffixes[-1:])


def _holds_predictions(path: Path) -> bool:
    if ending(path) == ".npy":
        with open(path, "rb") as file:
            top = file.read(NPY_HEADER_BYTES)
        return top.startswith(b"\x93NUMPY") and top.endswith(b" " * 64 + b"\n")
    return bool(_OUR_COLUMNS.fullmatch(",".join(_column_names(path))))


def _column_names(path: Path) -> Sequence[str]:
    import duckdb

    try:
        if ending(path) == ".parquet":
            with duckdb.connect() as database:
                return database.read_parquet(glob.escape(str(path.absolute())), hive_partitioning=False).columns
        with (gzip.open if ending(path).endswith(".gz") else open)(path, "rb") as file:
            return re.split("[,\t]", file.readline(1 << 20).decode().rstrip("\n"))
    except OSError, ValueError, EOFError, duckdb.Error:
        return []


def _holds_a_plot(path: Path) -> bool:
    """Release 0.1 did not sign its plots, but it always wrote all three."""
    with open(path, "rb") as file:
        top = file.read(256)
    unsigned = b"Software\0Matplotlib" in top and all(path.with_name(name).exists() for name in PLOTS)
    return unsigned or f"Software\0{PLOT_MAKER}".encode() in top


PREDICTIONS = Output("predictions", (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet", ".npy"), _holds_predictions)
GRAPH = Output("a graph", (".h5", ".hdf5", ".hdf", ""), lambda path: kind_of(path) in ("graph", "collection"))
PLOT = Output("a plot", (".png",), _holds_a_plot)
