"""The command line: parse, call the Python API, print."""

import argparse
import json
import logging
import os
import signal
import sys
from collections.abc import Sequence
from typing import Any, NoReturn, get_args, get_origin

from hpc_gnn import __version__, api
from hpc_gnn.config import AUTO, FIELDS, RECIPES, flag
from hpc_gnn.errors import Interrupted, UserError
from hpc_gnn.launcher import launched
from hpc_gnn.reporting import summaries
from hpc_gnn.words import counted


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings, argument_default=argparse.SUPPRESS, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See `{self.prog} --help`.")

    def _print_message(self, message: str, file: Any = None) -> None:
        if launched()[1] == 0:
            super()._print_message(message, file)

    def add_graph(self, name: str = "graph", text: str = "a data set's name, or a file or folder") -> None:
        self.add_argument(name, metavar="GRAPH", help=text)
        group = self.add_argument_group("reading the graph")
        for name, option in api.INPUTS.items():
            kind: dict[str, Any] = {"action": argparse.BooleanOptionalAction}
            if option.metadata["metavar"]:
                kind = {"metavar": option.metadata["metavar"], "nargs": "+" if option.metadata.get("many") else None}
            group.add_argument(flag(name), help=option.metadata["help"].replace("%", "%%"), **kind)

    def add_options(self, scope: str | None = None) -> None:
        """The fields of `Options`, or those of one scope."""
        for name, option in FIELDS.items():
            if scope not in (None, option.metadata["scope"]):
                continue
            text = option.metadata["help"].replace("%", "%%") + _defaults(name)
            if option.type is bool:
                self.add_argument(flag(name), action=argparse.BooleanOptionalAction, help=text)
                continue
            many, choices = get_origin(option.type) is tuple, option.metadata.get("choices")
            kind: Any = get_args(option.type)[0] if many else option.type
            shown = "|".join(choices) if choices else {int: "N", float: "X", str: "PATH"}[kind]
            if option.metadata.get("auto"):
                kind, shown = _or_auto(kind), f"{shown}|auto"
            self.add_argument(flag(name), type=kind, nargs="+" if many else None, metavar=shown, help=text)
        if scope is None:
            self.add_argument("--config", metavar="FILE.toml", help="options from a file; the command line wins")


def _defaults(name: str) -> str:
    tasks: dict[Any, list[str]] = {}
    for task, recipes in RECIPES.items():
        tasks.setdefault(recipes["default"].get(name, FIELDS[name].default), []).append(f"{task}s")
    if len(tasks) > 1:
        return f" (default: {'; '.join(f'{value} for ' + ' and '.join(names) for value, names in tasks.items())})"
    return "" if (value := next(iter(tasks))) in ("", ()) else f" (default: {value})"


