"""One layer's view of a graph."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol, cast

import torch
from torch import Tensor

from hpc_gnn.kernels import primitives
from hpc_gnn.kernels.rows import DenseRows, Rows, list_of_entries


@dataclass
class Adjacency:
    """A bipartite CSR: for each destination, the positions of its neighbours among the sources.

    The destinations are the first sources. The last `ghosts` sources belong to other ranks.
    """

    indptr: Tensor  # int64
    indices: Tensor  # int32
    sources: int
    ghosts: int = 0

    @property
    def destinations(self) -> int:
        return len(self.indptr) - 1

    @cached_property
    def counts(self) -> Tensor:
        return self.indptr.diff()

    @cached_property
    def transposed(self) -> tuple[Adjacency, Tensor]:
        """The lists of the sources, and for each of their entries its position in `indices`."""
        indptr, indices, edges = primitives.transpose(self.indptr, self.indices, self.sources)
        return Adjacency(indptr, indices, self.destinations), edges

    @cached_property
    def with_loops(self) -> Adjacency:
        """The same lists, each led by its own destination."""
        own = torch.arange(len(self.indptr), device=self.indptr.device)
        indptr, entries = self.indptr + own, len(self.indices)
        places = list_of_entries(self.indptr, entries) + torch.arange(1, entries + 1, device=own.device)
        indices = self.indices.new_empty(entries + self.destinations).scatter_(0, places, self.indices)
        indices.scatter_(0, indptr[:-1], own[:-1].int())
        return replace(self, indptr=indptr, indices=indices)

    def only(self, entries: Tensor) -> Adjacency:
        """The lists of the given entries, which ascend."""
        return replace(self, indptr=torch.searchsorted(entries, self.indptr), indices=self.indices[entries])

    def relative(self, weights: Tensor) -> Tensor:
        """[entries, 1] of weights, each divided by its list's mean."""
        entries = torch.arange(len(weights), dtype=torch.int32, device=weights.device)
        sums = primitives.gather_sum(
            self.indptr[:-1], self.indptr[1:], entries, weights, weights.new_empty(self.destinations, 1)
        )
        return weights * (self.counts[:, None] / sums).repeat_interleave(self.counts, 0, output_size=len(weights))

    @cached_property
    def interior_and_boundary(self) -> tuple[Tensor, Tensor]:
        """The destinations without a ghost among their neighbours, and the others."""
        seen = torch.cat([self.indptr[:1], (self.indices >= self.sources - self.ghosts).cumsum(0)])
        interior = seen[self.indptr].diff() == 0
        return interior.nonzero()[:, 0].int(), (~interior).nonzero()[:, 0].int()


class Side(NamedTuple):
    adjacency: Adjacency
    weights: Tensor
    edge_features: Tensor | None


class Exchange(Protocol):
    """Brings in the rows of a block's ghosts."""

    def start(self, local: Tensor | DenseRows, factors: Tensor | None = None) -> Tensor:
        """The rows of all sources, given the local ones. The ghosts' are valid after `finish`. Collective.

        Ghosts that are partial sums come with the `factors` of their terms applied, and have a degree of 0.
        """

    def finish(self) -> None:
        """Wait for the rows under way, if there are any."""


@dataclass
class Block:
    """A sampled hop, a whole part or a chunk of one: a layer cannot tell them apart."""

    adjacency: Adjacency
    ids: Tensor  # int32, the original ids of the sources; of the destinations alone if no layer needs more
    degrees: Tensor  # float32, their whole-graph degrees less the hidden edges
    exchange: Exchange | None = None
    edge_features: Tensor | None = None  # a row for each of `adjacency.indices`
    key: int = 0  # for this layer's dropout in this step
    weights: Tensor | None = None  # [entries, 1], with a mean of 1 in each list
    sides: tuple[Side, ...] = ()  # of a directed graph: the arcs that leave the destinations, and those that arrive
    ratios: Tensor | None = None
    whole_lengths: Tensor | None = None  # of lists in which partial sums stand for several neighbours

    @property
    def lengths(self) -> Tensor:
        """How many neighbours each destination sums over, or 1 for none."""
        return (self.adjacency.counts if self.whole_lengths is None else self.whole_lengths).clamp(min=1)

    def by_direction(self) -> list[Block]:
        """For rows that have been exchanged already."""
        ratios = self.unsampled_ratios()
        return [replace(self, exchange=None, ratios=ratios, **side._asdict()) for side in self.sides]

    def destination_rows[AnyRows: Rows](self, x: AnyRows) -> AnyRows:
        """The first rows of `x`. A slice that keeps all is avoided, as its gradient would cost a copy."""
        return x if len(x) == self.adjacency.destinations else cast(AnyRows, x[: self.adjacency.destinations])

    def unsampled_ratios(self) -> Tensor:
        """What scales the sum over a sampled or thinned list up to the whole list's length."""
        if self.ratios is not None:
            return self.ratios
        return self.destination_rows(self.degrees) / self.lengths
