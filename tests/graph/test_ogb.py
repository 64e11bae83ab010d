import os
import shutil

import numpy as np
import pytest
import torch

from hpc_gnn import UserError
from hpc_gnn.graph import ogb
from hpc_gnn.graph.describe import describe


@pytest.fixture
def collab(tmp_path):
    """A small graph in the published layout."""
    folder = tmp_path / "site/collab"
    (folder / "raw").mkdir(parents=True), (folder / "split/time").mkdir(parents=True)
    tables = {
        "num-node-list": [5], "num-edge-list": [3], "edge": [[1, 0], [1, 2], [0, 1]], "edge_weight": [1, 2, 3],
        "edge_year": [2001, 2002, 1999], "node-feat": np.arange(1, 11).reshape(5, 2),
    }  # fmt: skip
    for name, values in tables.items():
        np.savetxt(folder / f"raw/{name}.csv.gz", values, "%d", ",")
    torch.save({"edge": np.array([[2, 1], [3, 2]]), "edge_neg": np.array([[4, 0]])}, folder / "split/time/valid.pt")
    torch.save({"edge": torch.tensor([[4, 3]])}, folder / "split/time/test.pt")
    return folder


def test_a_named_set_is_downloaded_and_keeps_its_official_pairs(collab, read, tmp_path, monkeypatch):
    shutil.make_archive(collab, "zip", collab.parent, "collab")
    monkeypatch.setattr(ogb, "URL", collab.parent.as_uri() + "/{}.zip")
    monkeypatch.setenv("HPC_GNN_DATA", str(tmp_path / "data"))
    graph = read("ogbl-collab")
    assert graph.edges.tolist() == [[0, 1], [1, 2], [2, 3], [3, 4]] and graph.features.shape == (5, 2)
    assert graph.given.training.tolist() == [True, True, False, False]
    assert (graph.weights[:2].tolist(), graph.times[:2].tolist()) == ([4, 2], [1999, 2002])
    assert graph.given.positives["valid"].tolist() == [[2, 1], [3, 2]]
    assert {role: pairs.tolist() for role, pairs in graph.given.negatives.items()} == {"valid": [[4, 0]]}
    with pytest.raises(UserError, match="cannot download ogbl-ppa"):
        read("ogbl-ppa")


class MakesAFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("zipped", [True, False])
def test_a_split_file_holds_arrays_and_runs_no_code(collab, read, tmp_path, zipped):
    def save(pairs):
        torch.save({"edge": pairs}, collab / "split/time/test.pt", _use_new_zipfile_serialization=zipped)

    for pairs in np.asfortranarray([[4, 3], [0, 2]], ">i4"), torch.tensor([[4, 3], [0, 2]]):
        save(pairs)
        assert read(collab).given.positives["test"].tolist() == [[4, 3], [0, 2]]
    for pairs in MakesAFolder(tmp_path / "made"), np.array([[4, None]]):
        save(pairs)
        with pytest.raises(UserError, match=r"test\.pt is damaged, or holds more than arrays"):
            read(collab)
    assert not (tmp_path / "made").exists()


def test_a_node_split_and_labels(collab, read):
    for role, nodes in {"train": [0, 3], "valid": [1], "test": [4]}.items():
        (collab / f"split/time/{role}.pt").unlink(missing_ok=True)
        np.savetxt(collab / f"split/time/{role}.csv.gz", nodes, "%d")
    np.savetxt(collab / "raw/node-label.csv.gz", [1, 0, np.nan, 1, 0])
    graph = read(collab)
    assert (graph.roles.tolist(), graph.labels.tolist()) == ([0, 1, -1, 0, 2], [1, 0, -1, 1, 0])


def test_ddi_has_its_published_split(read, needs_data):
    needs_data("ogbl_ddi")
    info = describe(graph := read("ogbl-ddi"))
    assert [info[key] for key in ("nodes", "training_edges", "valid_edges", "features")] == [4267, 1067911, 133489, 0]
    assert [len(pool) for pool in graph.given.negatives.values()] == [101882, 95599]
