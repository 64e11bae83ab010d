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
    partitioner: str = "metis"  # these two are defaults for the options of the same name
    sync: str = "allreduce"
    corrects: bool = False  # whether each average is followed by a step on the whole graph


_BASELINES = {
    "psgd-pa": Method("nothing", "local", sync="average"),
    "random-tma": Method("nothing", "local", "random", "average"),
    "super-tma": Method("nothing", "local", "clusters", "average"),
    "llcg": Method("nothing", "local", sync="average", corrects=True),
}
METHODS = {
    "splpg": Method("sparsified", "global"),
    "splpg-plus": Method("everything", "global"),
    "splpg-minus": Method("one hop", "local"),
    "splpg-minus-minus": Method("nothing", "local"),
    "exact": Method("owners", "global"),
    **_BASELINES,
    **{
        f"{name}-plus": dataclasses.replace(row, view="everything", negatives="global")
        for name, row in _BASELINES.items()
    },
}
MODELS = ("sage", "sage-max", "sage-lstm", "gcn", "sgc", "gat", "gatv2", "gin", "mpnn", "pinsage")
AUTO = "auto"

# What each task's recipes change from the defaults that `Options` declares.
_LINK = {
    "model": "sgc", "layers": 2, "hidden": 128, "decoder": "structural", "negatives": "both", "ends": "owners",
    "alpha": AUTO, "batch_size": AUTO, "lr": 0.01, "input_dropout": 0.5, "scale_counts": True, "average_steps": 40,
    "own_weight": 0.5, "shared_negatives": 256,
}  # fmt: skip
_DENSE_LINK = _LINK | {
    "layers": 1, "hidden": 256, "embedding_width": 256, "decoder": "mlp", "shared_negatives": 0, "lr": 0.005,
    "embedding_lr": 0.3, "input_dropout": 0.6, "average_steps": 100,
}  # fmt: skip
_NODE = {
    "method": "exact", "model": "gcn", "layers": 2, "hidden": 64, "heads": 8, "batch_size": 0, "lr": 0.01,
    "weight_decay": 5e-4, "dropout": 0.6, "input_dropout": 0.6, "attention_dropout": 0.6, "epochs": 300,
    "patience": 100, "scale_counts": True,
}  # fmt: skip
_GRAPH = {
    "method": "exact", "model": "gin", "layers": 4, "hidden": 64, "norm": "batch", "batch_size": AUTO, "lr": 0.002,
    "epochs": 100, "patience": 50, "average_steps": 150,
}  # fmt: skip
RECIPES: dict[str, dict[str, dict[str, Any]]] = {
    "link": {"default": _LINK, "dense": _DENSE_LINK, "paper": {"patience": 0, "edge_weights": False}},
    "node": {"default": _NODE},
    "graph": {"default": _GRAPH},
}
_LINK_FANOUTS = {"default": (25, 10), "dense": (10,)}
_NODE_BATCH = 512  # where sampling is asked for without a batch size


def _option(default: Any, help: str, *, scope: str = "run", shape: bool = False, **limits: Any) -> Any:
    """The `scope` is "run" for what is fixed, "resume" for what may change when training goes on, and "job" for what
    may differ each time a run is used. `shape` marks what a model's weights belong to.
    """
    return field(default=default, metadata={"help": help, "scope": scope, "shape": shape, **limits})


