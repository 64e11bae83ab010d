"""What the tasks on one large graph share: a part of it on each rank."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from hpc_gnn.comm.channel import Channel
from hpc_gnn.comm.resident import default_room
from hpc_gnn.inference.collect import Items
from hpc_gnn.inference.embed import Embedder
from hpc_gnn.inference.hurried import HurriedEmbedder
from hpc_gnn.kernels.tuning import on_cpu
from hpc_gnn.sampling.cover import SummingHops
from hpc_gnn.sampling.device_draw import DeviceDraw
from hpc_gnn.sampling.draw import HostDraw
from hpc_gnn.sampling.hops import Hops, to_owners
from hpc_gnn.sampling.learned import LearnedRows
from hpc_gnn.sampling.sampler import Sampler
from hpc_gnn.tasks.task import Job, Task


class PartedTask(Task):
    def __init__(self, job: Job, classes: int = 0) -> None:
        self.part, outline = job.part, job.files.outline
        super().__init__(job, replace(outline, features=outline.features or job.options.embedding_width), classes)
        self.learned = None if outline.features else LearnedRows(self._draw, job.options)
        self.deadline: float | None = None  # for ghosts in inference; to be set before that begins

    @property
    def own_nodes(self) -> np.ndarray:
        return np.arange(self.part.low, self.part.high, dtype=np.int32)

    @property
    def items(self) -> Items:
        return Items(self.job.world, self.part.original, self.part.nodes)

    def node_state(self) -> dict[str, Tensor]:
        return {} if self.learned is None else {"values": self.learned.values, "squares": self.learned.squares}

    def after_backward(self, loss_scale: Tensor | None) -> None:
        if self.learned is not None:
            self.learned.step(loss_scale)

    @cached_property
    def embedder(self) -> Embedder | HurriedEmbedder:
        hops = replace(self._hops(exchange=False), describe_sources=self.encoder.stack[0].needs_source_degrees)
        if self.deadline is not None and self.job.world.size > 1:
            return HurriedEmbedder(hops, self.encoder, self.learned, self.deadline)
        return Embedder(self._whole_hops(hops, self.job.world), self.encoder, self.learned, self.job.options.spill_dir)

    def _whole_hops(self, hops: Hops, planning: Channel) -> Hops | SummingHops:
        """For whole lists, with fresh ghosts."""
        if self.encoder.stack[0].only_sums and planning.size > 1 and not self.part.weighted:
            return SummingHops(self._draw, planning)
        return replace(hops, connect=to_owners(self._draw, planning))

    @cached_property
    def _draw(self) -> HostDraw:
        part, options, device = self.part, self.job.options, self.job.device
        if on_cpu(torch.empty(0, device=device)):
            return HostDraw(part, device)
        room = default_room(part, device)
        return DeviceDraw(part, device, room if options.device_cache_mb < 0 else 1e6 * options.device_cache_mb)

    def _hops(self, *, exchange: bool) -> Hops:
        options, connect = self.job.options, to_owners(self._draw, self.job.world.prefetch) if exchange else None
        visited = options.walk_neighbours if options.model == "pinsage" else 0
        return Hops(self._draw, connect, self.encoder.describe_sources, visited)

    def _sampler(self, hops: list[Hops], *, exchange_ends: bool) -> Sampler:
        options, inputs = self.job.options, self._draw.inputs if self.learned is None else self.learned.plan
        ends = self._hops(exchange=exchange_ends)
        return Sampler(ends, hops, options.fanout, options.seed, options.edge_budget, inputs)
