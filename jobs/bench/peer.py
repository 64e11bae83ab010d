"""What the DGL and PyG workers share: the data, the decoder, and data parallelism over gloo on loopback."""

import datetime
import functools
import itertools
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from protocol import HIDDEN, fastest, peak_memory, serve, timed
from torch import Tensor, distributed, nn
from torch.nn import functional


class Worker:
    def __init__(self) -> None:
        self.case = case = json.loads(sys.argv[1])
        self.rank, self.size = case["rank"], case["processes"]
        self.closing = ExitStack()
        torch.set_num_threads(case["threads"])
        torch.manual_seed(self.rank)
        if self.size > 1:
            os.environ["GLOO_SOCKET_IFNAME"] = "lo"
            meeting, patience = f"file://{case['meeting']}", datetime.timedelta(hours=1)
            distributed.init_process_group("gloo", meeting, patience, self.size, self.rank)
        with np.load(case["arrays"]) as arrays:
            self.data = {name: torch.from_numpy(arrays[name]) for name in arrays}
        self.x = self.data["x"]
        edges = self.data.pop("edges").long().T
        self.edges = torch.cat([edges, edges.flip(0)], dim=1)  # edge i's reverse is edge i + len / 2

    def share(self, value: Any) -> Any:
        values = [value]
        if self.size > 1:
            distributed.broadcast_object_list(values)
        return values[0]

    def adam(self, model: nn.Module, lr: float) -> torch.optim.Optimizer:
        try:
            return torch.optim.Adam(model.parameters(), lr, fused=True)
        except RuntimeError:  # older releases fuse it on GPUs only
            return torch.optim.Adam(model.parameters(), lr, foreach=True)

    def serve_link(self, encoders: list[nn.Module], loader: Iterable[Any]) -> None:
        """An encoder maps a batch to the embeddings of its sources, targets and negatives. The fastest is timed."""
        batches = itertools.chain.from_iterable(itertools.repeat(loader))
        models = {self._link_step(model, batches): model for model in map(LinkModel, encoders)}
        step = fastest(list(models), self.share)

        @torch.no_grad()
        def scores(_: int) -> list[float]:
            """Of the validation pairs, from exact embeddings."""
            embeddings = models[step].encoder.embed_all()
            sources, targets = self.data["pairs"].long().T
            return models[step].decoder(embeddings[sources] * embeddings[targets])[:, 0].tolist()

        self.serve({"step": lambda repeats: timed(step, repeats), "scores": scores})

    def parallel(self, model: nn.Module) -> nn.Module:
        return nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True) if self.size > 1 else model

    def serve(self, works: dict[str, Callable[[int], Any]]) -> None:
        with self.closing:
            serve(works, self.rank == 0, self.share)
        os._exit(0)  # gloo's own shutdown hangs or aborts, depending on torch's release

    def serve_node(self, model: "TwoLayers") -> None:
        """Whole-graph epochs and inference."""
        labels, training, optimiser = self.data["y"].long(), self.data["training"], self.adam(model, 0.01)
        forward = functools.partial(model, self.x)
        del self.edges

        def step() -> None:
            optimiser.zero_grad()
            functional.cross_entropy(forward().index_select(0, training), labels[training]).backward()
            optimiser.step()

        works = {"step": functools.partial(timed, step), "infer": functools.partial(timed, torch.no_grad()(forward))}
        serve(works | {"memory": lambda _: peak_memory()})

    def _link_step(self, model: nn.Module, batches: Iterator[Any]) -> Callable[[], None]:
        model = self.parallel(model)
        optimiser = self.adam(model, 0.001)

        def step() -> None:
            optimiser.zero_grad()
            with torch.autocast("cpu", enabled=self.case.get("bf16", False)):
                loss = model(next(batches))
            loss.backward()
            optimiser.step()

        return step


class TwoLayers(nn.Module):
    def __init__(self, layers: list[nn.Module], call: Callable[[nn.Module, Tensor], Tensor]) -> None:
        super().__init__()
        (self.first, self.second), self.call = layers, call

    def forward(self, x: Tensor) -> Tensor:
        return self.call(self.second, self.call(self.first, x).flatten(1).relu_()).flatten(1)


class LinkModel(nn.Module):
    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder
        hidden = [layer for _ in range(2) for layer in (nn.Linear(HIDDEN, HIDDEN), nn.ReLU(inplace=True))]
        self.decoder = nn.Sequential(*hidden, nn.Linear(HIDDEN, 1))

    def forward(self, batch: Any) -> Tensor:
        sources, targets, negatives = self.encoder(batch)
        logits = self.decoder(torch.cat([sources * targets, sources * negatives]))[:, 0]
        return functional.binary_cross_entropy_with_logits(
            logits, (torch.arange(len(logits), device=logits.device) < len(sources)).float()
        )