@dataclass(frozen=True)
class Options:
    """The settings of a run. On the command line, `batch_size` is `--batch-size`."""

    method: str = _option("splpg", "how training is spread over the ranks", choices=METHODS)
    recipe: str = _option(
        "default", "a named set of defaults for the other options; a dense graph picks its own", choices=RECIPES["link"]
    )
    partitioner: str = _option(
        "metis", "how nodes are assigned to ranks", choices=("metis", "louvain", "random", "clusters"), scope="resume"
    )
    ghosts: str = _option(
        "exact",
        "other ranks' activations in exact training: fresh, old copies or none",
        choices=("exact", "stale", "none"),
    )
    refresh_every: int = _option(5, "steps between refreshes of stale ghosts", least=1, scope="resume")
    alpha: float = _option(
        0.15,
        "edges drawn by the sparsifier, per directed edge of a part; auto keeps more of small, sparse parts",
        above=0,
        most=100,
        auto=True,
    )
    sparsifier_weights: bool = _option(False, "weigh the sparsified edges as the sparsifier says")
    ends: str = _option(
        "local", "who embeds a pair's nodes: the rank that scores it, or their owners", choices=("local", "owners")
    )
    split: str = _option("given", "the graph's own split if it has one, a random one, or the latest edges held out",
                         choices=("given", "random", "time"))  # fmt: skip
    valid_share: float = _option(0.1, "share held out for validation", above=0, below=1)
    test_share: float = _option(0.1, "share held out for the test", above=0, below=1)
    eval_negatives: int = _option(3, "negatives per positive in each evaluation pool", least=1)
    eval_edges: int = _option(
        50_000, "most validation edges that are scored; the test scores five times as many", least=1
    )
    metric: str = _option(
        AUTO,
        "for links and graphs: the validation metric that picks the best model",
        choices=(AUTO, "hits@20", "hits@50", "hits@100", "hits@1%", "mrr", "auc"),
    )
    folds: int = _option(0, "for graphs: cross-validate with this many stratified folds", least=0, most=1000)
    fold: int = _option(0, "train only this one of them, from 1", least=0)
    split_seed: int = _option(0, "seed of the split and the sparsifier", least=0)

    model: str = _option("sage", "kind of layer", choices=(*MODELS, "custom"), shape=True)
    layers: int = _option(3, "message-passing layers", least=1, most=64, shape=True)
    hidden: int = _option(256, "width of the layers", least=1, most=65536, shape=True)
    fanout: tuple[int, ...] = _option(
        (), "neighbours sampled per hop, outwards from the seeds; -1 takes all "
        "(default: the link recipe's; 5 10 25 for node batches; else all)",
        least=-1, most=2**31 - 1,
    )  # fmt: skip
    scale_counts: bool = _option(
        False, "scale each row of sparse, non-negative features to sum to 1 (default: for nodes)", shape=True
    )
    own_weight: float = _option(
        0.0, "for sgc: weight of a node's own row beside the sum over its neighbours", least=0, shape=True
    )
    heads: int = _option(4, "attention heads, which share a layer's width", least=1, shape=True)
    norm: str = _option("none", "normalisation after each hidden layer", choices=("none", "batch", "layer"), shape=True)
    residual: bool = _option(False, "add each hidden layer's input to its output, from the second on", shape=True)
    dropout: float = _option(0.0, "share of hidden activations dropped", least=0, below=1)
    input_dropout: float = _option(0.0, "share of input features dropped", least=0, below=1)
    attention_dropout: float = _option(0.0, "share of attention weights dropped", least=0, below=1)
    decoder: str = _option(
        "mlp",
        "for links: an MLP on the product of two embeddings, or one that also sees common neighbours",
        choices=("mlp", "structural"),
        shape=True,
    )
    readout: str = _option(
        "sum", "for graphs: how their nodes' rows are pooled", choices=("sum", "mean", "max"), shape=True
    )
    readout_dropout: float = _option(0.0, "share of the hidden values dropped after that", least=0, below=1)
    edge_weights: bool = _option(True, "weigh neighbours by the graph's edge weights, if it has any")
    walk_neighbours: int = _option(
        10, "for pinsage: neighbours that a node takes from its random walks", least=1, most=32
    )
    embedding_width: int = _option(
        64, "of the rows that a graph without features learns", least=1, most=65536, shape=True
    )
    embedding_lr: float = _option(0.05, "Adagrad's learning rate for those rows", least=0, scope="resume")
    checkpoint_layers: bool = _option(
        False, "save memory by computing each layer again in the backward pass", scope="resume"
    )

    batch_size: int = _option(
        256, "training items per rank and step; 0 trains nodes on the whole graph", least=0, auto=True, scope="resume"
    )
    negatives: str = _option(
        "target",
        "for links: replace an edge's target to get one negative, or either end and both to get three",
        choices=("target", "both"),
    )
    shared_negatives: int = _option(
        0,
        "random nodes per step that all of a batch's negatives come from; 0 draws each its own",
        least=0,
        most=1 << 16,
    )
    contrast: float = _option(0.2, "weight of the structural decoder's loss against all those shared nodes", least=0)
    hard_negatives: float = _option(0.0, "share of those targets that a short random walk finds", least=0, most=1)
    reshuffle_every: int = _option(
        1, "for graphs: epochs between dealing them to the ranks anew", least=1, scope="resume"
    )
    batches: str = _option("random", "how a batch's nodes are drawn", choices=("random", "clusters"))
    edge_budget: int = _option(
        0, "most sampled edges that a rank computes at once; 0 for no limit", least=0, scope="resume"
    )
    lr: float = _option(0.001, "Adam's learning rate", above=0, scope="resume")
    weight_decay: float = _option(0.0, "L2 penalty on the weights", least=0, scope="resume")
    average_steps: int = _option(0, "validate and keep the weights' running average over about so many steps", least=0)
    epochs: int = _option(100, "stop after this many epochs", least=1, scope="resume")
    max_steps: int = _option(0, "stop after this many steps; 0 for no limit", least=0, scope="resume")
    max_time: float = _option(0.0, "stop after this many seconds of training; 0 for no limit", least=0, scope="resume")
    eval_every: int = _option(0, "steps between validations; 0 validates after each epoch", least=0, scope="resume")
    patience: int = _option(
        20, "stop after this many validations without a better one; 0 never does", least=0, scope="resume"
    )
    seed: int = _option(0, "seed of the weights, batches and samples", least=0)
    checkpoint_every: float = _option(
        0.0, "seconds between checkpoints; 0 lets them take 1% of the time", least=0, scope="resume"
    )

    sync: str = _option(
        "allreduce", "how the ranks keep one model", choices=("allreduce", "average", "server"), scope="resume"
    )
    sync_every: int = _option(0, "local steps between averages; 0 averages after each epoch", least=0, scope="resume")
    staleness: int = _option(0, "steps by which workers may run ahead of the server", least=0, most=64, scope="resume")
    compress: str = _option(
        "none", "of gradients and weight changes", choices=("none", "half", "8-bit", "top-k"), scope="resume"
    )
    keep_share: float = _option(0.05, "share of the values that top-k sends", above=0, most=0.5, scope="resume")

    precision: str = _option(
        "auto", "number format of training's matrix products", choices=("auto", "fp32", "bf16", "fp16"), scope="resume"
    )
    row_cache: float = _option(
        0.1, "share of the remote feature rows that a rank keeps a copy of", least=0, most=1, scope="resume"
    )
    row_cache_mb: float = _option(256.0, "most megabytes that a rank's row cache may take", least=0, scope="resume")
    device: str = _option("auto", "where tensors live", choices=("auto", "cpu", "cuda"), scope="job")
    device_cache_mb: float = _option(
        -1.0, "GPU memory for a rank's lists and features; -1 takes 40% of what is free", least=-1, scope="job"
    )
    cuda_aware_mpi: bool = _option(False, "hand GPU buffers straight to MPI, which must support that", scope="job")
    threads: int = _option(0, "threads per rank; 0 shares the allowed cores among a host's ranks", least=0, scope="job")
    silence_limit: float = _option(1800.0, "seconds after which a silent rank ends the job", above=0, scope="job")
    memory_gb: float = _option(0.0, "that a host may use; 0 takes the cgroup's limit", least=0, scope="job")
    spill_dir: str = _option("", "folder on each host for the layers' outputs, in place of memory", scope="job")
    cache_dir: str = _option("", "folder for shards (default: $HPC_GNN_CACHE, else hpc-gnn-cache)", scope="job")

    @property
    def view(self) -> View:
        return "nothing" if self.ghosts == "none" else METHODS[self.method].view

    def to_toml(self) -> str:
        """The options that define the run, in the form that `--config` reads."""
        names = [name for name, option in FIELDS.items() if option.metadata["scope"] != "job"]
        return "".join(f"{name} = {json.dumps(getattr(self, name))}\n" for name in names)


