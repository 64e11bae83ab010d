"""hpc-gnn's side of the benchmark, through the same code as `hpc-gnn train`."""

import functools
import json
import os
import sys
from collections.abc import Callable
from typing import Any
from unittest import mock

import torch
from protocol import HEADS, HIDDEN, fastest, peak_memory, serve, timed

from hpc_gnn.comm.world import World
from hpc_gnn.config import resolve
from hpc_gnn.graph.load import Source
from hpc_gnn.kernels import products
from hpc_gnn.training import jobs, prepare
from hpc_gnn.training.stepper import Stepper


def products_alone(step: Callable[[], Any], repeats: int) -> list[float]:
    """The dense products of one step and nothing else, by our routine or by torch's, whichever is faster."""
    with (
        mock.patch.object(products, "product", wraps=products.product) as product,
        mock.patch.object(products, "inner", wraps=products.inner) as inner,
    ):
        step()
    pairs = [(c.args[0], c.args[1].T if c.kwargs.get("turn") else c.args[1]) for c in product.call_args_list]
    pairs += [(c.args[0].T, c.args[1]) for c in inner.call_args_list]

    def by_ours() -> None:
        for call in product.call_args_list:
            products.product(*call.args[:2], None, torch.float32, **call.kwargs)
        for call in inner.call_args_list:
            products.inner(*call.args[:2], torch.float32)

    def by_torch() -> None:
        for left, right in pairs:
            left @ right

    with torch.no_grad():
        return timed(fastest([by_ours, by_torch]), repeats)


def main(case: dict[str, Any]) -> None:
    with World() as world:
        if case["threads"] == 1:  # so that a lone rank's prefetching gets no second core
            os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[world.rank]])
        if case["task"] == "link":
            given = {"recipe": "paper", "method": "splpg-plus", "batch_size": case["batch"] // world.size}
        elif case["task"] == "graph":
            given = {"batch_size": case["batch"] // world.size}
        else:
            given = {"model": case["model"], "hidden": HIDDEN, "heads": HEADS, "split": "random", "weight_decay": 0}
            given |= {"dropout": 0, "input_dropout": 0, "attention_dropout": 0}
        options = resolve(case["task"], given | {"precision": "fp32", "device": "cpu", "threads": case["threads"]})
        device = jobs.claim_hardware(world, options)
        files = world.on_root(lambda: prepare.for_training(case["task"], Source(case["graph"]), options, world.size))
        task = jobs.open_task(world, case["task"], files, options, device)
        stepper = Stepper(world, task, options)

        def step() -> None:
            for _ in range(stepper.steps_per_epoch if case["task"] == "graph" else 1):
                stepper.step()

        def steps(repeats: int) -> list[float]:
            stepper.step()  # its batch was sampled while this worker was idle
            return timed(step, repeats)

        def infer() -> None:
            task.embedder.embed()
            world.barrier()

        works = {
            "step": steps,
            "infer": functools.partial(timed, infer),
            "products": functools.partial(products_alone, step),
            "inference products": functools.partial(products_alone, infer),
            "memory": lambda _: sum(world.gather_all(peak_memory())),
        }
        serve(works, world.rank == 0, lambda request: world.on_root(lambda: request))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
