import pytest

from hpc_gnn.graph.load import Source, load_graph
from hpc_gnn.graph.reading import Reading


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def read(tmp_path):
    return lambda graph, encoding=None, **options: load_graph(
        Source(graph, **options), tmp_path / "cache", Reading(encoding=encoding)
    )
