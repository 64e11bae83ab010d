"""A name for the code behind a cached result, so that the result is stale once any of that code changes."""

import functools
import hashlib
import re
from importlib import metadata
from pathlib import Path

_PACKAGE = Path(__file__).parent
# Both `import hpc_gnn.a` and `from hpc_gnn.a import b, c`, also inside a function. `b` may be a module.
_IMPORT = re.compile(r"^ *(?:from|import) hpc_gnn\b([\w.]*)(?: import (\([^)]*\)|.*))?", re.MULTILINE)


@functools.cache
def code_version(module: str, *libraries: str) -> str:
    """It changes with the module, with all of the package that it imports in turn, and with the libraries' releases."""
    first = _file(module.split(".")[1:])
    files, waiting = set(), [first] if first else []
    while waiting:
        file = waiting.pop()
        if file not in files:
            files.add(file)
            waiting += _imported(file)
    digest = hashlib.sha256(repr([metadata.version(library) for library in libraries]).encode())
    for file in sorted(files):
        digest.update(_source(file).encode())
    return digest.hexdigest()[:12]


@functools.cache
def _source(file: Path) -> str:
    return file.read_text(encoding="utf-8")


@functools.cache
def _imported(file: Path) -> list[Path]:
    modules = []
    for module, names in _IMPORT.findall(_source(file)):
        parts = module.split(".")[1:]
        modules += [parts, *([*parts, name] for name in re.findall(r"\w+", names))]
    return [found for parts in modules if (found := _file(parts))]


def _file(parts: list[str]) -> Path | None:
    """The source of a module below the package. The package's own `__init__` only lists the API, so it is none."""
    if not parts:
        return None
    path = _PACKAGE.joinpath(*parts)
    return next((file for file in (path.with_suffix(".py"), path / "__init__.py") if file.is_file()), None)
