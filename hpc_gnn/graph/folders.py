"""Which files of a folder are input."""

from pathlib import Path

from hpc_gnn.errors import UserError
from hpc_gnn.files import CACHE_NAME
from hpc_gnn.overwriting import PLOTS
from hpc_gnn.run_folder import is_run


def files_below(root: Path) -> list[Path]:
    """A file, or a folder's files without hidden ones and without the caches, runs and plots that we keep there."""
    if not root.is_dir():
        return [root] if root.is_file() else []
    found = []
    for folder, subfolders, names in root.walk():
        subfolders[:] = [
            name for name in subfolders if not name.startswith(".") and name != CACHE_NAME and not is_run(folder / name)
        ]
        # A cache may have any name, but it holds only HDF5 files, and no table is one.
        found += [folder / name for name in names if name[0] != "." and not name.endswith(".h5") and name not in PLOTS]
    return sorted(file for file in found if file.is_file())


def table_files(path: Path) -> list[Path]:
    """A file, or a folder's parts without the markers and checksums that Spark leaves beside them."""
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise UserError(
            f"{path} is neither a regular file nor a folder." if path.exists() else f"{path} does not exist."
        )
    if is_run(path):
        raise UserError(f"{path} is a run, not a table. Its graph is {path / 'graph.h5'}.")
    if (path / "_temporary").is_dir():
        raise UserError(f"{path} holds _temporary, so the job that writes it has not finished.")
    files = [file for file in files_below(path) if not any(p.startswith("_") for p in file.relative_to(path).parts)]
    strays = [file for file in files if not file.name.startswith("part")]
    if 0 < len(strays) < len(files):
        raise UserError(f"{strays[0]} is not one of the parts in its folder. Move it elsewhere.")
    if not files:
        raise UserError(f"{path} is a folder without tables.")
    return files