def _or_auto(kind: Any) -> Any:
    def number(text: str) -> Any:
        return text if text == AUTO else kind(text)

    return number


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

    predict = command("predict", "write new links, scores, classes or embeddings")
    evaluate = command("evaluate", "score a run's model on the validation and test sets")
    predict.add_argument(
        "--out", required=True, metavar="FILE", help=".csv, .tsv, .csv.gz, .parquet; .npy for embeddings"
    )
    predict.add_argument("--pairs", metavar="FILE", help="a table of source and target ids to score")
    predict.add_argument("--top-k", type=int, metavar="K", help="write each node's K likeliest new links")
    predict.add_argument("--nodes", metavar="FILE", help="a table of the ids that --top-k is for (default: all)")
    predict.add_argument("--all-pairs", action="store_true", help="score every target for --top-k, not a shortlist")
    predict.add_argument("--skip-unknown", action="store_true", help="leave out and count rows with unknown ids")
    predict.add_argument("--edges", metavar="all|train", help="the edges that embeddings rest on (default: all)")
    predict.add_argument(
        "--ghost-deadline",
        type=float,
        metavar="SECONDS",
        help="wait no longer for a layer's rows from other ranks, and mark the nodes affected",
    )
    predict.add_argument("--embeddings", action="store_true", help="write every node's embedding")
    for user in predict, evaluate:
        user.add_argument("run", metavar="RUN", help="a folder that `train` made")
        user.add_graph("--graph", "another graph with the same features, in place of the run's")
        user.add_options("job")

    partition = command("partition", "prepare shards ahead of a job")
    partition.add_graph()
    partition.add_argument("--ranks", required=True, type=int, metavar="N", help="ranks of the job to come")
    partition.add_argument("--task", choices=RECIPES, help="of the job to come (default: link)")
    partition.add_options()
    for starter in train, partition:
        starter.add_argument("--init-from", metavar="RUN", help="start from that run's model, and keep its split")

    importing = command("import", "convert a graph once, and say what was done")
    importing.add_graph()
    importing.add_argument("--out", required=True, metavar="GRAPH.h5")
    importing.add_argument("--overwrite", action="store_true", help="replace that file")

    info = command("info", "describe a graph")
    info.add_graph()
    report = command("report", "compare runs in a table and plots")
    report.add_argument("runs", nargs="+", metavar="RUN", help="those that differ only in --seed are averaged")
    report.add_argument("--out", default="report", metavar="FOLDER", help="for the plots (default: report)")

    forecast = command("forecast", "project epoch time and memory for a planned allocation")
    forecast.add_argument("runs", nargs="+", metavar="RUN", help="short runs of the job, best on two numbers of ranks")
    forecast.add_argument("--ranks", required=True, nargs="+", type=int, metavar="N", help="each gives a row")
    forecast.add_argument("--ranks-per-host", required=True, type=int, metavar="N")
    forecast.add_argument("--gbit-per-s", required=True, type=float, metavar="X", help="of a host's link")
    forecast.add_argument("--latency-us", type=float, metavar="X", help="of that link, one way (default: 5)")
    forecast.add_argument("--measured-gbit-per-s", type=float, metavar="X", help="if the runs had another link")
    forecast.add_argument("--cores", type=int, metavar="N", help="of all hosts, if the ranks must share them")
    for name, what in ("nodes", "nodes"), ("edges", "training edges"):
        forecast.add_argument(flag(name), type=int, metavar="N", help=f"for a like graph with so many {what}")

    doctor = command("doctor", "check MPI, the hosts and their GPUs")
    doctor.add_argument("--device", metavar="auto|cpu|cuda", help="what jobs will use (default: auto)")
    for reporter in evaluate, partition, importing, info, report, forecast, doctor:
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
    result = getattr(api, {"partition": "prepare", "import": "import_graph"}.get(command, command))(**arguments)
    if command == "doctor":
        _print_once(json.dumps(result) if json_output else summaries.site_lines(result), sys.stdout)
        for problem in result["problems"][:1]:
            raise UserError(problem)
        return None
    if json_output:
        return json.dumps(result)
    return {
        "train": lambda: None,
        "predict": lambda: f"wrote {counted(result, 'row')} to {arguments['out']}",
        "evaluate": lambda: summaries.metrics_table(result),
        "partition": lambda: summaries.shards_table(result),
        "info": lambda: summaries.graph_lines(result),
        "import": lambda: f"{summaries.graph_lines(result)}\nwrote {arguments['out']}",
        "report": lambda: f"{summaries.comparison_table(result)}\nplots: {arguments['out']}",
        "forecast": lambda: summaries.forecast_table(result),
        "generate": lambda: f"wrote {arguments['out']}",
    }[command]()


def _print_once(text: str, stream: Any) -> None:
    try:
        from hpc_gnn.comm.world import print_once
    except UserError:  # there is no MPI, and so no other rank
        print(text, file=stream, flush=True)
    else:
        print_once(text, stream)


def main(argv: Sequence[str] | None = None) -> int:
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)  # Slurm's warning must not end a job that has all but finished
    log = logging.getLogger("hpc_gnn")
    log.setLevel(logging.INFO)
    log.addHandler(notes := logging.StreamHandler())
    try:
        arguments = vars(_parser().parse_args(argv))
        text = _run(arguments.pop("command"), arguments.pop("json", False), arguments)
    except Interrupted as stop:
        _print_once(f"stopped: {stop}", sys.stderr)
        return os.EX_TEMPFAIL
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
