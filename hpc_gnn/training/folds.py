"""Cross-validation: a run for each fold, inside one run that sums them up."""

import statistics
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from hpc_gnn import launcher
from hpc_gnn.comm.world import World
from hpc_gnn.errors import UserError
from hpc_gnn.files import link_or_copy
from hpc_gnn.overwriting import check_run_folder
from hpc_gnn.reporting import summaries
from hpc_gnn.run_folder import is_run
from hpc_gnn.training import lock, prepare, resume
from hpc_gnn.training.run import Run
from hpc_gnn.training.train import Training


def means(results: Sequence[Mapping[str, Any]]) -> dict[str, dict[str, float]]:
    return {role: _over(results, role, statistics.mean) for role in ("valid", "test")}


def _over(results: Sequence[Mapping[str, Any]], group: str, reduce: Any) -> dict[str, float]:
    return {name: reduce([result[group][name] for result in results]) for name in results[0][group]}


def cross_validate(training: Training) -> dict[str, Any]:
    """The outer run takes its model from the fold that did best in validation. Collective."""
    world, run, folds = training.world, training.run, training.options.folds
    with ExitStack() as held:
        world.on_root(lambda: _claim(training, held), patient=True)
        results = []
        for fold in range(1, folds + 1):
            with World(world.comm) as own:  # its windows end with the fold
                options = replace(training.options, fold=fold)
                training.progress.say(f"\nfold {fold} of {folds}")
                results.append(replace(training, world=own, run=run.fold(fold), options=options).finish(keep=True))
            training.progress.say(summaries.fold_line(results[-1]))
        best = max(range(folds), key=lambda fold: results[fold]["valid"][results[0]["metric"]])
        result = results[best] | means(results) | {
            "seconds": _over(results, "seconds", sum), "best_fold": best + 1,
            "test_spread": _over(results, "test", statistics.stdev),
            "folds": [{role: own[role] for role in ("valid", "test")} for own in results],
        }  # fmt: skip
        if "majority_accuracy" in result:
            result["majority_accuracy"] = statistics.mean(own["majority_accuracy"] for own in results)
        world.on_root(lambda: _finish(run, run.fold(best + 1), result))
    training.progress.say(summaries.closing(result, run.folder))
    return result


def _claim(training: Training, held: ExitStack) -> None:
    run, folds = training.run, training.options.folds
    if training.init_from is not None:
        raise UserError("--init-from cannot go with --folds: most folds would test on graphs that the model has seen.")
    for folder in run.folder, *(run.fold(fold + 1).folder for fold in range(folds)):
        check_run_folder(folder)
    held.enter_context(lock.locked(run.folder))
    anew = training.overwrite and not resume.is_own_requeued(run)
    if (run.started or run.fold(1).started) and run.marker().get("folds") != folds and not anew:
        raise UserError(f"{run.folder} was not trained with --folds {folds}. Choose another --out, or use --overwrite.")
    # Bad input must show before anything is replaced.
    prepare.for_training(training.task, training.source, replace(training.options, fold=1), training.world.size)
    if anew:
        for folder in filter(is_run, [run.folder, *run.folder.glob("fold-*")]):
            Run(folder).clear()
    marker = {"task": training.task, "graph": str(training.source), "folds": folds, "slurm_job": launcher.slurm_job()}
    run.mark(marker)


def _finish(run: Run, best: Run, result: Mapping[str, Any]) -> None:
    for name in "graph.h5", "split.h5", "model.h5", "metrics.jsonl", "validations.jsonl", "config.toml":
        link_or_copy(best.folder / name, run.folder / name)
    run.mark(run.marker() | {name: value for name, value in best.marker().items() if name in ("reading", "inputs")})
    run.write_result(result)
