"""Ghost rows that are refreshed only now and then, in the background."""

from dataclasses import dataclass

import torch
from torch import Tensor

from hpc_gnn.comm.ghosts import GhostExchange
from hpc_gnn.kernels.linear import as_tensor
from hpc_gnn.kernels.rows import DenseRows


class StaleGhosts:
    """One layer's copies of all the ghosts of a whole part. They pass no gradient back to their owners."""

    def __init__(self, exchange: GhostExchange) -> None:
        self._exchange = exchange
        self._arriving: Tensor | None = None
        self._due = False
        self.rows: Tensor | None = None

    @property
    def empty(self) -> bool:
        return self.rows is None

    def next_step(self, refresh: bool) -> None:
        """Take in the rows that are under way. With `refresh`, the next `start` sends new ones. Collective."""
        self.settle()
        self._due = refresh

    def settle(self) -> None:
        if self._arriving is not None:
            self._exchange.finish()
            self.rows, self._arriving = self._arriving, None

    def start(self, local: Tensor | DenseRows, factors: Tensor | None = None) -> Tensor:
        local = as_tensor(local)
        if self._due:
            self._arriving, self._due = local.new_empty(self._exchange.ghosts, local.shape[1]), False
            self._exchange.send(local.detach(), self._arriving)
            if self.rows is None:  # there are no older copies to go on with
                self.settle()
        assert self.rows is not None
        return torch.cat([local, self.rows.to(local.dtype)])

    def finish(self) -> None:
        """Nothing is waited for."""


@dataclass
class SomeStaleGhosts:
    """The ghosts of a sampled block, looked up among those of the whole part."""

    copies: StaleGhosts
    places: Tensor

    def start(self, local: Tensor | DenseRows, factors: Tensor | None = None) -> Tensor:
        rows = self.copies.rows
        assert rows is not None
        local = as_tensor(local)
        return torch.cat([local, rows.index_select(0, self.places).to(local.dtype)])

    def finish(self) -> None:
        """Nothing is waited for."""
