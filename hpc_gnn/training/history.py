"""What a run has done so far. A checkpoint holds it as JSON."""

import statistics
from dataclasses import dataclass, field
from typing import Any

from hpc_gnn.comm.ledger import KINDS, PHASES


@dataclass
class Epoch:
    step: int = 0  # the run's last in it
    share: float = 0.0  # how much of it is done
    items: int = 0
    loss_sum: float = 0.0
    seconds: float = 0.0
    costs: dict[str, float] = field(default_factory=dict)  # the ledger's, summed over the ranks
    valid: dict[str, float] | None = None

    @property
    def loss(self) -> float:
        return self.loss_sum / max(1, self.items)

    def line(self, number: int) -> dict[str, Any]:
        """For metrics.jsonl."""
        moved = {kind: int(self.costs.get(kind, 0)) for kind in KINDS}
        line = {"epoch": number, "step": self.step, "loss": self.loss, "seconds": self.seconds, "bytes": moved}
        return line | ({"valid": self.valid} if self.valid else {})


@dataclass
class History:
    steps_per_epoch: int
    steps: int = 0
    position: int = 0  # of the next batch; it differs from `steps` once the batch size has changed
    epochs: list[Epoch] = field(default_factory=list)
    validations: list[dict[str, Any]] = field(default_factory=list)
    best: int = -1  # among the validations
    evaluating: float = 0.0
    elapsed: float = 0.0  # in the loop, as --max-time counts

    @staticmethod
    def from_record(record: dict[str, Any], steps_per_epoch: int) -> History:
        """At the same point of the same epoch, however many steps an epoch now has."""
        history = History(**record)
        history.epochs = [Epoch(**epoch) for epoch in record["epochs"]]
        whole, rest = divmod(history.position, history.steps_per_epoch)
        history.position = whole * steps_per_epoch + rest * steps_per_epoch // history.steps_per_epoch
        history.steps_per_epoch = steps_per_epoch
        return history

    @property
    def whole_epochs(self) -> int:
        return self.position // self.steps_per_epoch

    @property
    def misses(self) -> int:
        return len(self.validations) - 1 - self.best

    @property
    def validated(self) -> bool:
        return bool(self.validations) and self.validations[-1]["step"] == self.steps

    def advance(self, seconds: float) -> Epoch:
        if len(self.epochs) == self.whole_epochs:
            self.epochs.append(Epoch())
        self.steps, self.position = self.steps + 1, self.position + 1
        epoch = self.epochs[-1]
        epoch.step, epoch.share = self.steps, self.position / self.steps_per_epoch - (len(self.epochs) - 1)
        epoch.seconds, epoch.valid = epoch.seconds + seconds, None
        return epoch

    def figures(self, ranks: int) -> dict[str, Any]:
        """The loop's share of `result.json`."""
        measured, best = self.epochs[: self.whole_epochs] or self.epochs, self.validations[self.best]

        def per_epoch(name: str) -> float:
            return statistics.mean(epoch.costs.get(name, 0) / epoch.share for epoch in measured)

        return {
            "epochs": len(self.epochs),
            "steps": self.steps,
            "steps_per_epoch": self.steps_per_epoch,
            "best_epoch": best["epoch"],
            "best_step": best["step"],
            "seconds": {"train": sum(epoch.seconds for epoch in self.epochs), "evaluate": self.evaluating},
            "seconds_per_epoch": statistics.median(epoch.seconds / epoch.share for epoch in measured),
            "phase_seconds_per_epoch": {phase: per_epoch(phase) / ranks for phase in PHASES},
            "items_per_epoch": round(statistics.mean(epoch.items / epoch.share for epoch in measured)),
            "work_seconds_per_epoch": {"mean": per_epoch("work") / ranks, "busiest": per_epoch("busiest")},
            "rounds_per_epoch": per_epoch("rounds") / ranks if ranks > 1 else 0,
            "bytes_per_epoch": {kind: round(per_epoch(kind)) for kind in KINDS},
            "epoch_extrapolated": not self.whole_epochs,
        }
