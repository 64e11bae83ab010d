"""Every option, declared once, with the methods and recipes that set them."""

import dataclasses
import difflib
import json
import math
import numbers
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from hpc_gnn.errors import UserError

View = Literal["nothing", "one hop", "sparsified", "everything", "owners"]


@dataclass(frozen=True)
class Method:
    """How training is spread over the ranks."""

    view: View  # what a rank sees of the nodes that others own
    negatives: Literal["local", "global"]


METHODS = {
    "splpg": Method("sparsified", "global"),
    "splpg-plus": Method("everything", "global"),
    "splpg-minus": Method("one hop", "local"),
    "splpg-minus-minus": Method("nothing", "local"),
    "exact": Method("owners", "global"),
}
MODELS = ("sage", "sage-max", "sage-lstm", "gcn", "gat", "gatv2", "gin", "mpnn")

# What each task's recipes change from the defaults that `Options` declares.
_NODE = {
    "method": "exact", "model": "gcn", "layers": 2, "hidden": 64, "heads": 8, "batch_size": 0, "lr": 0.01,
    "weight_decay": 5e-4, "dropout": 0.6, "input_dropout": 0.6, "attention_dropout": 0.6, "epochs": 300,
    "patience": 100, "scale_counts": True,
}  # fmt: skip
RECIPES: dict[str, dict[str, dict[str, Any]]] = {
    "link": {"default": {}, "paper": {"patience": 0}},
    "node": {"default": _NODE},
}
_NODE_BATCH = 512  # where sampling is asked for without a batch size


def _option(default: Any, help: str, *, shards: bool = False, job: bool = False, **limits: Any) -> Any:
    """`shards` marks what decides the shard file, `job` what may differ each time a run is used."""
    return field(default=default, metadata={"help": help, "shards": shards, "job": job, **limits})


@dataclass(frozen=True)
class Options:
    """The settings of a run. On the command line, `batch_size` is `--batch-size`."""

    method: str = _option("splpg", "how training is spread over the ranks", choices=METHODS, shards=True)
    recipe: str = _option("default", "a named set of defaults for the other options", choices=RECIPES["link"])
    partitioner: str = _option(
        "metis", "how nodes are assigned to ranks", choices=("metis", "louvain", "random"), shards=True
    )
    ghosts: str = _option("exact", "other ranks' activations in exact training: fresh, old copies or none",
                          choices=("exact", "stale", "none"), shards=True)  # fmt: skip
    refresh_every: int = _option(5, "steps between refreshes of stale ghosts", least=1)
    alpha: float = _option(0.15, "edges drawn by the sparsifier, per directed edge of a part", above=0, most=100,
                           shards=True)  # fmt: skip
    split: str = _option("given", "for nodes: the graph's own split if it has one, or a random one",
                         choices=("given", "random"), shards=True)  # fmt: skip
    valid_share: float = _option(0.1, "share held out for validation", above=0, below=1, shards=True)
    test_share: float = _option(0.1, "share held out for the test", above=0, below=1, shards=True)
    eval_negatives: int = _option(3, "negatives per positive in each evaluation pool", least=1, shards=True)
    split_seed: int = _option(0, "seed of the split and the sparsifier", least=0, shards=True)

    model: str = _option("sage", "kind of layer", choices=MODELS, shards=True)
    layers: int = _option(3, "message-passing layers", least=1, most=64)
    hidden: int = _option(256, "width of the layers", least=1, most=65536)
    fanout: tuple[int, ...] = _option(
        (), "neighbours sampled per hop, outwards from the seeds; -1 takes all "
        "(default: 5 10 25 for sage links and node batches, else all)",
        least=-1, most=2**31 - 1,
    )  # fmt: skip
    scale_counts: bool = _option(
        False, "scale each row of sparse, non-negative features to sum to 1 (default: for nodes)", shards=True
    )
    heads: int = _option(4, "attention heads, which share a layer's width", least=1)
    norm: str = _option("none", "normalisation after each hidden layer", choices=("none", "batch", "layer"))
    residual: bool = _option(False, "add each hidden layer's input to its output, from the second on")
    dropout: float = _option(0.0, "share of hidden activations dropped", least=0, below=1)
    input_dropout: float = _option(0.0, "share of input features dropped", least=0, below=1)
    attention_dropout: float = _option(0.0, "share of attention weights dropped", least=0, below=1)
    checkpoint_layers: bool = _option(False, "save memory by computing each layer again in the backward pass")

    batch_size: int = _option(
        256, "training items per rank and step; 0 trains nodes on the whole graph", least=0, shards=True
    )
    batches: str = _option("random", "how a batch's nodes are drawn", choices=("random", "clusters"))
    edge_budget: int = _option(0, "most sampled edges that a rank computes at once; 0 for no limit", least=0)
    lr: float = _option(0.001, "Adam's learning rate", above=0)
    weight_decay: float = _option(0.0, "L2 penalty on the weights", least=0)
    epochs: int = _option(100, "stop after this many epochs", least=1)
    max_steps: int = _option(0, "stop after this many steps; 0 for no limit", least=0)
    max_time: float = _option(0.0, "stop after this many seconds of training; 0 for no limit", least=0)
    eval_every: int = _option(0, "steps between validations; 0 validates after each epoch", least=0)
    patience: int = _option(20, "stop after this many validations without a better one; 0 never does", least=0)
    seed: int = _option(0, "seed of the weights, batches and samples", least=0)

    precision: str = _option(
        "auto", "number format of training's matrix products", choices=("auto", "fp32", "bf16", "fp16")
    )
    row_cache: float = _option(0.1, "share of the remote feature rows that a rank keeps a copy of", least=0, most=1)
    row_cache_mb: float = _option(256.0, "most megabytes that a rank's row cache may take", least=0)
    device: str = _option("auto", "where tensors live", choices=("auto", "cpu", "cuda"), job=True)
    device_cache_mb: float = _option(
        -1.0, "GPU memory for a rank's lists and features; -1 takes 40% of what is free", least=-1, job=True
    )
    cuda_aware_mpi: bool = _option(False, "hand GPU buffers straight to MPI, which must support that", job=True)
    threads: int = _option(0, "threads per rank; 0 shares the allowed cores among a host's ranks", least=0, job=True)
    cache_dir: str = _option("", "folder for shards (default: $HPC_GNN_CACHE, else hpc-gnn-cache)", job=True,
                             shards=True)  # fmt: skip

    @property
    def view(self) -> View:
        return "nothing" if self.ghosts == "none" else METHODS[self.method].view

    def to_toml(self) -> str:
        """The options that define the run, in the form that `--config` reads."""
        names = [name for name, option in FIELDS.items() if not option.metadata["job"]]
        return "".join(f"{name} = {json.dumps(getattr(self, name))}\n" for name in names)


