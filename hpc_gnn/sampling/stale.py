"""Blocks whose ghosts are old copies."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from hpc_gnn.comm.ghosts import GhostExchange
from hpc_gnn.comm.staging import upload
from hpc_gnn.comm.stale import SomeStaleGhosts, StaleGhosts
from hpc_gnn.comm.world import World
from hpc_gnn.kernels.block import Exchange
from hpc_gnn.sampling.hops import Connect
from hpc_gnn.sampling.sampler import WholePart


class StaleLayers:
    """Gives each layer of `whole` its own stale copies, which a pass over `whole` refreshes. Creation is collective."""

    def __init__(self, world: World, whole: WholePart) -> None:
        exchange = whole.blocks[0].exchange
        assert isinstance(exchange, GhostExchange)
        self.copies = [StaleGhosts(replace(exchange)) for _ in whole.blocks]
        whole.blocks = [replace(block, exchange=copies) for block, copies in zip(whole.blocks, self.copies)]
        for copies in self.copies:
            world.resources.callback(copies.settle)
        self._device = exchange.wanted.device
        self._order = np.argsort(whole.ghosts)
        self._ghosts = whole.ghosts[self._order]

    def next_step(self, refresh: bool) -> None:
        for copies in self.copies:
            copies.next_step(refresh)

    def state(self) -> dict[str, Tensor]:
        self.next_step(False)
        return {str(layer): copies.rows.float() for layer, copies in enumerate(self.copies) if copies.rows is not None}

    def restore(self, state: dict[str, Tensor]) -> None:
        for layer, rows in state.items():
            self.copies[int(layer)].rows = rows.to(self._device)

    def connect(self, layer: int) -> Connect:
        """For sampled blocks, which stop at the ghosts and ask nothing of their owners."""

        def look_up(owned: np.ndarray, ghosts: np.ndarray, _: np.ndarray) -> tuple[np.ndarray, Exchange]:
            places = self._order[np.searchsorted(self._ghosts, ghosts)]
            return owned, SomeStaleGhosts(self.copies[layer], upload(places, self._device))

        return look_up
