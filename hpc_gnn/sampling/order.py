"""The order in which an epoch visits its items."""

import numpy as np

from hpc_gnn.kernels.hashing import derive_key, shuffled


class Epochs:
    """Spreads one or several runs of items evenly over the same number of steps, so no last batch is tiny."""

    def __init__(self, counts: list[int], total_batch: int, seed: int) -> None:
        self._counts, self._seed = np.array(counts), seed
        self.steps = -(-sum(counts) // total_batch)

    def _bounds(self, step: int) -> list[np.ndarray]:
        return [-(-self._counts * (step % self.steps + done) // self.steps) for done in (0, 1)]

    def total(self, step: int) -> int:
        """The items of all runs in this step, or 1 if there are none."""
        firsts, lasts = self._bounds(step)
        return max(1, int((lasts - firsts).sum()))

    def key(self, step: int, run: int = 0) -> int:
        return derive_key(self._seed, "order", step // self.steps, run)

    def span(self, step: int, run: int = 0) -> tuple[int, int]:
        firsts, lasts = self._bounds(step)
        return int(firsts[run]), int(lasts[run])

    def items(self, step: int, run: int = 0) -> np.ndarray:
        """A run's items in this step, shuffled anew for each epoch."""
        return shuffled(self.key(step, run), self._counts[run], *self.span(step, run))
