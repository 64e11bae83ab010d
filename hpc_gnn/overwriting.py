"""What a command may write over: only an earlier output of its own kind. Every command asks here before it writes."""

import csv
import glob
import gzip
import hashlib
import re
from collections.abc import Callable, Iterable
from itertools import islice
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


class Input(NamedTuple):
    """A file that was read. It is known by its content too, since folders get moved."""

    path: str  # absolute; or only the file's name, which then stands for it in any folder
    content: str

    @staticmethod
    def of(path: Path) -> Input:
        return Input(str(path.resolve()), _content(path))


def _is_among(path: Path, inputs: Iterable[Input]) -> bool:
    own = Input.of(path)
    return any(given.path in (own.path, path.name) or given.content == own.content for given in inputs)


def _content(path: Path) -> str:
    """A name for a file by its size and its top."""
    return f"{path.stat().st_size}-{hashlib.sha256(_top(path, 1 << 16)).hexdigest()[:16]}"


def check_file(path: Path, kind: Output, inputs: Iterable[Input] = (), *, overwrite: bool = True) -> None:
    """Refuse a path at which an output of this `kind` would destroy something else."""
    if path.is_dir():
        raise UserError(f"{path} is a folder. Name a file with --out.")
    for place in path.absolute(), path.resolve():
        if place.name in (run_folder.MARKER, *run_folder.FILES) and run_folder.is_run(place.parent):
            raise UserError(f"{path} is part of the run {place.parent}. Choose another --out.")
    if path.is_file() and path.stat().st_size and _is_among(path, inputs):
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
        top = _top(path, NPY_HEADER_BYTES)
        return top.startswith(b"\x93NUMPY") and top.endswith(b" " * 64 + b"\n")
    names, scores = _names_and_scores(path)
    # Users' own edges may have a score too, but rarely one from 0 to 1 with all of a float's digits.
    are_ours = all(0 <= score <= 1 for score in scores) and any(len(repr(score)) > 12 for score in scores)
    return bool(_OUR_COLUMNS.fullmatch(",".join(names))) and (are_ours or not scores)


def _names_and_scores(path: Path) -> tuple[list[str], list[float]]:
    """A table's columns, and the top of the one called `score`."""
    import duckdb

    try:
        if ending(path) == ".parquet":
            with duckdb.connect() as database:
                table = database.read_parquet(glob.escape(str(path.absolute())), hive_partitioning=False)
                names, rows = table.columns, table.limit(20).fetchall()
        else:
            with (gzip.open if ending(path).endswith(".gz") else open)(
                path, "rt", encoding="utf-8", newline=""
            ) as file:
                names, *rows = islice(csv.reader(file, delimiter="\t" if ".tsv" in ending(path) else ","), 20)  # type: ignore[assignment]
        return names, [float(row[names.index("score")]) for row in rows if "score" in names]
    except OSError, ValueError, TypeError, IndexError, EOFError, csv.Error, duckdb.Error:
        return [], []


def _top(path: Path, size: int) -> bytes:
    with open(path, "rb") as file:
        return file.read(size)


def _holds_a_graph(path: Path) -> bool:
    """One that is too damaged to open still names its maker near the top."""
    kind = kind_of(path)
    return kind in ("graph", "collection") or (
        kind is None and _top(path, 4) == b"\x89HDF" and b"hpc-gnn" in _top(path, 8192)
    )


def _holds_a_plot(path: Path) -> bool:
    """Release 0.1 did not sign its plots, but it always wrote all three."""
    top = _top(path, 256)
    unsigned = b"Software\0Matplotlib" in top and all(path.with_name(name).exists() for name in PLOTS)
    return unsigned or f"Software\0{PLOT_MAKER}".encode() in top


PREDICTIONS = Output("predictions", (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet", ".npy"), _holds_predictions)
GRAPH = Output("a graph", (".h5", ".hdf5", ".hdf", ""), _holds_a_graph)
PLOT = Output("a plot", (".png",), _holds_a_plot)
