"""Moving rows between their owners and the ranks that need copies."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hpc_gnn.comm.channel import Channel, wait
from hpc_gnn.comm.staging import Staged
from hpc_gnn.kernels import primitives
from hpc_gnn.kernels.aggregate import sum_lists
from hpc_gnn.kernels.block import Adjacency
from hpc_gnn.kernels.linear import as_tensor
from hpc_gnn.kernels.primitives import Scales
from hpc_gnn.kernels.rows import DenseRows, pick, table_and_lookup


@dataclass
class GhostExchange:
    """For sources laid out as [local | ghosts], with the ghosts in the order of their owners.

    With `runs`, each row that is sent is the sum of a run of `wanted`, and the owner applies the sources' factors.
    """

    channel: Channel
    local: int
    ghost_counts: np.ndarray  # by owner
    wanted: Tensor  # int32, the local rows that other ranks hold as ghosts, in the order of those ranks
    wanted_counts: np.ndarray  # of the rows sent
    runs: Tensor | None = None
    _pending: tuple[list[Any], Staged] | None = None

    @property
    def ghosts(self) -> int:
        return int(self.ghost_counts.sum())

    @cached_property
    def _returns(self) -> Adjacency:
        """For each local row, the sent rows that it is in."""
        runs = torch.arange(len(self.wanted) + 1, device=self.wanted.device) if self.runs is None else self.runs
        return Adjacency(runs, self.wanted, self.local).transposed[0]

    def start(self, local: Tensor | DenseRows, factors: Tensor | None = None) -> Tensor:
        """Begin sending, and return the rows of all sources. The ghosts' are valid after `finish`. Collective.

        The backward pass adds each ghost's gradient to its owner's row.
        """
        return _Exchange.apply(self, *table_and_lookup(local), None if self.runs is None else factors)

    def finish(self) -> None:
        if self._pending is not None:
            (requests, arrived), self._pending = self._pending, None
            with self.channel.ledger.timing("exchanging"):
                wait(requests)
            arrived.write_back()

    def _post(self, rows: Tensor, counts: np.ndarray, into: Tensor, into_counts: np.ndarray) -> None:
        arrived = Staged(into, write_only=True)
        requests = self.channel.start_swap(Staged(rows).buffer(), counts, arrived.buffer(), into_counts, "activations")
        self._pending = requests, arrived

    def send(self, local: Tensor | DenseRows, ghosts: Tensor, factors: Tensor | None = None) -> None:
        """Begin sending the rows that others want, and filling `ghosts`."""
        if self.runs is None:
            rows = as_tensor(pick(local, self.wanted))
        else:
            rows = ghosts.new_empty(len(self.runs) - 1, ghosts.shape[1])
            sum_lists(Adjacency(self.runs, self.wanted, self.local), local, rows, scales=Scales(source=factors))
        self._post(rows, self.wanted_counts, ghosts, self.ghost_counts)

    def add_back(self, grad: Tensor, factors: Tensor | None) -> Tensor:
        """The local rows of `grad`, each plus the rows that its ghosts have on other ranks."""
        returned = grad.new_empty(int(self.wanted_counts.sum()), grad.shape[1])
        self._post(grad[self.local :], self.ghost_counts, returned, self.wanted_counts)
        lists = self._returns
        self.finish()
        out = grad.new_empty(self.local, grad.shape[1])
        return sum_lists(lists, returned, out, scales=Scales(row=factors), base=grad[: self.local])


class _Exchange(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, exchange: GhostExchange, table: Tensor, lookup: Tensor | None, factors: Any) -> Tensor:
        ctx.exchange, ctx.factors = exchange, factors
        out = table.new_empty(exchange.local + exchange.ghosts, table.shape[1])
        local = table.detach() if lookup is None else DenseRows(table, lookup)
        exchange.send(local, out.data[exchange.local :], factors)
        primitives.copy_rows(local, out[: exchange.local])
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return None, ctx.exchange.add_back(grad.contiguous(), ctx.factors), None, None