FIELDS = {option.name: option for option in dataclasses.fields(Options)}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def suits_dense_recipe(nodes: int, edges: int, has_features: bool) -> bool:
    """Where most pairs have many common neighbours, their number says little, and learned rows have data enough."""
    return not has_features and 2 * edges / nodes >= max(100, 0.05 * nodes)


def total_batch(options: Options, ranks: int, epoch_items: float, usual: int) -> int:
    """`auto` is the `usual` size on up to 8 ranks, and leaves little data at least 8 steps in an epoch."""
    if str(options.batch_size) != AUTO:
        return options.batch_size * ranks
    return int(max(1, min(usual * max(8, ranks) // 8, epoch_items / 8)))


def shown(value: Any) -> str:
    """As it is typed."""
    return " ".join(map(str, value)) if isinstance(value, tuple) else str(value)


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
    method = METHODS[chosen.get("method", Options.method)]
    defaults: dict[str, Any] = RECIPES[task][recipe] | {"partitioner": method.partitioner, "sync": method.sync}
    defaults |= {"ends": "local"} if (defaults | chosen)["sync"] == "average" else {}  # one model embeds both ends
    options = Options(**defaults | chosen)
    if not options.fanout:
        sampled = {"node": options.batch_size, "link": options.model.startswith("sage")}.get(task)
        fanout = (5, 10, *[25] * options.layers) if sampled else (-1,) * options.layers
        if task == "link" and recipe in _LINK_FANOUTS:
            fanout = (*_LINK_FANOUTS[recipe], *[5] * options.layers)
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
        (task != "node" and not o.batch_size, f"--batch-size must be at least 1 for {task}s."),
        (
            task == "node" and o.method != "exact",
            f"--method {o.method} is for links. For nodes, choose among --ghosts.",
        ),
        (o.ghosts != "exact" and o.method != "exact", f"--ghosts needs --method exact: {o.method} has no ghosts."),
        (
            task == "link" and o.ghosts == "stale",
            "--ghosts stale is for nodes: old activations would give away the batch's hidden edges.",
        ),
        (METHODS[o.method].corrects and o.sync != "average", f"--method {o.method} needs --sync average."),
        (
            task == "graph" and (o.method, o.ghosts) != ("exact", "exact"),
            "small graphs are not cut, so they take no --method or --ghosts.",
        ),
        (
            task == "graph" and (set(o.fanout) != {-1} or o.edge_budget > 0),
            "small graphs are taken whole, with no --fanout or --edge-budget.",
        ),
        (task == "graph" and o.model == "pinsage", "--model pinsage samples one large graph. Choose another."),
        (
            o.metric not in (AUTO, *["auc"] * (task == "graph")) and task != "link",
            f"--metric {o.metric} is not for {task}s.",
        ),
        (task != "graph" and o.folds > 0, "--folds is for graphs."),
        (o.folds == 1 or o.fold > o.folds, "--folds must be at least 2, and --fold one of them."),
        (task != "link" and o.split == "time", "--split time is for links."),
        (
            o.model == "pinsage" and o.ghosts == "stale",
            "--model pinsage walks past the ghosts, so they cannot be stale.",
        ),
        (o.sync_every > 0 and o.sync != "average", "--sync-every needs --sync average."),
        (o.staleness > 0 and o.sync != "server", "--staleness needs --sync server."),
        (
            o.precision == "fp16" and (o.sync == "server" or o.compress != "none"),
            "--precision fp16 rescales its gradients, which --sync server and --compress cannot follow. Use bf16.",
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
    if FIELDS[name].metadata.get("auto") and isinstance(value, str) and value == AUTO:
        return value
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
