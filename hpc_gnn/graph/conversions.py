"""The cache of converted input, so that raw files are read once."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields
from pathlib import Path

from hpc_gnn.code_version import code_version
from hpc_gnn.errors import UserError
from hpc_gnn.graph.folders import files_below
from hpc_gnn.graph.graph import Graph, fingerprint
from hpc_gnn.graph.named import named_folder
from hpc_gnn.graph.reading import Reading
from hpc_gnn.graph.source import Source
from hpc_gnn.graph.store import read_graph, write_graph
from hpc_gnn.scratch import sweep

_READ_WHOLE_BELOW = 1 << 20  # bytes; a small file can be rewritten within one tick of the file system's clock


def converted(
    source: Source, rows: int | None, earlier: Reading, cache: Path, convert: Callable[[], Graph], *, named: bool
) -> Graph:
    """What `convert` makes of the source, from the cache where that has it whole. A `named` source is a data set."""
    sweep(cache)
    state = _state(source, rows, named)
    with suppress(UserError):  # the file is absent or damaged
        return read_graph(_path(cache, state, earlier))
    with suppress(UserError):  # a resumed run can use what its first job converted
        graph = read_graph(_path(cache, state, Reading()))
        if _is_read_as(graph, earlier):
            return graph
    graph = convert()
    after = _state(source, rows, named)
    if after == state or named:  # a data set may have been downloaded meanwhile
        write_graph(graph, _path(cache, after, earlier))
    return graph


def _is_read_as(graph: Graph, earlier: Reading) -> bool:
    same_columns = Reading.of_report(graph.report).to_json() == earlier.to_json()
    same_classes = graph.classes is None or tuple(graph.classes.tolist()) == earlier.classes
    return same_columns and same_classes and graph.encoding in (None, earlier.encoding)


def _path(cache: Path, state: str, earlier: Reading) -> Path:
    return cache / f"converted-{fingerprint(state, earlier)}.h5"


def _state(source: Source, rows: int | None, named: bool) -> str:
    """It changes with the options, with any input file, and with the code that reads them."""
    roots = [*source.files(), *([named_folder(str(source))] if named else [])]
    try:
        files = [_file_state(file) for root in roots for file in files_below(root)]
    except OSError as error:
        raise UserError(f"cannot read {error.filename}: {error.strerror}.") from None
    options = [str(getattr(source, option.name)) for option in fields(source)]
    return fingerprint(code_version("hpc_gnn.graph.load", "duckdb", "networkx", "numpy", "scipy"), options, rows, files)


def _file_state(file: Path) -> str:
    status = file.stat()
    content = file.read_bytes() if status.st_size < _READ_WHOLE_BELOW else (status.st_mtime_ns, status.st_ctime_ns)
    return fingerprint(str(file.resolve()), status.st_size, content)