FIELDS = {option.name: option for option in dataclasses.fields(Options)}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def read_config(path: Path) -> dict[str, Any]:
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UserError(f"cannot read the options in {path}: {error}") from None
    return {name.replace("-", "_").lower(): value for name, value in settings.items()}


def resolve(task: str, given: Mapping[str, Any]) -> Options:
    """Check the options that a user gave, and fill in the rest from the task's recipe."""
    if task not in RECIPES:
        raise UserError(f"the task must be one of {', '.join(RECIPES)}, not {task!r}.")
    chosen = {name: _checked(name, value) for name, value in given.items()}
    recipe = chosen.get("recipe", Options.recipe)
    if recipe not in RECIPES[task]:
        raise UserError(f"--recipe {recipe} is for links. For {task}s there is: {', '.join(RECIPES[task])}.")
    if chosen.get("fanout"):
        chosen.setdefault("layers", len(chosen["fanout"]))
    if task == "node" and (
        set(chosen.get("fanout", ())) - {-1} or chosen.get("batches") == "clusters" or chosen.get("edge_budget")
    ):
        chosen.setdefault("batch_size", _NODE_BATCH)
    options = Options(**RECIPES[task][recipe] | chosen)
    if not options.fanout:
        sampled = options.batch_size if task == "node" else options.model.startswith("sage")
        fanout = (5, 10, *[25] * options.layers) if sampled else (-1,) * options.layers
        options = dataclasses.replace(options, fanout=fanout[: options.layers])
    for broken, message in _conflicts(task, options):
        if broken:
            raise UserError(message)
    return options


def _conflicts(task: str, o: Options) -> list[tuple[bool, str]]:
    return [
        (len(o.fanout) != o.layers, f"--fanout has {len(o.fanout)} values for {o.layers} layers. Give one per layer."),
        (o.valid_share + o.test_share >= 1, "--valid-share and --test-share leave nothing to train on. Lower them."),
        (o.model.startswith("gat") and o.hidden % o.heads > 0, f"--hidden must be a multiple of --heads, {o.heads}."),
        (task == "link" and not o.batch_size, "--batch-size must be at least 1 for links."),
        (
            task == "node" and o.method != "exact",
            f"--method {o.method} is for links. For nodes, choose among --ghosts.",
        ),
        (o.ghosts != "exact" and o.method != "exact", f"--ghosts needs --method exact: {o.method} has no ghosts."),
        (
            task == "link" and o.ghosts == "stale",
            "--ghosts stale is for nodes: old activations would give away the batch's hidden edges.",
        ),
        (
            not o.batch_size and (set(o.fanout) != {-1} or o.batches != "random" or o.edge_budget > 0),
            "--batch-size 0 trains on the whole graph, so it takes no --fanout, --batches or --edge-budget.",
        ),
    ]


def _checked(name: str, value: Any) -> Any:
    if name not in FIELDS:
        near = difflib.get_close_matches(name, FIELDS, 1)
        raise UserError(f"there is no option {name!r}." + (f" Did you mean {near[0]!r}?" if near else ""))
    kind = FIELDS[name].type
    if get_origin(kind) is not tuple:
        return _checked_value(name, kind, str(value) if isinstance(value, Path) else value)
    if not isinstance(value, list | tuple):
        raise UserError(f"{flag(name)} must be a list, not {value!r}.")
    return tuple(_checked_value(name, get_args(kind)[0], item) for item in value)


def _checked_value(name: str, kind: Any, value: Any) -> Any:
    accepted, noun = {
        int: (numbers.Integral, "a whole number"),
        float: (numbers.Real, "a number"),
        str: (str, "text"),
        bool: (bool, "true or false"),
    }[kind]
    if not isinstance(value, accepted) or isinstance(value, bool) != (kind is bool):
        raise UserError(f"{flag(name)} must be {noun}, not {value!r}.")
    value, limits = kind(value), FIELDS[name].metadata
    if "choices" in limits and value not in limits["choices"]:
        raise UserError(f"{flag(name)} must be one of {', '.join(limits['choices'])}, not {value!r}.")
    if kind in (int, float):
        least, most = limits.get("least", -math.inf), limits.get("most", 2**62)
        above, below = limits.get("above", -math.inf), limits.get("below", math.inf)
        for holds, rule in [
            (value > above, f"above {above}" if "above" in limits else "a finite number"),
            (value >= least, f"at least {least}"),
            (value <= most, f"at most {most}"),
            (value < below, f"below {below}"),
        ]:
            if not holds:
                raise UserError(f"{flag(name)} must be {rule}, not {value}.")
    return value
