"""A model's weights as plain HDF5 arrays, so that loading runs no code."""

from pathlib import Path

import torch
from torch import nn

from hpc_gnn.errors import UserError
from hpc_gnn.files import create_hdf5, open_hdf5


def save_model(model: nn.Module, path: Path, step: int) -> None:
    with create_hdf5(path, "model") as file:
        file.attrs["step"] = step
        file.create_group("weights").update({name: value.cpu().numpy() for name, value in model.state_dict().items()})


def load_model(model: nn.Module, path: Path) -> None:
    with open_hdf5(path, "model") as file:
        try:
            model.load_state_dict({name: torch.as_tensor(value[()]) for name, value in file["weights"].items()})
        except (OSError, KeyError, RuntimeError) as error:
            cause = " ".join(str(error).split())[:200]
            raise UserError(f"{path} is damaged, or does not fit the run's config.toml: {cause}") from None
