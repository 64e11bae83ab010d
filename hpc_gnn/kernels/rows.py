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

    def __getitem__(self, rows: slice | Tensor) -> DenseRows:
        return DenseRows(self.table, self.index[rows])

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.table.shape[1]

    def to_dense(self) -> Tensor:
        return self.table.index_select(0, self.index)


@dataclass(frozen=True)
class SparseRows:
    """Row i has `values` in `columns`, both from starts[i] to ends[i]."""

    starts: Tensor  # int64
    ends: Tensor
    columns: Tensor  # int32
    values: Tensor
    width: int
    entries: int  # no fewer than the rows have in all; known without asking the device

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: slice | Tensor) -> SparseRows:
        return replace(self, starts=self.starts[rows], ends=self.ends[rows])

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.width

    def with_entries(self, entries: int) -> SparseRows:
        return replace(self, entries=entries)

    def packed(self) -> SparseRows:
        """The same rows, lying one after the other in arrays of their own."""
        _, entries = expand(self.starts, self.ends)
        counts = self.ends - self.starts
        ends = counts.cumsum(0)
        return SparseRows(ends - counts, ends, self.columns[entries], self.values[entries], self.width, len(entries))

    def followed_by(self, other: SparseRows) -> SparseRows:
        shift = len(self.values)
        arrays = (other.starts + shift, other.ends + shift, other.columns, other.values)
        starts, ends, columns, values = map(torch.cat, zip((self.starts, self.ends, self.columns, self.values), arrays))
        return SparseRows(starts, ends, columns, values, self.width, self.entries + other.entries)

    def to_dense(self) -> Tensor:
        rows, entries = expand(self.starts, self.ends)
        places = rows, self.columns[entries].long()
        return self.values.new_zeros(self.shape).index_put_(places, self.values[entries], accumulate=True)


Rows = Tensor | DenseRows | SparseRows


def expand(starts: Tensor, ends: Tensor) -> tuple[Tensor, Tensor]:
    """For each entry of the ranges from `starts` to `ends`: which range it is in, and its position."""
    counts = ends - starts
    rows = torch.repeat_interleave(counts)
    return rows, torch.arange(len(rows), device=rows.device) + (ends - counts.cumsum(0))[rows]


def list_of_entries(indptr: Tensor, entries: int) -> Tensor:
    """For each entry of a CSR, the list that it is in. The work is even however long the lists are."""
    return torch.searchsorted(indptr[1:], torch.arange(entries, device=indptr.device), right=True)


def table_and_lookup(rows: Tensor | DenseRows) -> tuple[Tensor, Tensor | None]:
    return (rows.table, rows.index) if isinstance(rows, DenseRows) else (rows, None)


def pick(x: Rows, index: Tensor) -> Any:
    """`x[index]` without a copy."""
    return DenseRows(x, index) if isinstance(x, Tensor) else x[index]
