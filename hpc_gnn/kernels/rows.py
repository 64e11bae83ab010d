"""Node inputs: rows picked from a dense or a sparse table, without copying them."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor


@dataclass(frozen=True)
class DenseRows:
    """Stands for `table[index]`."""

    table: Tensor
    index: Tensor  # int32

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, rows: slice | Tensor) -> "DenseRows":
        return DenseRows(self.table, self.index[rows])

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.table.shape[1]

    def to_dense(self) -> Tensor:
        return self.table.index_select(0, self.index)

    def to(self, device: torch.device) -> "DenseRows | Tensor":
        return self if self.table.device == device else self.to_dense().to(device)


@dataclass(frozen=True)
class SparseRows:
    """Row i has `values` in `columns`, both from starts[i] to ends[i]."""

    starts: Tensor  # int64
    ends: Tensor
    columns: Tensor  # int32
    values: Tensor
    width: int

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: slice | Tensor) -> "SparseRows":
        return replace(self, starts=self.starts[rows], ends=self.ends[rows])

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.width

    def packed(self) -> "SparseRows":
        """The same rows, lying one after the other in arrays of their own."""
        _, entries = expand(self.starts, self.ends)
        counts = self.ends - self.starts
        ends = counts.cumsum(0)
        return SparseRows(ends - counts, ends, self.columns[entries], self.values[entries], self.width)

    def to_dense(self) -> Tensor:
        rows, entries = expand(self.starts, self.ends)
        places = rows, self.columns[entries].long()
        return self.values.new_zeros(self.shape).index_put_(places, self.values[entries], accumulate=True)

    def to(self, device: torch.device) -> "SparseRows":
        if self.values.device == device:
            return self
        own = self.packed()
        return SparseRows(*(part.to(device) for part in (own.starts, own.ends, own.columns, own.values)), self.width)


Rows = Tensor | DenseRows | SparseRows


def expand(starts: Tensor, ends: Tensor) -> tuple[Tensor, Tensor]:
    """For each entry of the ranges from `starts` to `ends`: which range it is in, and its position."""
    counts = ends - starts
    rows = torch.repeat_interleave(counts)
    return rows, torch.arange(len(rows), device=rows.device) + (ends - counts.cumsum(0))[rows]


def table_and_lookup(rows: Tensor | DenseRows) -> tuple[Tensor, Tensor | None]:
    return (rows.table, rows.index) if isinstance(rows, DenseRows) else (rows, None)


def pick(x: Rows, index: Tensor) -> Any:
    """`x[index]` without a copy."""
    return DenseRows(x, index) if isinstance(x, Tensor) else x[index]
