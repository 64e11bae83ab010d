"""The command line: parse, call the Python API, print."""

import argparse
import json
import logging
import sys
from collections.abc import Sequence
from typing import Any, NoReturn, get_args, get_origin

from hpc_gnn import __version__, api
from hpc_gnn.config import FIELDS, RECIPES, flag
from hpc_gnn.errors import UserError
from hpc_gnn.reporting import summaries
from hpc_gnn.reporting.units import counted


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings, argument_default=argparse.SUPPRESS, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See `{self.prog} --help`.")

    def add_graph(self, name: str = "graph", text: str = "a data set's name, an HDF5 graph or an edge list") -> None:
        self.add_argument(name, metavar="GRAPH", help=text)
        for file, meaning in api.INPUTS.items():
            self.add_argument(flag(file), metavar="FILE.npy", help=meaning)

    def add_options(self, marked: str | None = None) -> None:
        """The fields of `Options`, or those of them that are `marked`."""
        for name, option in FIELDS.items():
            if marked is not None and not option.metadata[marked]:
                continue
            text, for_nodes = option.metadata["help"].replace("%", "%%"), RECIPES["node"]["default"].get(name)
            if option.type is bool:
                self.add_argument(flag(name), action=argparse.BooleanOptionalAction, help=text)
                continue
            if option.default not in ("", ()):
                text += f" (default: {option.default}{'' if for_nodes is None else f'; for nodes {for_nodes}'})"
            many, choices = get_origin(option.type) is tuple, option.metadata.get("choices")
            kind: Any = get_args(option.type)[0] if many else option.type
            shown = "|".join(choices) if choices else {int: "N", float: "X", str: "PATH"}[kind]
            self.add_argument(flag(name), type=kind, nargs="+" if many else None, metavar=shown, help=text)
        if marked != "job":
            self.add_argument("--config", metavar="FILE.toml", help="options from a file; the command line wins")


def _parser() -> _Parser:
    parser = _Parser(prog="hpc-gnn", description="Graph neural networks across MPI ranks. Start it with mpirun -n N.")
    parser.add_argument("--version", action="version", version=f"hpc-gnn {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, text: str) -> _Parser:
        return commands.add_parser(name, help=text, description=text)

    train = command("train", "train a model into a run folder")
    train.add_argument("task", choices=RECIPES, help="what to learn")
    train.add_graph()
    train.add_argument("--out", required=True, metavar="RUN", help="the run folder to make")
    train.add_argument("--overwrite", action="store_true", help="replace a run that is in that folder")
    train.add_argument("--quiet", action="store_true", help="print nothing but errors")
    train.add_options()

    predict = command("predict", "write link scores, node classes or embeddings, using all known edges")
    evaluate = command("evaluate", "score a run's model on the validation and test sets")
    predict.add_argument(
        "--out", required=True, metavar="FILE", help=".csv, .tsv, .csv.gz, .parquet; .npy for embeddings"
    )
    predict.add_argument("--pairs", metavar="FILE", help="a table of source and target ids to score")
    predict.add_argument("--embeddings", action="store_true", help="write every node's embedding")
    for user in predict, evaluate:
        user.add_argument("run", metavar="RUN", help="a folder that `train` made")
        user.add_graph("--graph", "another graph with the same features, in place of the run's")
        user.add_options("job")

    partition = command("partition", "prepare shards ahead of a job")
    partition.add_graph()
    partition.add_argument("--ranks", required=True, type=int, metavar="N", help="ranks of the job to come")
    partition.add_argument("--task", choices=RECIPES, help="of the job to come (default: link)")
    partition.add_options("shards")

    info = command("info", "describe a graph")
    info.add_graph()
    for reporter in evaluate, partition, info:
        reporter.add_argument("--json", action="store_true", help="print JSON")

    generate = command("generate", "write a synthetic graph with communities, features and labels")
    for name in "nodes", "edges", "features":
        generate.add_argument(flag(name), required=True, type=int, metavar="N")
    generate.add_argument("--classes", type=int, metavar="N", help="(default: 8)")
    generate.add_argument("--seed", type=int, metavar="N", help="(default: 0)")
    generate.add_argument("--out", required=True, metavar="GRAPH.h5")
    generate.add_argument("--overwrite", action="store_true", help="replace that file")
    return parser


def _run(command: str, json_output: bool, arguments: dict[str, Any]) -> str | None:
    result = getattr(api, "prepare" if command == "partition" else command)(**arguments)
    if json_output:
        return json.dumps(result)
    return {
        "train": lambda: None,
        "predict": lambda: f"wrote {counted(result, 'row')} to {arguments['out']}",
        "evaluate": lambda: summaries.metrics_table(result),
        "partition": lambda: summaries.shards_table(result),
        "info": lambda: summaries.graph_lines(result),
        "generate": lambda: f"wrote {arguments['out']}",
    }[command]()


def _print_once(text: str, stream: Any) -> None:
    try:
        from hpc_gnn.comm.world import is_root
    except UserError:  # there is no MPI, and so no other rank
        print(text, file=stream, flush=True)
    else:
        if is_root():
            print(text, file=stream, flush=True)


def main(argv: Sequence[str] | None = None) -> int:
    log = logging.getLogger("hpc_gnn")
    log.setLevel(logging.INFO)
    log.addHandler(notes := logging.StreamHandler())
    try:
        arguments = vars(_parser().parse_args(argv))
        text = _run(arguments.pop("command"), arguments.pop("json", False), arguments)
    except (UserError, OSError, MemoryError) as error:
        _print_once(f"error: {str(error) or type(error).__name__}", sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    finally:
        log.removeHandler(notes)
    if text:
        _print_once(text, sys.stdout)
    return 0
